"""Routes for users, their keys and their delegations."""

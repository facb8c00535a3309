"""Users, keys, sessions and delegations."""

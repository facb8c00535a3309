"""Who is calling: users, keys, sessions, links and delegations."""

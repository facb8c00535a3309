"""Who may sign a gate: seats, bars, reassigning, and whether enough users are left."""

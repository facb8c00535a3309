"""What runs share: families, run commands, tickets, signals and schedules."""

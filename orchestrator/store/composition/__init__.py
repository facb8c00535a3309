"""What runs share: families, run commands, turns, signals and schedules."""

"""How a command tells a script a run's outcome."""

EXIT_STATUSES = {"success": 0, "rejected": 1, "failed": 1, "timed_out": 4, "cancelled": 5}
# The command could not find out.
UNKNOWN = 3

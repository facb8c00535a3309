"""The `orchestrator` program: its commands, and starting each process."""

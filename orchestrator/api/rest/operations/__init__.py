"""Routes for operators: failed alerts, dead letters, health and metrics."""

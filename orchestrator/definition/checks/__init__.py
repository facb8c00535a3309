"""The faults and warnings that saving a workflow reports."""

"""Starting the long-running processes."""

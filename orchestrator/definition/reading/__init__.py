"""Reading JSON and YAML files, with the line of each value."""

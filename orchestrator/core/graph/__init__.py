"""The rules of edges, joins, loops and work nodes."""

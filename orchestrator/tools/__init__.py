"""Running `tool` and `agent` steps: the `@tool` registry, parameters, secrets and the built-in tools."""

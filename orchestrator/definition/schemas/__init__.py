"""JSON Schemas that users write for forms and inputs."""

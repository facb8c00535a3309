"""OpenTelemetry traces. Only `exporting` and `spans` import the SDK, and only if the settings ask for traces."""

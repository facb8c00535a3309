"""The channels: email, Slack and webhooks."""

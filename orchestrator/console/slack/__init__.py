"""Deciding from Slack: its buttons and dialogs."""

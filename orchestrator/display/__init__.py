"""A gate's values as reviewers read them, for the console, email and Slack."""

"""Events from outside that may come before or after the step that waits for them."""

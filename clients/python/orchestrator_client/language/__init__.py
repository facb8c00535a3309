"""Templates and expressions. The server and `requires_approval` use this one copy."""

"""Who gets each alert, and sending it from the outbox."""

"""Publishing to Celery, the in-memory transport, and message envelopes."""

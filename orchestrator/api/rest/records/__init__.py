"""Routes for what has happened: events, decisions, receipts and insights."""

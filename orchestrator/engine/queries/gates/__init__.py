"""Reading open gates: the inbox, reviews and insights."""

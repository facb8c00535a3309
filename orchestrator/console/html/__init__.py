"""Turning templates into HTML: headers, filters, and what a page draws."""

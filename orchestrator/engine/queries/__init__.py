"""Reading runs, gates, records and metrics, as far as the caller may see them."""

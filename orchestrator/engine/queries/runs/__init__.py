"""Reading runs, their answers and their families."""

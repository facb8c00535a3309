"""The pages, one file for each section of the console."""

"""Files: storing and reading their bytes, and who may put one in a run."""

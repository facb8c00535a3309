"""The rules between runs: children, clean-up and `concurrency`."""

"""Every use of another library's private parts. Each has its reason, and a test that fails if the library changes."""

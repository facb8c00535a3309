"""The names of this machine, to which plain HTTP and passwords are safe."""

LOOPBACK = ("localhost", "127.0.0.1", "::1")

"""Tells whether uvicorn has been asked to stop.

ASGI says so only after every request has ended, so a long wait would hold up the shutdown. uvicorn gives an
application no way to its server, but its handler for SIGTERM is a method of that server.
"""

import signal


def server_is_stopping() -> bool:
    server = getattr(signal.getsignal(signal.SIGTERM), "__self__", None)
    return bool(getattr(server, "should_exit", False))

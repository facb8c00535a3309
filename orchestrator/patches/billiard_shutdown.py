"""Tells a pool process's SIGTERM from a tool's own `sys.exit()`.

billiard's signal handler calls `sys.exit()` in the midst of the tool, and raises the same SystemExit. Only the name
of that private handler, in the traceback, tells the two apart.
"""

import traceback


def came_from_signal(error: SystemExit) -> bool:
    return any(frame.f_code.co_name == "_shutdown_cleanup" for frame, _ in traceback.walk_tb(error.__traceback__))

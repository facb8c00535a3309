"""Sends a command to every Celery worker, and leaves reading the replies to the caller.

The public `inspect` reads them itself. It raises if any worker answers in pickle, and cannot stop early once it has
heard enough. So this calls the mailbox's private `_publish`.
"""

import uuid
from typing import Any


def broadcast(mailbox: Any, channel: Any, command: str, timeout: float) -> None:
    """The replies arrive on `mailbox.reply_queue`."""
    mailbox._publish(command, {}, reply_ticket=str(uuid.uuid4()), channel=channel, timeout=timeout)

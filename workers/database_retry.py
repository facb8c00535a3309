"""Retries a command until the database is back."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

from orchestrator_client.errors import Unavailable

log = logging.getLogger(__name__)

Result = TypeVar("Result")

_RETRY_SECONDS = 0.25


def retry_during_outage(command: Callable[[], Result]) -> Result:
    """Tries until the database answers, so that work which was done is not done again."""
    warned = False
    while True:
        try:
            return command()
        except Unavailable as error:
            if not warned:
                log.warning("%s Waiting for it.", error.message)
                warned = True
            time.sleep(_RETRY_SECONDS)

"""Duty: seal the audit trail, and sign what processes without the key have left. `serve` stands in for this duty."""

import logging
import os
import threading
import time
from functools import lru_cache

from orchestrator.engine.commands import late_receipts, sealing
from orchestrator.engine.engine import Engine
from orchestrator.store.audit import audit_order, seals
from orchestrator_client.errors import Unavailable

from .retention import RetentionSettings

log = logging.getLogger(__name__)

# Most of a seal's cost is the same for one entry or hundreds, so a busy fleet does not seal on every tick.
_SEAL_AFTER_SECONDS = 2
# `serve` leaves sealing to beat for this long.
_STAND_IN_AFTER_SECONDS = 5
_STAND_IN_EVERY_SECONDS = 1
_LONGEST_PASS_SECONDS = 2


def sign_and_seal(engine: Engine, after_seconds: float = _SEAL_AFTER_SECONDS) -> int:
    """Seals once an entry has waited that long. Returns how many receipts, removals and entries it dealt with."""
    if not engine.keyring.can_sign:
        return 0
    stop = time.monotonic() + _LONGEST_PASS_SECONDS
    total = confirm_retention(engine)
    while (signed := late_receipts.sign(engine)) and time.monotonic() < stop:
        total += signed
    with engine.database.connect() as connection:
        since = seals.waiting_since(connection)
    if since is None or 0 <= engine.now() - since < after_seconds:
        return total
    while True:
        audit_order.extend(engine.database)
        total += (sealed := sealing.seal_next(engine))
        if sealed < sealing.ENTRIES_PER_SEAL or time.monotonic() > stop:
            return total


def confirm_retention(engine: Engine) -> int:
    ages = _ages(os.environ.get("ORCHESTRATOR_KEEP_RUNS"), os.environ.get("ORCHESTRATOR_KEEP_DECISIONS"))
    runs = sealing.confirm_removals(engine, "run_retention", ages.keep_runs) if ages.keep_runs else 0
    old = sealing.confirm_removals(engine, "decision_retention", ages.keep_decisions) if ages.keep_decisions else 0
    return runs + old


@lru_cache(maxsize=1)
def _ages(*_variables: str | None) -> RetentionSettings:
    """Read again only when the variables change, since reading settings costs more than the rest of an idle pass."""
    return RetentionSettings.load()


def stand_in(engine: Engine) -> None:
    """Starts a thread that does this duty whenever beat does not, because it is down or has no key."""
    RetentionSettings.load()  # Raises at start-up if the setting is bad.
    threading.Thread(target=_stand_in, args=[engine], name="seals", daemon=True).start()


def _stand_in(engine: Engine) -> None:
    while True:
        time.sleep(_STAND_IN_EVERY_SECONDS)
        try:
            sign_and_seal(engine, _STAND_IN_AFTER_SECONDS)
        except Unavailable as error:
            log.debug("Sealing waits: %s", error.message)
        except Exception:
            log.exception("Sealing failed. `orchestrator audit verify` says whether the trail is damaged.")
            time.sleep(sealing.LATE_SECONDS)

"""Delivers the outbox, at least once. Any number of passes may run at once, in any number of processes.

Each channel has a thread of its own, which outlives the pass if the channel is slow. So a channel that hangs holds
that one thread, and none of beat's.
"""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from orchestrator.alerts.channels.channel_table import CHANNELS
from orchestrator.alerts.delivery import sending
from orchestrator.alerts.failures import DeliveryError, MessageRefused
from orchestrator.alerts.settings import AlertSettings
from orchestrator.engine.engine import Engine
from orchestrator.engine.notices import NOTICE, REPLY
from orchestrator.store.messages import outbox
from orchestrator.store.messages.outbox import Entry
from orchestrator.store.monitoring import gauges
from orchestrator.store.runs.batch import Row
from orchestrator_client import limits, values
from orchestrator_client.errors import Unavailable

log = logging.getLogger(__name__)

# Beat may notice a tick late, and the first retry must still come within five seconds.
FIRST_RETRY_SECONDS = 2
LONGEST_BACKOFF_SECONDS = 600
LONGEST_RETRY_AFTER_SECONDS = 3_600
# Resend remembers an idempotency key for this long, so a later attempt could send a duplicate.
GIVE_UP_SECONDS = 86_400
# A claim is renewed while its message is being sent, so this is only how soon a dead sender is replaced.
CLAIM_SECONDS = 10.0

_NOTICES_AT_ONCE = 100
_EXPANDING_SECONDS = 1
_MESSAGES_PER_SENDER = 1_000

_senders: dict[tuple[Engine, str], "_Sender"] = {}
_senders_lock = threading.Lock()


def deliver(engine: Engine, *, wait_seconds: float = 0.5) -> int:
    """Sends what is due, and returns how many messages had gone when it stopped waiting."""
    due = _channels_due(engine)
    if not due:
        return 0
    settings = AlertSettings.load()
    if NOTICE in due:
        stop = time.monotonic() + _EXPANDING_SECONDS
        while _expand(engine, settings) == _NOTICES_AT_ONCE and time.monotonic() < stop:
            pass
        due = _channels_due(engine)
    with _senders_lock:
        idle = [channel for channel in due if channel != NOTICE and (engine, channel) not in _senders]
        started = [_Sender(engine, settings, channel) for channel in idle]
        for sender in started:
            sender.start()
            _senders[engine, sender.channel] = sender
    stop = time.monotonic() + wait_seconds
    for sender in started:
        sender.join(max(0, stop - time.monotonic()))
    return sum(sender.sent for sender in started)


def _channels_due(engine: Engine) -> list[str]:
    now = engine.now()
    with engine.database.connect() as connection:
        return outbox.channels_due(connection, (NOTICE, REPLY, *CHANNELS), now)


def _expand(engine: Engine, settings: AlertSettings) -> int:
    now = engine.now()
    with engine.database.connect() as connection:
        due = outbox.due(connection, NOTICE, now, _NOTICES_AT_ONCE)
    messages: dict[str, list[Row]] = {}
    held_bytes = 0
    for notice_id in due:
        if held_bytes > limits.PAGE_BYTES:  # One notice may become thousands of messages, or a very large one.
            _replace(engine, messages)
            messages, held_bytes = {}, 0
        notice = None
        try:
            with engine.database.connect() as connection:
                if notice := outbox.find(connection, notice_id):
                    if not settings.any_channel:
                        raise DeliveryError("No alert channel is set for beat; give every process the same settings")
                    messages[notice_id] = sending.expand(engine, connection, settings, notice, now)
                    held_bytes += sum(len(row["payload"]) for row in messages[notice_id])
        except Exception as error:
            if notice is None or isinstance(error, Unavailable):
                raise
            _record_failure(engine, notice, error, attempts=notice.attempts + 1)
    _replace(engine, messages)
    return len(due)


def _replace(engine: Engine, messages: dict[str, list[Row]]) -> None:
    with engine.database.transaction() as connection:
        outbox.replace(connection, messages)


class _Sender(threading.Thread):
    """Sends one channel's due messages, one at a time and oldest first."""

    def __init__(self, engine: Engine, settings: AlertSettings, channel: str) -> None:
        super().__init__(name=f"alerts-{channel}", daemon=True)
        self.engine, self.settings, self.channel = engine, settings, channel
        self.sent = 0

    def run(self) -> None:
        try:
            for _ in range(_MESSAGES_PER_SENDER):
                if (entry := self._claim()) is None:
                    break
                self._attempt(entry)
        except Unavailable as error:
            log.warning("Alerts wait for the database: %s", error)
        finally:
            with _senders_lock:
                del _senders[self.engine, self.channel]

    def _claim(self) -> Entry | None:
        now = self.engine.now()
        with self.engine.database.transaction() as connection:
            if (gauges.read(connection, _pause_gauge(self.channel)) or 0) > now:
                return None
            return outbox.claim(connection, self.channel, now, now + CLAIM_SECONDS)

    def _attempt(self, entry: Entry) -> None:
        try:
            with _renewing(self.engine, entry):
                sent = self._reply(entry) if self.channel == REPLY else self._alert(entry)
        except Unavailable:
            raise
        except Exception as error:
            _record_failure(self.engine, entry, error, attempts=entry.attempts)
            return
        with self.engine.database.transaction() as connection:
            outbox.remove(connection, entry.id)
        self.sent += sent

    def _alert(self, entry: Entry) -> bool:
        return sending.send(self.engine, self.settings, entry)

    def _reply(self, entry: Entry) -> bool:
        try:
            self.engine.broker.reply(entry.payload["queue"], entry.payload["body"])
        except Exception as error:
            # Only the error's type is kept, since its text may hold the broker's URL.
            raise DeliveryError(
                f"The broker took no reply on '{entry.payload['queue']}': {type(error).__name__}"
            ) from None
        return True


@contextmanager
def _renewing(engine: Engine, entry: Entry) -> Iterator[None]:
    done = threading.Event()

    def renew() -> None:
        while not done.wait(CLAIM_SECONDS / 3):
            with suppress(Unavailable):
                until = engine.now() + CLAIM_SECONDS
                with engine.database.transaction() as connection:
                    outbox.change(connection, entry, due_at=until)

    renewer = threading.Thread(target=renew, name="alerts-renewer", daemon=True)
    renewer.start()
    try:
        yield
    finally:
        done.set()
        renewer.join()


def _record_failure(engine: Engine, entry: Entry, error: Exception, *, attempts: int) -> None:
    now, known = engine.now(), error if isinstance(error, DeliveryError) else None
    # The text of an unexpected error is left out, since it may hold a channel's URL or key.
    cause = values.storable(str(known or f"Unexpected {type(error).__name__}"))
    retry_after = min(known.retry_after or 0, LONGEST_RETRY_AFTER_SECONDS) if known else 0
    wait = max(retry_after, min(FIRST_RETRY_SECONDS * 2 ** min(attempts - 1, 20), LONGEST_BACKOFF_SECONDS))
    give_up = isinstance(error, MessageRefused) or now + wait > entry.created_at + GIVE_UP_SECONDS
    with engine.database.transaction() as connection:
        outbox.change(connection, entry, due_at=None if give_up else now + wait, attempts=attempts, error=cause)
        if retry_after:
            # A rate limit applies to the whole channel, so all its messages wait.
            gauges.write(connection, _pause_gauge(entry.channel), now + retry_after, if_at_most=now + retry_after)
    log.log(
        logging.ERROR if give_up else logging.WARNING,
        "Alert %s %s: %s",
        entry.id,
        "was given up" if give_up else f"will be tried again in {wait:g} s",
        cause,
        exc_info=error if not known and entry.channel == NOTICE else None,
        extra={"run_id": entry.run_id},
    )


def _pause_gauge(channel: str) -> str:
    return f"alerts_rest_until:{channel}"

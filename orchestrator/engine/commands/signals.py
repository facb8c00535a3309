"""Sending signals, keeping early verdicts, and listing and discarding what is kept."""

from dataclasses import replace
from functools import partial

from pydantic import TypeAdapter, ValidationError
from sqlalchemy.exc import IntegrityError

from orchestrator.core.gates.records import Decision
from orchestrator.core.signals import records, waits
from orchestrator.core.signals.records import Signal
from orchestrator.engine import signal_addresses, views
from orchestrator.engine.engine import Engine, Unit
from orchestrator.engine.files import admission
from orchestrator.engine.identity import access
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries import paging
from orchestrator.store.composition import run_commands, signals
from orchestrator.store.composition.signals import Wait
from orchestrator_client import limits, models, values
from orchestrator_client.durations import PositiveSeconds
from orchestrator_client.errors import Conflict, InvalidRequest, NotFound
from orchestrator_client.values import Json

_SECONDS: TypeAdapter[float] = TypeAdapter(PositiveSeconds)


def send(
    engine: Engine,
    caller: Caller,
    name: str,
    key: Json,
    data: Json = None,
    *,
    ttl_seconds: float | str | None = None,
    idempotency_key: str | None = None,
) -> models.SentSignal:
    """Gives the signal to the step that has waited longest for it, or else keeps it."""
    caller.require("report")
    signal = checked(engine.new_id(now := engine.now()), now, caller, name, key, data, ttl_seconds)
    access.check_storable(idempotency_key)
    admission.check(engine, caller, data)
    retry_key = values.digest([caller.user.name, idempotency_key]) if idempotency_key else None
    try:
        return _deliver(engine, caller, signal, retry_key)
    except IntegrityError:  # Its idempotency key has just been used at another address.
        return _deliver(engine, caller, signal, retry_key)


def checked(
    signal_id: str, now: float, caller: Caller, name: str, key: Json, data: Json, ttl_seconds: float | str | None
) -> Signal:
    access.check_storable(name, key, {"data": data})
    if not name.strip() or len(name) > limits.NAME_CHARACTERS:
        raise InvalidRequest(f"A signal's name must have 1 to {limits.NAME_CHARACTERS} characters")
    if values.size(data) > limits.STATE_BYTES:
        raise InvalidRequest(f"The signal's data is larger than the limit of {limits.STATE_BYTES >> 20} MiB")
    try:
        text = waits.key_text(key)
    except ValueError as fault:
        raise InvalidRequest(f"The signal's key {fault}") from None
    try:
        seconds = limits.SIGNAL_KEPT_SECONDS if ttl_seconds is None else _SECONDS.validate_python(ttl_seconds)
    except ValidationError:
        raise InvalidRequest(
            "ttl_seconds must be more than 0 and at most 100 years: seconds, or text such as 2d"
        ) from None
    return Signal(signal_id, name, text, now, now + seconds, caller.actor, not caller.trusted, data)


def _deliver(engine: Engine, caller: Caller, signal: Signal, retry_key: str | None) -> models.SentSignal:
    """Each round is a transaction that changes at most one run."""
    address, request = records.address(signal.name, signal.key), values.digest([signal.name, signal.key, signal.data])
    passed: set[Wait] = set()
    while True:
        with engine.unit(engine.now(), locked=True) as unit:
            connection = unit.connection
            run_commands.lock(connection, address)
            if retry_key and (earlier := signals.earlier(connection, retry_key)):
                if earlier.request != request:
                    raise Conflict("This idempotency key came with another signal before; use a new key for a new one")
                return models.SentSignal(id=earlier.id, run_id=earlier.run_id)
            wait = _oldest_wait(unit, caller, address, passed)
            if signal_addresses.serve_next(unit, address):  # Earlier signals go first.
                continue
            if wait and not _offer(unit, wait, signal):
                passed.add(wait)
                continue
            if wait is None and signals.count_kept(connection, address) >= limits.KEPT_SIGNALS:
                raise Conflict(f"{limits.KEPT_SIGNALS:,} signals with this name and key are kept, which is the limit")
            run_id = wait.run_id if wait else None
            if retry_key or wait is None:
                signals.add(connection, address, signal, retry_key, request, run_id)
            return models.SentSignal(id=signal.id, run_id=run_id)


def _oldest_wait(unit: Unit, caller: Caller, address: str, passed: set[Wait]) -> Wait | None:
    """Considers only the runs that the caller may send signals to."""
    for wait in signals.waits(unit.connection, address):
        if wait not in passed and (
            caller.trusted or signal_addresses.reaches(unit.connection, caller.user, wait.run_id)
        ):
            return wait
    return None


def _offer(unit: Unit, wait: Wait, signal: Signal) -> bool:
    try:
        stored = unit.load(*wait)
    except NotFound:
        return False
    return unit.apply(stored, partial(waits.take_new, number=wait.number, signal=signal))


def replace_kept_verdict(engine: Engine, caller: Caller, verdict: Decision, keep_seconds: float | None) -> str | None:
    """Discards the verdict that is kept for this gate id and subject. If it keeps the new one, it returns its id."""
    gate_id, subject, now = verdict.gate_id or "", verdict.subject or {}, engine.now()
    address = records.verdict_address(gate_id, subject)
    retry_key = values.digest([address, caller.user.name, verdict.source, verdict.poll_id])
    with engine.database.transaction() as connection:
        run_commands.lock(connection, address)
        earlier = signals.earlier(connection, retry_key) if verdict.poll_id else None
        if earlier and earlier.request == verdict.result:
            return None  # A repeat must not bring back a verdict that was taken or discarded.
        if outdated := [each.id for each in signals.kept(connection, address, 0)]:
            signals.stop_keeping(connection, outdated, now)
        if keep_seconds and not earlier:
            signal_id, key = engine.new_id(now), values.dumps(subject)
            signal = Signal(signal_id, gate_id, key, now, now + keep_seconds, caller.actor, not caller.trusted)
            signal, request = replace(signal, verdict=verdict), verdict.result or ""
            signals.add(connection, address, signal, retry_key if verdict.poll_id else None, request, None)
            return signal_id
    if keep_seconds:  # Refused only now, so that the verdict which it contradicts stays discarded.
        raise Conflict("This poll_id came with another result before; use a new poll_id for a new verdict")
    return None


def kept(
    engine: Engine, caller: Caller, limit: int = limits.DEFAULT_PAGE_SIZE, cursor: str | None = None
) -> models.Page[models.KeptSignal]:
    caller.require("manage")
    after, now = paging.start(limit, cursor, str), engine.now()
    with engine.database.snapshot() as connection:
        found = list(map(_view, signals.page(connection, after or "", limit + 1, now)))
    return paging.page(found, limit, lambda each: each.id, lambda each: each)


def discard(engine: Engine, caller: Caller, signal_id: str) -> None:
    caller.require("manage")
    access.check_storable(signal_id)
    now = engine.now()
    with engine.database.transaction() as connection:
        if not signals.stop_keeping(connection, [signal_id], now):
            raise NotFound(f"No signal '{signal_id[:80]}' is kept. A run may have taken it, or it may have expired.")
        engine.audit(connection, now, "signal_discarded", caller.actor, signal_id=signal_id)


def _view(signal: Signal) -> models.KeptSignal:
    return models.KeptSignal(
        id=signal.id,
        name=signal.name,
        key=signal.key[: limits.SIGNAL_KEY_CHARACTERS],
        result=signal.verdict.result if signal.verdict else None,
        sent_by=signal.by.name,
        sent_at=views.moment(signal.sent_at),
        expires_at=views.moment(signal.expires_at),
    )

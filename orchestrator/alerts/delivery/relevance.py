"""Whether a queued message should still be sent, and to which address.

This is checked before every attempt, since gates close, addresses change and users lose access while a message waits.
"""

from dataclasses import dataclass

from sqlalchemy import Connection

from orchestrator.alerts.channels.channel_table import CHANNELS
from orchestrator.alerts.failures import MessageRefused
from orchestrator.alerts.settings import AlertSettings
from orchestrator.core.gates.records import Gate
from orchestrator.core.gates.signers import eligibility
from orchestrator.core.run import Run
from orchestrator.core.users import User, find
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity import access
from orchestrator.store.definitions import workflows
from orchestrator.store.gates import gate_endings
from orchestrator.store.identity.users import StoredDirectory
from orchestrator.store.messages.outbox import Entry
from orchestrator.store.runs.stored_run import StoredRun

# A gate that is decided at once is still announced, with a note that says so. After this long, it is not.
ANNOUNCE_SECONDS = 60


class NotNeeded(Exception):
    """The message should never be sent. The text says why, and completes "Nothing was sent, because ..."."""


@dataclass(frozen=True)
class Target:
    # None for a shared channel.
    user: User | None
    addresses: list[str]
    # For a message that asks for a decision: the run and its open gate, or else why the reader can no longer answer.
    waiting: tuple[Run, Gate] | None = None
    too_late: str | None = None


def target(engine: Engine, connection: Connection, settings: AlertSettings, entry: Entry, *, first_try: bool) -> Target:
    """Raises NotNeeded, or MessageRefused if the recipient has no address."""
    payload, now = entry.payload, engine.now()
    user = _recipient(connection, entry, now)
    waiting = too_late = None
    if stage := payload.get("urges") or payload.get("announces"):
        try:
            waiting = _open_stage(engine, connection, entry, user, stage["gate"], stage["stage"])
        except NotNeeded as reason:
            on_time = first_try and now - entry.created_at <= ANNOUNCE_SECONDS
            if payload.get("urges") or not on_time or _was_withdrawn(connection, entry, stage["gate"]):
                raise
            too_late = str(reason)
    addresses = _addresses(settings, entry, user)
    if "message" in payload and "address" in payload:
        _check_precomposed(connection, entry, addresses)
    return Target(user, addresses, waiting, too_late)


def _recipient(connection: Connection, entry: Entry, now: float) -> User | None:
    run_id, name = entry.run_id or "", entry.payload.get("person")
    if name is None:
        workflow = workflows.of_run(connection, run_id)
        if workflow is None or workflow.visible_to is not None:
            raise NotNeeded("its run has been removed, or is hidden from shared channels")
        return None
    user = find(StoredDirectory(connection, now), name)
    if user is None or user.disabled or "view" not in access.capabilities_on(connection, now, user, run_id):
        raise NotNeeded("its recipient is disabled, or may no longer see the run")
    return user


def _open_stage(
    engine: Engine, connection: Connection, entry: Entry, user: User | None, number: int, stage: int
) -> tuple[Run, Gate]:
    stored = StoredRun.load(connection, entry.run_id or "")
    gate = stored.records.gates.get(number) if stored else None
    if stored is None or gate is None:
        raise NotNeeded("this gate has closed since")
    if gate.stage != stage:
        raise NotNeeded("this gate has moved on to a later stage")
    run = stored.records.run
    policy = engine.graph(connection, run.workflow_id, run.version).policies[gate.node_id]
    if user and eligibility.find_seat(gate, policy, StoredDirectory(connection, engine.now()), user) is None:
        raise NotNeeded(f"this gate no longer waits for {user.name}")
    return run, gate


def _was_withdrawn(connection: Connection, entry: Entry, number: int) -> bool:
    _, status = gate_endings.of_gate(connection, entry.run_id or "", number)
    return status == "cancelled"


def _addresses(settings: AlertSettings, entry: Entry, user: User | None) -> list[str]:
    channel, address = CHANNELS[entry.channel], entry.payload.get("address")
    if user:
        if (current := channel.address_of(user)) is None:
            raise MessageRefused(f"The user '{user.name}' has no address on the {entry.channel} channel")
        return [current]
    shared = channel.shared_addresses(settings)
    if address is None or address in shared:
        return [address] if address else []
    # The address was corrected or removed. The other addresses of that time have messages of their own.
    if added := [each for each in shared if each not in entry.payload.get("shared_addresses", ())]:
        return added
    raise NotNeeded("its address is no longer in ALERT_EMAIL")


def _check_precomposed(connection: Connection, entry: Entry, addresses: list[str]) -> None:
    """The first release stored finished messages. They cannot be readdressed, and do not name their gate."""
    if addresses != [entry.payload["address"]]:
        raise NotNeeded("it was written for an address that has changed since")
    if entry.payload["kind"] in ("gate_opened", "stage_opened", "gate_reassigned"):
        stored = StoredRun.load(connection, entry.run_id or "")
        if stored is None or not any(stored.records.gates.values()):
            raise NotNeeded("this gate has closed since")

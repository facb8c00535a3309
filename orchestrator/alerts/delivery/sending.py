"""Turns a notice into one message for each channel and recipient, and sends each if it is still wanted."""

from collections.abc import Iterator
from dataclasses import replace

from sqlalchemy import Connection

from orchestrator.alerts.channels.channel_table import CHANNELS, SLACK_APP
from orchestrator.alerts.delivery import audience, slack_messages
from orchestrator.alerts.delivery.audience import Audience
from orchestrator.alerts.delivery.personal_messages import GateStage
from orchestrator.alerts.failures import DeliveryError
from orchestrator.alerts.settings import AlertSettings
from orchestrator.alerts.wording import Links
from orchestrator.core.gates import eligibility
from orchestrator.core.users import User, find
from orchestrator.engine import notices
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity import access, email_links
from orchestrator.store import listings, rows, workflows
from orchestrator.store.batch import Row
from orchestrator.store.outbox import Entry
from orchestrator.store.users import StoredDirectory
from orchestrator_client import values
from orchestrator_client.values import JsonObject


def expand(engine: Engine, connection: Connection, settings: AlertSettings, notice: Entry, now: float) -> list[Row]:
    """Each message is stored whole, because Resend refuses a key that comes again with another body."""
    run = rows.RUN.load(values.dumps(notice.payload["run"]))
    workflow = workflows.of_run(connection, run.id)
    if workflow is None:
        return []
    graph = engine.graph(connection, run.workflow_id, run.version)
    told = audience.of(connection, now, graph, run, notice.payload, workflow.visible_to)
    shared, event = workflow.visible_to is None, notice.payload["event"]
    kind, gate = notice.payload["kind"], notice.payload["gate"]
    found = []
    if gate and settings.slack_bot_token:
        found += slack_messages.updates(connection, run.id, gate["number"], notice.id, kind, now)
    for name, channel in CHANNELS.items():
        if not channel.is_set(settings):
            continue
        payloads = list(_for_people(engine, run.id, told, name, settings, now, shared=shared)) if told else []
        if shared and event and (record := channel.record(run.id, event)):
            payloads.append({"message": record})
        for index, payload in enumerate(payloads):
            found.append(notices.row(f"{notice.id}-{name}-{index}", run.id, name, {"kind": kind, **payload}, now))
    return found


def send(engine: Engine, settings: AlertSettings, entry: Entry) -> bool:
    """Returns whether anything went out. Raises DeliveryError."""
    now, channel, updating = engine.now(), CHANNELS[entry.channel], "update" in entry.payload
    with engine.database.connect() as connection:
        if not (updating or _is_wanted(engine, connection, entry, now)):
            return False
    if not channel.is_set(settings):
        raise DeliveryError(f"The {entry.channel} channel is no longer set")
    if "message" not in entry.payload:
        if updating:
            return slack_messages.update(engine, settings, entry)
        return slack_messages.post(engine, settings, entry, entry.payload["address"])
    channel.send(settings, entry.id, entry.payload["message"])
    return True


def _is_wanted(engine: Engine, connection: Connection, entry: Entry, now: float) -> bool:
    """Asked before every attempt, since gates close and people lose access while a message waits."""
    run_id, name, urges = entry.run_id or "", entry.payload.get("person"), entry.payload.get("urges")
    directory = StoredDirectory(connection, now)
    user = find(directory, name) if name else None
    if name is None:
        workflow = workflows.of_run(connection, run_id)
        if workflow is None or workflow.visible_to is not None:
            return False
    elif (
        user is None
        or user.disabled
        or CHANNELS[entry.channel].address_of(user) != entry.payload["address"]
        or "view" not in access.capabilities_on(connection, now, user, run_id)
    ):
        return False
    if urges is None:
        return True
    gate = audience.open_gate(connection, run_id, urges["gate"])
    run = listings.runs_by_id(connection, [run_id]).get(run_id)
    if run is None or gate is None or gate.stage != urges["stage"]:
        return False
    policy = engine.graph(connection, run.workflow_id, run.version).policies[gate.node_id]
    return user is None or eligibility.find_seat(gate, policy, directory, user) is not None


def _for_people(
    engine: Engine, run_id: str, told: Audience, name: str, settings: AlertSettings, now: float, *, shared: bool
) -> Iterator[JsonObject]:
    channel = CHANNELS[name]
    if channel.compose is None:
        return
    stage = {"gate": told.gate.number, "stage": told.gate.stage} if told.gate else None
    personal = [(address, user) for user in told.people if (address := channel.address_of(user))]
    if name == SLACK_APP and told.asked is not None:
        for address, asked in personal:
            yield {"news": told.alert.news, "address": address, "person": asked.name, "urges": stage}
        return
    taken = {address.casefold() for address, _ in personal}
    common = channel.shared_addresses(settings) if shared and told.shared else []
    recipients: list[tuple[str, User | None]] = [(each, None) for each in common if each.casefold() not in taken]
    alert, urges = replace(told.alert, confidential=not shared), stage if told.urging else None
    for address, user in [*recipients, *personal]:
        decision = _decision_link(engine, run_id, told, user, settings, now) if user else None
        message = channel.compose(address, alert, Links(email_links.to_run(engine, run_id), decision))
        yield {"message": message, "address": address, "person": user.name if user else None, "urges": urges}


def _decision_link(
    engine: Engine, run_id: str, told: Audience, user: User, settings: AlertSettings, now: float
) -> str | None:
    if told.gate is None or user.name not in (told.asked or ()):
        return None
    if settings.require_sign_in or engine.settings.signing_key is None or settings.is_shared(user.email or ""):
        return None
    gate_stage = GateStage(run_id, told.gate.number, told.gate.stage)
    return email_links.to_decide(engine, gate_stage, user, now, settings.email_link_seconds)

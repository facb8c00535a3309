"""Turns a notice into one message for each channel and recipient, and sends each if it is still needed."""

from collections.abc import Iterator
from dataclasses import replace

from sqlalchemy import Connection

from orchestrator.alerts.channels.channel_table import CHANNELS, SLACK_APP
from orchestrator.alerts.delivery import audience, composing, relevance, slack_messages
from orchestrator.alerts.delivery.audience import Audience
from orchestrator.alerts.failures import DeliveryError
from orchestrator.alerts.settings import AlertSettings
from orchestrator.engine import notices
from orchestrator.engine.engine import Engine
from orchestrator.store import rows
from orchestrator.store.definitions import workflows
from orchestrator.store.messages.outbox import Entry
from orchestrator.store.runs.batch import Row
from orchestrator_client import values
from orchestrator_client.values import JsonObject


def expand(engine: Engine, connection: Connection, settings: AlertSettings, notice: Entry, now: float) -> list[Row]:
    """The outbox rows that replace a notice. Those for users hold wording only: addresses and links are made later."""
    run = rows.RUN.load(values.dumps(notice.payload["run"]))
    workflow = workflows.of_run(connection, run.id)
    if workflow is None:
        return []
    graph = engine.graph(connection, run.workflow_id, run.version)
    recipients = audience.of(connection, now, graph, run, notice.payload, workflow.visible_to)
    shared, event = workflow.visible_to is None, notice.payload["event"]
    kind, gate = notice.payload["kind"], notice.payload["gate"]
    found = []
    if gate and settings.slack_bot_token:
        found += slack_messages.updates(connection, run.id, gate["number"], notice.id, kind, now)
    for name, channel in CHANNELS.items():
        if not channel.is_set(settings):
            continue
        payloads = list(_for_users(recipients, name, settings, shared=shared)) if recipients else []
        if shared and event and (record := channel.record(run.id, event)):
            payloads.append({"message": record})
        for index, payload in enumerate(payloads):
            found.append(notices.row(f"{notice.id}-{name}-{index}", run.id, name, {"kind": kind, **payload}, now))
    return found


def send(engine: Engine, settings: AlertSettings, entry: Entry) -> bool:
    """Returns whether anything went out. Raises DeliveryError."""
    channel, payload = CHANNELS[entry.channel], entry.payload
    if not channel.is_set(settings):
        raise DeliveryError(f"The {entry.channel} channel is no longer set")
    if "update" in payload:
        return slack_messages.update(engine, settings, entry)
    with engine.database.connect() as connection:
        try:
            target = relevance.target(engine, connection, settings, entry, first_try=entry.attempts == 1)
        except relevance.NotNeeded:
            return False
        if "alert" in payload:
            alert = composing.alert(engine, connection, settings, entry, target)
            links = composing.links(engine, connection, settings, entry, target)
    if "news" in payload:
        return slack_messages.post(engine, settings, entry, target.addresses[0])
    if "message" in payload:
        channel.send(settings, entry.id, payload["message"])
        return True
    assert channel.compose
    for address in target.addresses:
        message = channel.compose(address, alert, links)
        # Resend refuses an id that comes again with other content, and a mailbox may drop it as a repeat.
        channel.send(settings, f"{entry.id}-{values.digest(message)[:12]}", message)
    return True


def _for_users(recipients: Audience, name: str, settings: AlertSettings, *, shared: bool) -> Iterator[JsonObject]:
    """The payload for each recipient on one channel."""
    channel = CHANNELS[name]
    if channel.compose is None:
        return
    stage = {"gate": recipients.gate.number, "stage": recipients.gate.stage} if recipients.gate else None
    personal = [(address, user) for user in recipients.users if (address := channel.address_of(user))]
    if name == SLACK_APP and recipients.needs_decision:
        for address, user in personal:
            yield {"news": recipients.alert.news, "address": address, "person": user.name, "urges": stage}
        return
    # `urges` is dropped if its stage has closed. `announces` is still sent for a short while, with a note.
    content = {"alert": values.loads(composing.ALERT.dump(replace(recipients.alert, confidential=not shared)))}
    if recipients.needs_decision:
        content["urges" if recipients.is_reminder else "announces"] = stage
    taken = {address.casefold() for address, _ in personal}
    common = channel.shared_addresses(settings) if shared and recipients.shared else []
    for address in common:
        if address.casefold() not in taken:
            yield content | {"address": address, "person": None, "shared_addresses": common}
    for address, user in personal:
        yield content | {"address": address, "person": user.name}

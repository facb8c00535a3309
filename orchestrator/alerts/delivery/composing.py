"""Builds a message at the moment it is sent, from its gate's current state and with a link that still works."""

from dataclasses import replace

from sqlalchemy import Connection

from orchestrator.alerts import wording
from orchestrator.alerts.delivery.relevance import Target
from orchestrator.alerts.settings import AlertSettings
from orchestrator.alerts.wording import Alert, Links
from orchestrator.core.gates.gate_stage import GateStage
from orchestrator.display import facts
from orchestrator.engine import views
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity import email_links
from orchestrator.store import rows
from orchestrator.store.gates import gate_endings
from orchestrator.store.identity import user_zones
from orchestrator.store.identity.users import StoredDirectory
from orchestrator.store.messages.outbox import Entry
from orchestrator_client import values

ALERT = rows.Body(Alert)
# A link is renewed once this share of its lifetime has passed. Until then every attempt has the same content, which
# lets the mail service drop a repeat.
_LINK_RENEWAL = 0.01


def alert(engine: Engine, connection: Connection, settings: AlertSettings, entry: Entry, target: Target) -> Alert:
    own_zone = user_zones.of(connection, target.user.name) if target.user else None
    return wording.in_zone(_as_it_is_now(engine, connection, entry, target), own_zone or settings.time_zone)


def _as_it_is_now(engine: Engine, connection: Connection, entry: Entry, target: Target) -> Alert:
    queued = ALERT.load(values.dumps(entry.payload["alert"]))
    if target.too_late:
        return replace(queued, news=(*queued.news, f"{target.too_late[0].upper()}{target.too_late[1:]}."))
    if target.waiting is None:
        return queued
    run, gate = target.waiting
    graph = engine.graph(connection, run.workflow_id, run.version)
    shown = views.gate(graph, run, gate, StoredDirectory(connection, engine.now()))
    request = wording.request(graph, run, shown, facts.of_gate(graph.policies[gate.node_id], gate))
    return replace(request, news=queued.news, confidential=queued.confidential)


def links(engine: Engine, connection: Connection, settings: AlertSettings, entry: Entry, target: Target) -> Links:
    to_run, user = email_links.to_run(engine, entry.run_id or ""), target.user
    if user is None or target.waiting is None:
        return Links(to_run)
    run, gate = target.waiting
    links_are_off = settings.require_sign_in or engine.settings.signing_key is None
    if links_are_off or gate.unresolved or settings.is_shared(user.email or ""):
        return Links(to_run)
    now, lifetime = engine.now(), settings.email_link_seconds
    period = lifetime * _LINK_RENEWAL
    issued_at = entry.created_at + max(0, now - entry.created_at) // period * period
    # A link from before its user was disabled is refused, even if they have been enabled again.
    if gate_endings.user_disabled_since(connection, user.name, issued_at):
        issued_at = now
    stage = GateStage(run.id, gate.number, gate.stage)
    return Links(to_run, email_links.to_decide(engine, stage, user, issued_at, lifetime))

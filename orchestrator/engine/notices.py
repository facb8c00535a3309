"""What a command leaves in the outbox: notices for the alert channels, and the reply to a broker trigger."""

from dataclasses import replace

from orchestrator.core import long_texts
from orchestrator.core.run import Event
from orchestrator.core.turn import Notice, Turn
from orchestrator.engine import views
from orchestrator.store import rows
from orchestrator.store.runs.batch import Row
from orchestrator_client import values
from orchestrator_client.values import JsonObject

NOTICE = "notice"
REPLY = "reply"
_ENDINGS = ("run_succeeded", "run_failed", "run_cancelled")


def outgoing(turn: Turn, *, alerting: bool) -> list[Row]:
    payloads = [(NOTICE, _notice(turn, notice)) for notice in turn.notices if alerting]
    if turn.run.reply_to and any(notice.kind in _ENDINGS for notice in turn.notices):
        payloads.append((REPLY, {"queue": turn.run.reply_to, "body": _result(turn)}))
    return [
        row(f"{turn.run.id}-{turn.run.revision:06}-{index:04}", turn.run.id, channel, payload, turn.now)
        for index, (channel, payload) in enumerate(payloads)
    ]


def row(row_id: str, run_id: str | None, channel: str, payload: JsonObject, now: float) -> Row:
    fresh = {"created_at": now, "due_at": now, "attempts": 0, "error": None}
    return {"id": row_id, "run_id": run_id, "channel": channel, "payload": values.dumps(payload), **fresh}


def _notice(turn: Turn, notice: Notice) -> JsonObject:
    """Who is told is worked out on delivery, so that a long list of approvers slows no command."""
    return {
        "kind": notice.kind,
        "run": values.loads(rows.RUN.dump(turn.run)),
        "event": _event(turn, notice.event) if notice.event else None,
        "gate": values.loads(rows.GATE.dump(notice.gate)) if notice.gate else None,
    }


def _event(turn: Turn, event: Event) -> JsonObject:
    shown = views.event(turn.run.id, replace(event, data=long_texts.shortened(event.data) or event.data))
    return shown.model_dump(mode="json")


def _result(turn: Turn) -> JsonObject:
    run = turn.run
    return {
        "run_id": run.id,
        "idempotency_key": run.idempotency_key,
        "status": run.status,
        "outcome": run.outcome,
        "output": dict(turn.state) if run.status == "success" else None,
        "error": run.error,
        "error_code": run.error_code,
    }

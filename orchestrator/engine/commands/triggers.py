"""Turns another service's broker message into a run, a signal or a dead letter, so that none is lost."""

import logging
import re
from contextlib import nullcontext
from datetime import UTC, datetime
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from orchestrator.broker import envelopes
from orchestrator.broker.envelopes import Call, Envelope
from orchestrator.engine.commands import dead_letters, runs, signals
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity.access import Caller
from orchestrator.store.definitions.node_queues import NodeQueues
from orchestrator_client import conversion, limits, values
from orchestrator_client.errors import InvalidRequest, OrchestratorError, TooLarge, Unavailable
from orchestrator_client.values import Json, JsonObject

log = logging.getLogger(__name__)

START_TASK = "orchestrator.start_run"

_KEPT_OF_OVERSIZED = 4_096
_LONGEST_QUEUE_BYTES = 255  # The limit that AMQP sets.
# Ours, and what Celery keeps for itself on the same broker.
_RESERVED = re.compile(
    r"orchestrator(\.beat|\.(triggers|task_results)(:.*)?)?|_kombu\..*|celeryev\..*|.*\.pidbox|unacked(_index|_mutex)?"
)


class Trigger(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    workflow: str
    input: JsonObject | None = None
    idempotency_key: str | None = None
    requested_by: str | None = None
    reply_to: str | None = None


class SignalMessage(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    signal: str
    key: Json
    data: Json = None
    ttl_seconds: float | str | None = None
    idempotency_key: str | None = None


_Message = TypeVar("_Message", Trigger, SignalMessage)


class TriggerHandler:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._node_queues = NodeQueues()

    def accept(self, received: Envelope) -> None:
        """Once this returns, the broker may forget the message."""
        envelope = Envelope(received.body, received.headers, received.content_type)  # Unwrapping changes it.
        reply_to = key = None
        try:
            fields, call = envelopes.unwrap(envelope)
            if not isinstance(fields, dict):
                raise InvalidRequest('The message must be a JSON object, such as {"workflow": "refund", "input": {}}')
            # These two come first, so that whatever else is wrong can be answered.
            key = _text(fields.get("idempotency_key")) or _text(call and call.id)
            reply_to = self._reply_queue(_text(fields.get("reply_to")))
            if call:
                _check_call(call, self.engine.now())
            if "signal" in fields:
                self._signal(_read(SignalMessage, "signal", fields), key)
            else:
                trigger = _read(Trigger, "trigger", fields)
                with self.engine.tracer.joined(envelope.headers) if self.engine.tracer else nullcontext():
                    self._start(trigger, trigger.idempotency_key or key, reply_to)
        except Unavailable:
            raise
        except OrchestratorError as refusal:
            self._refuse(envelope, refusal, reply_to, key)
        except Exception as error:
            log.exception("A trigger could not be handled")
            fault = OrchestratorError(f"Unexpected {type(error).__name__}; see the log of `orchestrator triggers`")
            self._refuse(envelope, fault, reply_to, key)

    def _start(self, trigger: Trigger, key: str | None, reply_to: str | None) -> None:
        started = runs.start(
            self.engine,
            Caller.system("broker"),
            trigger.workflow,
            trigger.input or {},
            requested_by=trigger.requested_by,
            idempotency_key=key,
            reply_to=reply_to,
        )
        outcome = "started a run" if started.created else "repeats the one that started a run"
        log.info("A trigger %s of '%s'", outcome, trigger.workflow, extra={"run_id": started.run_id})

    def _signal(self, message: SignalMessage, idempotency_key: str | None) -> None:
        sent = signals.send(
            self.engine,
            Caller.system("broker"),
            message.signal,
            message.key,
            message.data,
            ttl_seconds=message.ttl_seconds,
            idempotency_key=idempotency_key,
        )
        log.info("A signal %s", "reached a run" if sent.run_id else "is kept", extra={"run_id": sent.run_id})

    def _refuse(self, envelope: Envelope, refusal: OrchestratorError, reply_to: str | None, key: str | None) -> None:
        body = envelope.body[:_KEPT_OF_OVERSIZED] if isinstance(refusal, TooLarge) else envelope.body
        dead_letters.add(self.engine, body.decode(errors="backslashreplace"), refusal, reply_to, key)
        # The exception's message is left out, because it may quote the input.
        log.warning("A trigger became a dead letter (%s). GET /api/dead-letters says why.", refusal.code)

    def _reply_queue(self, name: str | None) -> str | None:
        """Bare JSON on a worker's Redis queue kills that worker, so no queue that a node names may be replied to."""
        if name is None:
            return None
        if not name.isprintable() or len(name.encode()) > _LONGEST_QUEUE_BYTES:
            raise InvalidRequest(
                f"reply_to must be a queue's name: printable, and at most {_LONGEST_QUEUE_BYTES} bytes"
            )
        with self.engine.database.connect() as connection:
            if _RESERVED.fullmatch(name) or name in self._node_queues.read(connection):
                raise InvalidRequest(f"reply_to names '{name}', which is ours or a worker's; name a queue of your own")
        return name


def _text(value: Json) -> str | None:
    return value if isinstance(value, str) and value else None


def _check_call(call: Call, now: float) -> None:
    if call.task != START_TASK:
        raise InvalidRequest(f"The task must be '{START_TASK}', not '{str(call.task)[: limits.NAME_CHARACTERS]}'")
    if call.args:
        raise InvalidRequest("The task takes no args; send the message as kwargs")
    if call.eta and _seconds(call.eta) > now:
        raise InvalidRequest("A trigger cannot have a countdown or an eta; begin the workflow with a delay node")
    if call.expires and _seconds(call.expires) < now:
        raise InvalidRequest(f"The message expired at {call.expires}, before it was read")


def _seconds(time: Json) -> float:
    try:
        moment = datetime.fromisoformat(time)
    except (TypeError, ValueError):
        raise InvalidRequest("The task's eta and expires must be times in ISO 8601") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _read(model: type[_Message], noun: str, fields: JsonObject) -> _Message:
    try:
        fields = conversion.to_json(values.few_fields(fields))
    except values.NotJson as fault:
        raise InvalidRequest(f"The message cannot be stored: {fault}") from None
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        faults = [f"{values.as_text(each['loc'][0])[:80]}: {each['msg']}" for each in error.errors()[:5]]
        raise InvalidRequest(f"{'; '.join(faults)}. A {noun}'s fields are {', '.join(model.model_fields)}.") from None

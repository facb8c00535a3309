"""Whatever arrives is carried out or refused with a cause, and never meets a fault of ours."""

import asyncio
import base64
import json
import logging
from functools import partial

import pydantic_core

from orchestrator.api.control import jsonrpc
from orchestrator.api.control.methods import METHODS, Client, Control
from orchestrator.api.run_watcher import Watcher
from orchestrator.broker.envelopes import Envelope
from orchestrator.engine.commands import dead_letters
from orchestrator.engine.commands.triggers import START_TASK, TriggerHandler
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries.runs import run_queries
from support import mangling
from support.flows import external, flow, gate
from support.mangling import mangled, torn

SUBJECT = {"type": "commit", "sha": "abc"}
GATES = flow([gate(subject_type="commit", allow_waive=True), external(subject_type="commit")])


def requests(bench):
    run = bench.run(bench.start(GATES))
    review, ci = (
        {"node_id": each.node_id, "gate_id": each.node_id, "activation_id": each.activation_id}
        for each in run.pending_gates
    )
    said = {"op": "gate", "subject": SUBJECT, "evidence_ids": ["e"], "source": "chat", "response_hash": "h"}
    person = {"actor": "admin", "reason": "Fine", "outcome": None, "input": {"a": 1}, "stage": 0, "on_behalf_of": None}
    machine = {"poll_id": "1", "result": "passed", "observed_at": "2027-01-02T03:04:05Z"}
    calls = [
        ("workflow.status", {}),
        ("workflow.inspect", {"pending_gates": True}),
        ("workflow.wait", {"timeout_ms": 0}),
        ("workflow.events", {"after_seq": 1, "limit": 2}),
        ("workflow.cancel", {"actor": "admin", "reason": "No"}),
        ("gates.list", {"cursor": "", "limit": 2}),
        ("workflow.command", {"command": {"operation": "external_result"} | ci | said | machine}),
        *(
            ("workflow.command", {"operation": each} | review | said | person)
            for each in ("satisfy", "reject", "waive")
        ),
    ]
    assert {method for method, _ in calls} == METHODS.keys()
    return [{"jsonrpc": "2.0", "id": 1, "method": name, "params": {"workflow_id": run.id} | to} for name, to in calls]


def test_a_mangled_protocol_line_causes_no_internal_error(bench, monkeypatch):
    async def time_is_up(_run_id, revision, _timeout):
        return revision

    chance, owner, watcher = mangling.chance(), Caller.system("socket"), Watcher(bench.engine)
    monkeypatch.setattr(watcher, "moved", time_is_up)
    call = partial(Control(bench.engine, watcher).call, Client(owner, lambda: owner))

    async def converse():
        codes = set()
        for turn in range(mangling.ROUNDS):
            if turn % 10 == 0:
                sound = requests(bench)
            message = chance.choice([*sound, chance.sample(sound, 2)])
            line = (
                json.dumps(mangled(chance, message)).encode()
                if turn % 8
                else torn(chance, json.dumps(message).encode())
            )
            reply = json.loads(pydantic_core.to_json(await jsonrpc.answer(jsonrpc.read(line), call)))
            codes |= {
                each.get("error", {}).get("code") for each in (reply if isinstance(reply, list) else [reply]) if each
            }
            assert jsonrpc.INTERNAL_ERROR not in codes, line[:1000]
        return codes

    assert asyncio.run(converse()) >= {None, jsonrpc.REFUSED, jsonrpc.INVALID_PARAMS, jsonrpc.PARSE_ERROR}


TRIGGER = {"workflow": "flow", "input": {"a": [1]}, "requested_by": "admin", "reply_to": "mine", "idempotency_key": ""}
CALL = {"task": START_TASK, "id": None, "eta": "2020-01-01T00:00:00", "expires": "2099-01-01T00:00:00+00:00"}
# How Celery writes what JSON has no form for.
TAGGED = [
    {"__type__": kind, "__value__": value}
    for kind in ("datetime", "date", "time", "decimal", "uuid", "bytes", "base64", "other", [])
    for value in ("1", 1, None, {"hex": 1}, [], "\ud800")
]


def envelope(chance):
    damage = partial(mangled, chance, junk=mangling.JUNK + TAGGED)
    forms = [
        [{}, TRIGGER],
        [{}, CALL | {"args": [], "kwargs": TRIGGER}],
        [CALL | {"compression": None}, [[], TRIGGER, {}]],
    ]
    headers, content = chance.choice(forms)
    headers, content = (damage(headers), content) if headers and chance.random() < 0.4 else (headers, damage(content))
    body = json.dumps(content).encode()
    if chance.random() < 0.5:
        return Envelope(torn(chance, body) if chance.random() < 0.1 else body, headers, "application/json")
    outer = {"body": base64.b64encode(body).decode(), "headers": headers, "properties": {"body_encoding": "base64"}}
    return Envelope(json.dumps(damage(outer) if chance.random() < 0.3 else outer).encode())


def test_a_mangled_broker_message_causes_no_internal_error(bench, caplog):
    chance, intake = mangling.chance(), TriggerHandler(bench.engine)
    bench.save(GATES)
    for _ in range(mangling.ROUNDS):
        caplog.clear()
        intake.accept(received := envelope(chance))
        assert all(record.levelno < logging.ERROR for record in caplog.records), received
    assert run_queries.runs(bench.engine, bench.admin).items
    assert dead_letters.listed(bench.engine, bench.admin).items

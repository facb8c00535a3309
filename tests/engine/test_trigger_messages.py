"""What each message on the trigger queue becomes."""

import base64
import bz2
import json
import lzma
import pickle
import random
import zlib
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import pytest
from fastapi.testclient import TestClient
from hypothesis import given, settings
from hypothesis import strategies as st
from kombu.utils import json as celery_json

from orchestrator.api.app import create_app
from orchestrator.beat import alerts
from orchestrator.broker import envelopes
from orchestrator.broker.envelopes import Envelope
from orchestrator.engine.commands import dead_letters, runs
from orchestrator.engine.commands.triggers import TriggerHandler
from orchestrator.engine.identity import api_keys
from orchestrator.engine.queries.runs import run_queries
from orchestrator.errors import InvalidRequest
from orchestrator_client import limits
from support.flows import gate, put, sequence, tool

GOOD = {"workflow": "flow", "input": {"city": "Zürich"}}


def bare(**fields):
    return json.dumps(GOOD | fields).encode()


def wrapped(body, content_type="application/json", **headers):
    outer = {"body": base64.b64encode(body).decode(), "properties": {"body_encoding": "base64"}, "headers": headers}
    return json.dumps(outer | {"content-type": content_type}).encode()


def celery(kwargs=GOOD, args=(), **headers):
    body = celery_json.dumps([args, kwargs, {}]).encode()
    return wrapped(body, **{"task": "orchestrator.start_run", "id": "task-1", **headers})


@pytest.fixture
def accept(bench):
    bench.save(sequence(put("a", done=True)))
    intake = TriggerHandler(bench.engine)
    return lambda body: intake.accept(Envelope(body))


def inputs(bench):
    return [bench.run(each.id).input for each in run_queries.runs(bench.engine, bench.admin).items]


def letters(bench):
    return dead_letters.listed(bench.engine, bench.admin).items


def replies(bench):
    alerts.deliver(bench.engine, wait_seconds=60)
    return bench.broker.replies


def test_a_trigger_from_celery_may_hold_decimals_dates_and_uuids(bench, accept):
    fields = GOOD | {"input": {"amount": Decimal("1E+3"), "due": date(2027, 1, 31)}, "idempotency_key": UUID(int=1)}
    for task_id in ("first", "again"):
        accept(celery(fields, id=task_id))
    assert (inputs(bench), letters(bench)) == ([{"amount": "1000", "due": "2027-01-31"}], [])


def test_every_form_of_a_message_starts_the_same_run(bench, accept):
    text = json.dumps(GOOD, ensure_ascii=False)
    forms = [
        *(f"{text}\r\n".encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16")),
        wrapped(bare()),
        json.dumps({"body": text, "properties": {}}).encode(),
        wrapped(zlib.compress(bare()), compression="application/x-gzip"),
        wrapped(bz2.compress(bare()), compression="application/x-bz2"),
        wrapped(lzma.compress(bare()), compression="application/x-lzma"),
        celery(eta="2020-01-01T00:00:00+00:00", expires="2100-01-01T00:00:00"),
        wrapped(json.dumps({"task": "orchestrator.start_run", "id": "task-2", "args": [], "kwargs": GOOD}).encode()),
    ]
    for form in forms:
        accept(form)
    assert letters(bench) == []
    assert inputs(bench) == [GOOD["input"]] * len(forms)


def test_a_key_starts_one_run_and_outranks_the_task_id(bench, accept):
    for body in (celery(), celery(), bare(idempotency_key="task-1"), celery(GOOD | {"idempotency_key": "own"})):
        accept(body)
    assert len(inputs(bench)) == 2
    accept(bare(idempotency_key="own", input={}))
    assert "with other input" in letters(bench)[0].error


def test_each_refusal_names_its_cause(bench, accept):
    causes = {
        b"": "not valid JSON",
        b"\xff\x00": "not valid JSON",
        b"[]": "must be a JSON object",
        b"[" * 100_000: "limit of 64 levels",
        b"{}": "workflow: Field required",
        bare(workflow="nope"): "no workflow 'nope'",
        bare(inputs={}): "inputs: Extra inputs",
        bare(input=[1]): "input: Input should be a valid dictionary",
        bare(idempotency_key=7): "idempotency_key: Input should be a valid string",
        bare(idempotency_key="k" * 300): "limit of 254",
        bare(input={"n": float("nan")}): "not a JSON number",
        bare(input={"text": "\0"}): "NUL",
        bare(reply_to="a\x06\x163"): "printable",
        bare(reply_to="\ud800"): "printable",
        b'{"body": "!a", "properties": {"body_encoding": "base64"}}': "cannot be opened",
        b'{"body": "", "properties": 3}': "cannot be opened",
        wrapped(pickle.dumps(GOOD), "application/x-python-serialize"): 'serializer="json"',
        wrapped(bare(), compression="application/x-gzip"): "cannot be decompressed",
        wrapped(zlib.compress(b" " * 20 * limits.MIB), compression="application/x-gzip"): "limit of 8 MiB",
        celery(task="shop.price"): "not 'shop.price'",
        celery({}, [GOOD]): "as kwargs",
        celery(eta="2100-01-01T00:00:00+00:00"): "delay node",
        celery(eta=5): "ISO 8601",
        celery(expires="2020-01-01T00:00:00+00:00"): "expired",
        celery(GOOD | {"input": {"amount": Decimal("NaN")}}): "the Decimal NaN",
    }
    for body, cause in causes.items():
        accept(body)
        assert cause in letters(bench)[0].error, body[:80]
    assert (len(letters(bench)), inputs(bench)) == (len(causes), [])


_FIELDS = st.sampled_from(["body", "properties", "headers", "body_encoding", "compression", "task", "kwargs", "id"])
_SHAPES = st.recursive(
    st.none() | st.integers() | st.text(max_size=5) | st.sampled_from(["base64", "W10=", "[[],{},{}]"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_FIELDS, inner),
    max_leaves=8,
)


@settings(max_examples=150)
@given(st.binary() | _SHAPES.map(lambda shape: json.dumps(shape).encode()))
def test_any_bytes_are_unwrapped_or_refused_with_a_cause(body):
    try:
        fields, call = envelopes.unwrap(Envelope(body))
    except InvalidRequest as refusal:
        assert refusal.message.startswith("The message")
    else:
        assert call or fields == json.loads(body) or "body" in json.loads(body)


def test_a_dead_letter_keeps_the_body_inside_its_envelope(bench, accept):
    accept(wrapped(b"caf\xe9"))
    assert letters(bench)[0].body == "caf\\xe9"


def test_the_limit_is_on_the_body_and_not_on_its_envelope(bench, accept):
    fitting = bare().ljust(limits.BODY_BYTES)
    accept(wrapped(fitting))
    accept(fitting + b" ")
    [letter] = letters(bench)
    assert (len(inputs(bench)), len(letter.body)) == (1, 4096)
    assert "limit of 8 MiB" in letter.error


def test_input_too_long_for_an_index_is_not_taken_for_an_outage(bench, accept):
    """The consumer would wait for the database, and so would every message behind this one."""
    long = random.Random(1).randbytes(10_000).hex()
    named = gate(approvers=[{"type": "user", "value": "{who}"}])
    bench.save(sequence(named, name="Asks", replace_waiting="{who}"))
    accept(bare(workflow="asks", input={"who": long, long: 1}))
    accept(bare(workflow=long))
    assert len(inputs(bench)) + len(letters(bench)) == 2


def test_a_fault_of_ours_is_a_dead_letter_too(bench, accept, monkeypatch):
    monkeypatch.setattr(runs, "start", lambda *_, **__: 1 / 0)
    accept(bare())
    assert (letters(bench)[0].body, letters(bench)[0].error[:28]) == (bare().decode(), "Unexpected ZeroDivisionError")


def test_a_refusal_is_answered_even_if_its_input_cannot_be_stored(bench, accept):
    accept(celery(GOOD | {"input": {"text": "\0"}, "reply_to": "orchestrator.results"}))
    refused = {"status": "refused", "error": letters(bench)[0].error, "error_code": "invalid_request"}
    body = {"run_id": None, "idempotency_key": "task-1", "outcome": None, "output": None, **refused}
    assert replies(bench) == [("orchestrator.results", body)]


def test_no_queue_of_ours_or_of_any_version_of_a_workflow_takes_replies(bench, accept):
    accept(bare(reply_to="gpu"))
    assert letters(bench) == []
    bench.save(sequence(tool("render", "set", queue="gpu"), name="Other"))
    bench.save(sequence(gate(), name="Other"))
    ours = ["gpu", "orchestrator", "orchestrator.beat", "orchestrator.triggers", "orchestrator.triggers:held"]
    for name in ours:
        accept(bare(reply_to=name))
        assert f"reply_to names '{name}'" in letters(bench)[0].error
    assert (len(inputs(bench)), replies(bench)) == (1, [])


def test_dead_letters_are_paged_by_count_and_by_size(bench, accept):
    bodies = [b"a", b"b" * 5 * limits.MIB, b"c" * 5 * limits.MIB, b"d", b"e", b"f", b"g"]
    for body in bodies:
        accept(body)
    pages, cursor = [], ""
    while cursor is not None:
        page = dead_letters.listed(bench.engine, bench.admin, 3, cursor)
        pages, cursor = [*pages, "".join(each.body[0] for each in page.items)], page.next_cursor
    assert pages == ["gfe", "dc", "ba"]


def test_only_an_admin_lists_and_removes_dead_letters(bench, accept):
    bench.user("ann", "operator")
    app = create_app(bench.engine, dev=False)
    admin, ann = (
        TestClient(app, headers={"Authorization": f"Bearer {api_keys.create(bench.engine, bench.admin, name).token}"})
        for name in ("admin", "ann")
    )
    accept(b"old")
    until = {"until": datetime.fromtimestamp(bench.now, UTC).isoformat()}
    bench.now += 1
    accept(b"new")
    route = "/api/dead-letters"
    assert [ann.get(route).status_code, ann.delete(route, params=until).status_code] == [403, 403]
    assert [admin.delete(route).status_code, admin.delete(route, params=until).status_code] == [422, 204]
    assert [each["body"] for each in admin.get(route).json()["items"]] == ["new"]
    assert admin.get("/api/audit").text.count("dead_letters_removed") == 1

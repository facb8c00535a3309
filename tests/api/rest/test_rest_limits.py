"""Limits, and what cannot be stored, wherever a request can carry it."""

import json
import re

import pytest

from orchestrator_client import limits
from support.flows import gate, sequence

UNSTORABLE = {
    r'"a\u0000b"': "NUL",
    r'"\ud800"': "surrogate",
    r'{"\udc00": 1}': "surrogate",
    "NaN": "nan",
    "-Infinity": "inf",
    "1e999": "inf",
    "9" * 5000: "digits",
}


@pytest.fixture
def start(dev, save):
    route = f"/api/workflows/{save(sequence(gate()))}/runs"
    return lambda content, **options: dev.http.post(route, content=content, **options)


def padded(size):
    return b'{"input": {}}'.ljust(size)


def nested(levels):
    """The body and its input are two of them."""
    return '{"input": {"a": ' + "[" * (levels - 2) + "]" * (levels - 2) + "}}"


@pytest.mark.parametrize("send", [bytes, lambda body: iter([body])], ids=["with a length", "in chunks"])
def test_the_bodys_size(start, refused, send):
    assert start(send(padded(limits.BODY_BYTES))).status_code == 201
    assert "8 MiB" in refused(start(send(padded(limits.BODY_BYTES + 1))), 413, "too_large")


def test_nesting(start, refused):
    assert start(nested(limits.NESTING)).json()["input"] == json.loads(nested(limits.NESTING))["input"]
    for levels in (limits.NESTING + 1, 100_000):
        assert "64 levels" in refused(start(nested(levels)), 422, "invalid_request")


def test_an_idempotency_keys_length(start, refused):
    assert start("{}", headers={"Idempotency-Key": "k" * 254}).status_code == 201
    assert "254" in refused(start("{}", headers={"Idempotency-Key": "k" * 255}), 422, "invalid_request")


def test_a_names_length(dev, name, refused):
    assert dev.http.post("/api/users", json={"name": name.ljust(200, "x")}).status_code == 201
    assert "200" in refused(dev.http.post("/api/users", json={"name": name.ljust(201, "x")}), 422, "invalid_request")


@pytest.mark.parametrize("text", UNSTORABLE, ids=lambda text: text[:12])
def test_a_value_that_cannot_be_stored_is_named_and_changes_nothing(dev, name, start, refused, text):
    assert UNSTORABLE[text] in refused(start(f'{{"input": {{"a": {text}}}}}'), 422, "invalid_request")
    assert dev.call("GET", f"/api/runs?workflow_id={name}")["items"] == []
    run = dev.run(name)
    decision = f'{{"approved": true, "input": {{"a": {text}}}}}'
    refused(dev.http.post(f"/api/runs/{run['id']}/approve", content=decision), 422, "invalid_request")
    assert dev.call("GET", f"/api/runs/{run['id']}") == run


@pytest.mark.parametrize(
    "body", [b"{", b"\xff\xfe\xfd", b'{"input": {"a": "\xed\xa0\x80"}}', b"input=1", b'{"a":"\0"}']
)
def test_a_body_that_is_not_json(start, refused, body):
    assert "body is refused" in refused(start(body), 422, "invalid_request")


def test_unusual_but_sound_values_come_back_unchanged(start):
    given = {"😀": "\u2028\x1b\r\n", "": [10**40, 1e-300, -0.5, None], "null": {}}
    assert start(json.dumps({"input": given})).json()["input"] == given


@pytest.mark.parametrize("text", ["%00", "%ED%A0%80", "%FF", "NaN", "x" * 5000], ids=lambda text: text[:12])
def test_odd_text_in_any_path_or_query_gets_an_orderly_answer(dev, text):
    for path, operations in dev.call("GET", "/openapi.json")["paths"].items():
        for method, operation in operations.items():
            if "{" in path:
                response = dev.http.request(method, re.sub(r"\{\w+\}", text, path), json={})
                assert response.json()["error"]["code"] in ("not_found", "invalid_request"), (method, path)
            for each in operation.get("parameters", []) if "{" not in path else []:
                response = dev.http.request(method, f"{path}?{each['name']}={text}")
                success = 201 if "201" in operation["responses"] else 200  # A file may have an odd name.
                assert response.status_code in (success, 404, 422), (path, each["name"])


def test_odd_bytes_in_an_idempotency_key_still_make_a_key(start):
    headers = {"Idempotency-Key": b"\xed\xa0\x80\xff"}
    assert [start("{}", headers=headers).status_code for _ in range(2)] == [201, 200]


@pytest.mark.parametrize("moment", ["0001-01-01T00:00:00%2B14:00", "9999-12-31T23:59:59-14:00", "2027-01-01"])
def test_the_furthest_times_are_filters_like_any_other(dev, moment):
    assert dev.call("GET", f"/api/audit?since={moment}&until={moment}")["items"] == []


def test_the_number_of_fields(start, refused):
    def unknown(count):
        return refused(start(json.dumps({f"f{index}": 1 for index in range(count)})), 422, "invalid_request")

    assert "f0: Extra inputs" in unknown(limits.FIELDS)
    assert unknown(limits.FIELDS + 1) == "There are 101 fields, and the limit is 100"


def test_only_the_first_fault_of_a_list_is_looked_for(dev, name, refused):
    message = refused(dev.http.post("/api/users", json={"name": name, "roles": ["a", 1, 2]}), 422, "invalid_request")
    assert message == "body.roles.1: Input should be a valid string"


def test_a_pages_size(dev, refused):
    assert dev.http.get(f"/api/workflows?limit={limits.PAGE_SIZE}").status_code == 200
    assert "1000" in refused(dev.http.get(f"/api/workflows?limit={limits.PAGE_SIZE + 1}"), 422, "invalid_request")


def test_an_integers_digits(start, refused):
    most = "9" * (limits.INTEGER_DIGITS - 1)
    assert start(f'{{"input": {{"a": {most}}}}}').json()["input"] == {"a": int(most)}
    assert "4,300 digits" in refused(start(f'{{"input": {{"a": {most}9}}}}'), 422, "invalid_request")


def test_the_length_of_requested_by(start, refused):
    assert start(json.dumps({"requested_by": "x" * 254})).status_code == 201
    assert "254" in refused(start(json.dumps({"requested_by": "x" * 255})), 422, "invalid_request")


def test_the_number_of_roles(dev, name, refused):
    roles = [f"{name}{index}" for index in range(201)]
    assert "200" in refused(dev.http.post("/api/users", json={"name": name, "roles": roles}), 422, "invalid_request")
    assert dev.call("POST", "/api/users", {"name": name, "roles": roles[:200]})["roles"] == roles[:200]

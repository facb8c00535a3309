"""Requests made up from the OpenAPI document, fitting it or not. FUZZ_EXAMPLES=100 makes a longer run."""

import os
import re
from datetime import UTC, datetime, timedelta
from functools import cache

import pytest
import schemathesis
from fastapi.routing import iter_route_contexts
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from orchestrator.api.app import create_app
from support.flows import condition, gate, put, sequence
from support.servers.processes import Dev
from support.surfaces.control import bearer

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 4))
CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]


@pytest.fixture(scope="module")
def dev(tmp_path_factory):
    with Dev(tmp_path_factory.mktemp("fuzzed")) as dev:
        yield dev


# They speak JSON-RPC, and `test_mangled_messages.py` and `test_mcp.py` send them bad input.
NOT_IN_THE_DOCUMENT = {"/api/rpc", "/api/mcp"}
# No request can make an alert fail.
ONLY_MADE_UP = {"alert_id"}


def real_ids(dev, operation, signaller):
    """Made-up ids would get no further than a 404."""
    schedules = [{"name": "fuzzed", "every_seconds": "1d"}]
    workflow_id = dev.call("POST", "/api/workflows", sequence(gate(), put("pay"), schedules=schedules))["id"]
    file = cache(lambda: dev.http.post("/api/files?name=a.txt", content=b"Text").json())
    delegation = {"delegate": "stand-in", "ends_at": (datetime.now(UTC) + timedelta(days=1)).isoformat()}

    def run_id():
        if operation.path.endswith(("stream", "resume", "repair", "erase", "answer")):
            return dev.run(sequence(condition("broken", "missing"), id="broken"), until="failed")["id"]
        return dev.run(workflow_id, {"scan": file()})["id"]

    makers = {
        "workflow_id": lambda: workflow_id,
        "name": lambda: "fuzzed",
        "run_id": run_id,
        "seq": lambda: 1,
        "file_id": lambda: file()["$file"],
        "key_id": lambda: dev.call("POST", "/api/users/stand-in/keys", {})["id"],
        "delegation_id": lambda: dev.call("POST", "/api/delegations", delegation)["id"],
        "signal_id": lambda: dev.call("POST", "/api/signals", {"name": "paid", "key": "1"}, signaller)["id"],
    }
    return {name: makers[name]() for name in re.findall(r"{(\w+)}", operation.path) if name not in ONLY_MADE_UP}


def fuzz(dev, operation, signaller):
    ids = real_ids(dev, operation, signaller)
    # An admin may send neither, and would get no further than a 403.
    headers = bearer(signaller) if operation.label in ("POST /api/signals", "POST /api/results") else None
    cases = st.one_of([operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode])

    @settings(max_examples=EXAMPLES, phases=[Phase.generate])
    @given(cases, st.integers(0, 3))
    def call(case, made_up):
        if made_up < 3:
            case.path_parameters.update({name: ids[name] for name in case.path_parameters if name in ids})
        if operation.path == "/api/tasks/lease" and isinstance(case.body, dict):
            case.body.pop("wait", None)  # It would wait for up to a minute.
        case.call_and_validate(checks=CHECKS, headers=headers, timeout=60)

    call()


def test_no_request_gets_a_500_or_an_answer_that_breaks_its_schema(dev):
    dev.add_user("fuzzed")
    dev.add_user("stand-in")  # The other may be disabled along the way.
    signaller = dev.add_user("bank", "adapter")
    config = schemathesis.Config.from_dict({"generation": {"with-security-parameters": False}})
    schema = schemathesis.openapi.from_url(f"{dev.url}/openapi.json", config=config)
    operations = [each.ok() for each in schema.get_all_operations()]
    assert len(operations) > 30
    for operation in operations:
        fuzz(dev, operation, signaller)
    assert "Traceback" not in dev.output()


@pytest.mark.parametrize("shared_database", ["sqlite"], indirect=True)
def test_no_route_escapes_by_being_left_out_of_the_document(bench):
    app = create_app(bench.engine, dev=False)
    served = {(method.lower(), each.path) for each in iter_route_contexts(app.routes) for method in each.methods}
    documented = {(method, path) for path, methods in app.openapi()["paths"].items() for method in methods}
    assert {path for _, path in served - documented if path.startswith("/api/")} <= NOT_IN_THE_DOCUMENT

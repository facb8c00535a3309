"""Requests made up from the OpenAPI document, fitting it or not. FUZZ_EXAMPLES=100 makes a longer run."""

import os

import pytest
import schemathesis
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from support.flows import condition, gate, put, sequence
from support.processes import Dev

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 4))
CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]


@pytest.fixture(scope="module")
def dev(tmp_path_factory):
    with Dev(tmp_path_factory.mktemp("fuzzed")) as dev:
        yield dev


def real_ids(dev, operation):
    """Made-up ids would get no further than a 404."""
    ids = {"workflow_id": dev.call("POST", "/api/workflows", sequence(gate(), put("pay")))["id"], "name": "fuzzed"}
    if operation.path.endswith(("stream", "resume", "repair", "erase", "answer")):
        ids["run_id"] = dev.run(sequence(condition("broken", "missing"), id="broken"), until="failed")["id"]
    elif "{run_id}" in operation.path:
        ids["run_id"] = dev.run(ids["workflow_id"])["id"]
    return ids


def fuzz(dev, operation):
    ids = real_ids(dev, operation)
    cases = st.one_of([operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode])

    @settings(max_examples=EXAMPLES, phases=[Phase.generate])
    @given(cases, st.integers(0, 3))
    def call(case, made_up):
        if made_up < 3:
            case.path_parameters.update({name: ids[name] for name in case.path_parameters if name in ids})
        if operation.path == "/api/tasks/lease" and isinstance(case.body, dict):
            case.body.pop("wait", None)  # It would wait for up to a minute.
        case.call_and_validate(checks=CHECKS, timeout=60)

    call()


def test_no_request_gets_a_500_or_an_answer_that_breaks_its_schema(dev):
    dev.add_user("fuzzed")
    config = schemathesis.Config.from_dict({"generation": {"with-security-parameters": False}})
    schema = schemathesis.openapi.from_url(f"{dev.url}/openapi.json", config=config)
    operations = [each.ok() for each in schema.get_all_operations()]
    assert len(operations) > 30
    for operation in operations:
        fuzz(dev, operation)
    assert "Traceback" not in dev.output()

import base64
import json
import logging
import re
import threading
from urllib.parse import quote, quote_plus

import httpx2
import pytest

from orchestrator.tools.execution import ERROR_CHARACTERS
from orchestrator.tools.registry import tool

SECRET = 'hunter2 +/"é\\&tail'
PARAMS = {"token": "{$secret.TOKEN}"}


@pytest.fixture(autouse=True)
def _secret(monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_SECRET_TOKEN", SECRET)


def test_a_secret_reaches_the_tool_but_not_its_output(call):
    tool(name="echo")(lambda token: {"right": token == SECRET, token: [f"<{token}>"]})
    assert call("echo", PARAMS) == {"right": True, "[redacted]": ["<[redacted]>"]}


@pytest.mark.parametrize(
    "encode",
    [
        quote,
        quote_plus,
        json.dumps,
        repr,
        str.upper,
        lambda text: repr(text.encode()),
        lambda text: quote(text).lower(),
    ],
)
def test_an_encoded_secret_is_redacted_too(call, encode):
    tool(name="echo")(lambda token: encode(token))
    assert call("echo", PARAMS).strip("b'\"") == "[redacted]"


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode])
@pytest.mark.parametrize("user", ["", ":", "a:", "ab:"])
def test_a_secret_inside_base64_is_redacted_except_for_its_edge_characters(call, monkeypatch, user, encode):
    monkeypatch.setenv("ORCHESTRATOR_SECRET_TOKEN", "hunter2???>>>~~~")
    tool(name="echo")(lambda token: encode(f"{user}{token}".encode()).decode())
    assert re.fullmatch(r"\w{0,4}\[redacted]\w?=*", call("echo", PARAMS))


def test_a_short_secrets_base64_is_not_looked_for(call, monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_SECRET_TOKEN", "abc")
    tool(name="echo")(lambda token: "YWJj")
    assert call("echo", PARAMS) == "YWJj"


def test_a_secret_is_redacted_as_a_number_and_without_its_line_end(call, monkeypatch):
    @tool
    def echo(token: int):
        return [token, f"pin {token}", 7]

    monkeypatch.setenv("ORCHESTRATOR_SECRET_TOKEN", "48151623\n")
    assert call("echo", PARAMS) == ["[redacted]", "pin [redacted]", 7]


def test_a_missing_secret_names_its_variable(failure):
    error = failure("set", {"x": "{$secret.ABSENT}"})
    assert error.permanent and "ORCHESTRATOR_SECRET_ABSENT" in error.message


def test_the_state_cannot_ask_for_a_secret(call):
    assert call("set", {"x": "{x}", **PARAMS}, {"x": "{$secret.TOKEN}"})["x"] == "{$secret.TOKEN}"


def test_cutting_an_error_leaves_no_half_of_a_secret(failure):
    @tool
    def leak(token):
        raise RuntimeError("x" * (ERROR_CHARACTERS - 22) + token + "y" * 99)

    assert "hunter" not in failure("leak", PARAMS).message


def test_bad_params_do_not_show_a_secret(failure):
    @tool
    def count(token: int): ...

    assert "hunter" not in failure("count", PARAMS).message


def test_no_log_holds_a_secret(failure, caplog, service):
    log = logging.getLogger("shop")

    @tool
    def chatty(token):
        log.info("plain %s and %d", token, 5)
        log.info("nested %r", {"token": token})
        log.info("named %(token)s", {"token": token})
        thread = threading.Thread(target=log.info, args=(f"threaded {token}",))
        thread.start()
        thread.join()
        httpx2.get(service.url, params={"token": token})
        raise RuntimeError("outer") from ValueError(token)

    with caplog.at_level(logging.DEBUG):
        failure("chatty", PARAMS)
    assert "hunter2" not in caplog.text
    for words in ("plain [redacted] and 5", "threaded [redacted]", "?token=[redacted]", "ValueError: [redacted]"):
        assert words in caplog.text

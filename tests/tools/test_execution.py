import asyncio
import dataclasses
import datetime
import functools
import signal
import sys
from decimal import Decimal
from typing import Annotated
from uuid import UUID

import billiard.common
import pytest
from pydantic import BaseModel, Field

from orchestrator.errors import PermanentError
from orchestrator.tools.execution import ERROR_CHARACTERS
from orchestrator.tools.registry import Context, tool
from orchestrator_client import limits


class Order(BaseModel):
    day: datetime.date


@dataclasses.dataclass
class Point:
    at: tuple


def raising(error):
    @tool
    def fail():
        raise error

    return "fail"


def test_the_set_tool_accepts_any_param_names(call):
    params = dict.fromkeys(("ctx", "self", "params", "step", "a-b", "", "**", "model_config", "field_0"), "{n}")
    assert call("set", params, {"n": [7]}) == {name: [7] for name in params}


def test_params_arrive_as_annotated(call):
    @tool
    def take(first: float, /, ctx: Context, order: Order, *, json: int = 3, _id: str = Field("x"), **rest: int):
        return [repr(first), dataclasses.astuple(ctx), order.day.year, json, _id, rest]

    output = call("take", {"first": 1, "order": {"day": "2026-01-02"}, "more": "4"})
    assert output == ["1.0", ["run-1", "node-1", 2, "key-1"], 2026, 3, "x", {"more": 4}]


def test_string_annotations_work_on_a_wrapped_function(call):
    def inner(ctx: "Context | None", order: "Order") -> "OnlyForTypeCheckers":  # noqa: F821
        return [ctx.attempt, order.day.day]

    tool(functools.wraps(inner)(lambda **params: inner(**params)))
    assert call("inner", {"order": {"day": "2026-01-02"}}) == [2, 2]


def test_an_undefined_annotation_fails_without_retries(failure):
    @tool
    def vague(order: "Missing"): ...  # noqa: F821

    error = failure("vague", {"order": 1})
    assert error.permanent and "Missing" in error.message


def test_bad_params_are_all_named(failure):
    @tool
    def refund(ctx: Context, amount: Annotated[float, Field(gt=0)], currency: str): ...

    error = failure("refund", {"amount": -1, "curency": "EUR", "ctx": 1})
    assert error.permanent
    for words in ("amount: Input should be greater", "currency: Field required", "mean 'currency'", "ctx: no such"):
        assert words in error.message


def test_an_unknown_tool_suggests_the_nearest_name(failure):
    error = failure("http_requets")
    assert error.permanent and "'http_requets' (did you mean 'http_request'?)" in error.message


def test_an_async_tool_is_awaited_within_the_timeout(call, failure):
    @tool
    async def nap(seconds: float):
        return await asyncio.sleep(seconds, "rested")

    assert call("nap", {"seconds": 0}) == "rested"
    error = failure("nap", {"seconds": 600}, timeout_seconds=0.01)
    assert (error.message, error.permanent) == ("The step timed out after 0.01 seconds", False)


def test_tuples_models_and_dataclasses_are_json(call):
    tool(name="give")(lambda: {"all": (Order(day="2026-01-02"), Point((1, 2)))})
    assert call("give") == {"all": [{"day": "2026-01-02"}, {"at": [1, 2]}]}


def test_a_database_row_is_stored_as_its_standard_texts(call):
    class Line(BaseModel):
        net: list[Decimal]

    row = {"refunded": Decimal("1.50"), "tiny": Decimal("5E-8"), "line": Line(net=[Decimal("1E+3")])}
    row |= {"when": [datetime.date(2027, 1, 31), datetime.datetime(2027, 1, 31, 9, tzinfo=datetime.UTC)]}
    row["by_id"] = {UUID(int=1): UUID(int=2)}
    tool(name="give")(lambda: row)
    assert call("give") == {
        "refunded": "1.50",
        "tiny": "0.00000005",
        "line": {"net": ["1000"]},
        "when": ["2027-01-31", "2027-01-31T09:00:00+00:00"],
        "by_id": {"00000000-0000-0000-0000-000000000001": "00000000-0000-0000-0000-000000000002"},
    }


def cycle():
    loop = []
    loop += [loop, loop]
    return loop


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: {"tags": {"a"}}, "tags: a set is not JSON"),
        (lambda: b"bytes", "bytes is not JSON"),
        (lambda: [float("nan")], "nan"),
        (lambda: "a\0b", "NUL"),
        (lambda: {"\ud800": 1}, "surrogate"),
        (lambda: {1: 1}, "is not text"),
        (lambda: Point((object(),)), "not JSON"),
        (lambda: Point((float("inf"),)), "inf"),
        (lambda: Decimal("NaN"), "NaN"),
        (lambda: Decimal("1E+999999999"), "cannot be written out"),
        (lambda: {datetime.date(2027, 1, 31): 1, "2027-01-31": 2}, "same text"),
        (cycle, "nested deeper"),
        (lambda: "x" * limits.STATE_BYTES, "8 MiB"),
    ],
)
def test_output_that_cannot_be_stored_is_permanent(failure, make, cause):
    tool(name="give")(make)
    error = failure("give")
    assert error.permanent and cause in error.message
    assert "work was done, and resuming would do it again" in error.message


@pytest.mark.parametrize(
    ("raised", "message", "permanent"),
    [
        (RuntimeError("no line"), "RuntimeError: no line", False),
        (PermanentError("no such account"), "no such account", True),
        (SystemExit(2), "SystemExit: 2", False),
        (KeyboardInterrupt(), "KeyboardInterrupt", False),
        (asyncio.CancelledError(), "CancelledError", False),
        (ValueError("a\0b\ud800"), "ValueError: a\ufffdb\ufffd", False),
    ],
)
def test_whatever_a_tool_raises_fails_only_its_step(failure, raised, message, permanent):
    error = failure(raising(raised))
    assert (error.message, error.permanent) == (message, permanent)
    assert error.__context__ is error.__cause__ is None


def test_a_signal_that_stops_the_worker_is_not_the_tools_failure(call, monkeypatch):
    monkeypatch.setattr(billiard.common, "_should_have_exited", [False])
    monkeypatch.setattr(billiard.common, "maybe_setsignal", lambda *_: None)
    tool(name="interrupted")(lambda: billiard.common._shutdown_cleanup(signal.SIGTERM, sys._getframe()))
    with pytest.raises(SystemExit):
        call("interrupted")


def test_a_long_error_is_cut_and_its_traceback_logged(failure, caplog):
    assert len(failure(raising(RuntimeError("x" * 100_000))).message) == ERROR_CHARACTERS
    assert "in fail" in caplog.text

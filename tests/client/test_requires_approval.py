"""Decorated functions, answered in this process by `orchestrator.testing`."""

import asyncio
import inspect
import threading
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from typing import Annotated, Literal
from uuid import UUID

import pytest
from celery import Celery
from pydantic import BaseModel, Field, SecretStr

from orchestrator import Client, Rejected, requires_approval
from orchestrator.definition.model.request import ApprovalRequest
from orchestrator.errors import InvalidRequest, Unavailable
from orchestrator.testing import Reviewer
from orchestrator_client.asking.fields import RequestFields
from orchestrator_client.asking.proposal import Proposal
from orchestrator_client.errors import EvaluationError
from support.servers.processes import free_port


@dataclass
class Line:
    price: Decimal
    due: date


class Account(BaseModel):
    iban: str = Field(alias="IBAN")
    password: SecretStr
    limit: Decimal
    note: str = Field("kept", exclude=True)


class Speed(Enum):
    SLOW = "slow"
    FAST = "fast"


@pytest.fixture
def reviewer():
    with Reviewer() as reviewer:
        yield reviewer


@requires_approval("Refund {amount} on {order}?", when="amount > 100", editable=["amount"], hide=["token"])
def refund(order: str, amount: Decimal, token="s3cret", *, notify=True):
    """Pays back."""
    return order, amount, token, notify


def test_a_call_runs_with_the_approved_values(reviewer):
    reviewer.approve({"amount": "150.50"})
    assert refund("A1", Decimal("500.00")) == ("A1", Decimal("150.50"), "s3cret", True)
    (asked,) = reviewer.asked
    assert (asked.prompt, asked.values) == ("Refund 500.00 on A1?", {"order": "A1", "amount": "500.00", "notify": True})


def test_when_reads_a_decimal_exactly(reviewer):
    assert refund("A1", Decimal("100.00"))[1] == 100
    reviewer.approve()
    refund("A1", Decimal("100.000000000000000001"))


@pytest.mark.parametrize(("reply", "words"), [("reject", "was rejected by reviewer"), ("time_out", "not answered")])
def test_any_other_outcome_raises(reviewer, reply, words):
    getattr(reviewer, reply)()
    with pytest.raises(Rejected, match=words) as caught:
        refund("A1", 500)
    assert not caught.value.answer
    assert Rejected(*caught.value.args).answer == caught.value.answer


def test_it_keeps_the_name_docstring_and_signature():
    assert (refund.__name__, refund.__doc__) == ("refund", "Pays back.")
    assert list(inspect.signature(refund).parameters) == ["order", "amount", "token", "notify"]
    with pytest.raises(TypeError, match=r"refund\(\): missing"):
        refund("A1")


def test_methods_coroutines_and_variadic_arguments(reviewer):
    class Shop:
        @requires_approval("Ship {orders} to {options.city}?", when=lambda self, orders: len(orders) > self.most)
        async def ship(self, *orders, **options):
            return orders, options

        @requires_approval("Close {day}?")
        @classmethod
        def close(cls, day):
            return day

        most = 1

    assert inspect.iscoroutinefunction(Shop.ship)
    assert asyncio.run(Shop().ship("a")) == (("a",), {})
    reviewer.approve()
    reviewer.approve()
    assert asyncio.run(Shop().ship("a", "b", city="Oslo")) == (("a", "b"), {"city": "Oslo"})
    assert Shop.close("Monday") == "Monday"
    assert [each.prompt for each in reviewer.asked] == ['Ship ["a", "b"] to Oslo?', "Close Monday?"]


def editing(annotation):
    def function(value):
        return value

    if annotation:
        function.__annotations__ = {"value": annotation}
    return requires_approval("Go?", editable=["value"])(function)


ID = UUID(int=7)
LINE = Line(Decimal("1.10"), date(2027, 1, 4))


@pytest.mark.parametrize("annotated", [True, False])
@pytest.mark.parametrize(
    ("passed", "edit", "expected"),
    [
        (Decimal("1.10"), "2.50", Decimal("2.50")),
        (Decimal("1.10"), 2.5, Decimal("2.5")),
        (date(2027, 1, 4), "2027-02-01", date(2027, 2, 1)),
        (datetime(2027, 1, 4, tzinfo=UTC), "2027-01-05T00:00:00Z", datetime(2027, 1, 5, tzinfo=UTC)),
        (UUID(int=1), str(ID), ID),
        (Speed.SLOW, "fast", Speed.FAST),
        (LINE, {"price": "9", "due": "2027-01-04"}, Line(Decimal(9), LINE.due)),
        ((1, 2), [1, 2, 3], (1, 2, 3)),
        ({"a": LINE.price, "b": 1}, {"a": "1.10", "b": 2}, {"a": LINE.price, "b": 2}),
    ],
    ids=str,
)
def test_an_edit_comes_back_in_the_values_type(reviewer, annotated, passed, edit, expected):
    function = editing(type(passed) if annotated else None)
    reviewer.approve()
    assert function(passed) is passed
    reviewer.approve({"value": edit})
    assert repr(function(passed)).replace("TzInfo(0)", repr(UTC)) == repr(expected)


def test_editing_a_model_keeps_what_was_not_shown(reviewer):
    account = Account(IBAN="NO1", password="s3cret", limit=5, note="mine")
    shown = {"iban": "NO1", "password": "**********", "limit": "5"}
    reviewer.approve({"value": shown | {"limit": "7"}})
    assert editing(Account)(account) == account.model_copy(update={"limit": 7})
    assert reviewer.asked[0].values == {"value": shown}


@pytest.mark.parametrize(
    ("annotation", "passed", "edit"),
    [
        (int, 5, 5.5),
        (None, 5, "6"),
        (Decimal, Decimal(5), "1,000"),
        (Annotated[Decimal, Field(le=100)], Decimal(5), 101),
        (Annotated[Decimal, Field(decimal_places=2)], Decimal(5), "1.005"),
        (Literal["a", "b"], "a", "c"),
        (list[Line], [LINE], [{"price": "1"}]),
        (date, LINE.due, "tomorrow"),
        (UUID, ID, "seven"),
        ("NoSuchName", 5, "6"),
    ],
    ids=str,
)
def test_an_edit_that_does_not_fit_is_refused_to_the_reviewer(reviewer, annotation, passed, edit):
    reviewer.approve({"value": edit})
    with pytest.raises(InvalidRequest, match="does not fit the gate's form"):
        editing(annotation)(passed)


def test_a_change_made_while_waiting_is_not_approved():
    accounts = ["ada"]
    proposal = Proposal({"accounts": accounts})
    accounts.append("mallory")
    assert proposal.restored({"accounts": ["ada"]}) == {"accounts": ["ada"]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prompt": "Pay {amuont}?"}, "the prompt names 'amuont', which is not one of its arguments; did you mean"),
        ({"prompt": "Pay {amount:.2f}?"}, "a placeholder is only"),
        ({"prompt": "Pay {token}?", "hide": ["token"]}, "which is hidden"),
        ({"prompt": None}, "Give the prompt"),
        ({"editable": ["sum"]}, "editable names 'sum'"),
        ({"editable": ["token"], "hide": ["token"]}, "which is hidden"),
        ({"editable": "amount"}, "takes a list"),
        ({"hide": ["tokn"]}, "hide names 'tokn'"),
        ({"when": "amonut > 5"}, "`when` names 'amonut'"),
        ({"when": "amount >"}, "`when` is refused"),
        ({"when": False}, "must be text or a function"),
        ({"when": lambda total: True}, "`when` names 'total'"),
        ({"when": lambda *args: True}, r"cannot take \*args"),
        ({"aprovers": []}, "did you mean 'approvers'"),
        ({"workflow": "policy"}, "leave out prompt"),
    ],
    ids=lambda each: str(each)[:30],
)
def test_bad_options_are_refused_where_they_are_written(options, message):
    with pytest.raises(InvalidRequest, match=message):
        requires_approval(**{"prompt": "Pay?"} | options)(lambda amount, token: None)


def test_the_decorator_without_brackets_or_above_a_task_is_refused():
    with pytest.raises(InvalidRequest, match="needs a prompt"):
        requires_approval(lambda: None)
    with pytest.raises(InvalidRequest, match=r"below @app\.task"):
        requires_approval("Go?")(Celery(set_as_current=False).task(lambda: None, shared=False))


@pytest.mark.parametrize(
    "value",
    [threading.Lock(), b"x", float("nan"), Decimal("NaN"), {1: 2}, iter([1]), "\0"],
    ids=lambda value: type(value).__name__,
)
def test_a_value_that_cannot_be_sent_is_named_before_asking(reviewer, value):
    with pytest.raises(InvalidRequest, match=r"cannot be sent.*hide=.*order\.lines\.0"):
        refund({"lines": [value]}, 500)
    assert reviewer.asked == []


@pytest.mark.parametrize(
    "options", [{"when": "amount > 100"}, {"when": lambda amount: None}, {"when": "amount > 1", "hide": ["amount"]}]
)
def test_the_function_does_not_run_if_when_fails(options):
    with pytest.raises(EvaluationError, match="`when`") as caught:
        requires_approval("Go?", **options)(lambda amount: pytest.fail("It ran"))("1,000")
    assert "hide" not in options or "1,000" not in str(caught.value)


def test_the_function_does_not_run_without_a_server():
    client = Client(f"http://127.0.0.1:{free_port()}", retries=0)
    with pytest.raises(Unavailable):
        requires_approval("Go?", client=client)(lambda: pytest.fail("It ran"))()


def test_a_task_that_is_called_directly_or_eagerly_waits_as_a_function(reviewer):
    task = Celery(set_as_current=False).task(refund, shared=False)
    reviewer.approve({"amount": "200"})
    reviewer.reject()
    assert task("A1", 500)[1] == 200
    assert isinstance(task.apply(("A1", 500)).result, Rejected)
    with pytest.raises(TypeError, match="amount"):
        task.delay("A1")


def test_the_reviewer_fails_a_test_that_expected_otherwise():
    with pytest.raises(AssertionError, match="No reply is lined up"), Reviewer():
        refund("A1", 500)
    with pytest.raises(AssertionError, match="had no request"), Reviewer() as reviewer:
        reviewer.approve()
        refund("A1", 5)


def test_the_clients_fields_are_the_servers():
    assert {"prompt", "values", *RequestFields.__annotations__} == ApprovalRequest.model_fields.keys()

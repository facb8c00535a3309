"""The limit on how much of the state one command copies into the steps and gates that it starts."""

import pytest

from orchestrator_client import limits, values
from support.flows import flow, gate, put, sequence
from support.tabletop import Tabletop

INPUT = {"order": {"id": 7, "scan": "x" * 10_000}}


@pytest.fixture(autouse=True)
def small_limit(monkeypatch):
    monkeypatch.setattr(limits, "COPIED_BYTES", 50_000)


@pytest.mark.parametrize("reader", [lambda name: put(name, copy="{order}"), lambda name: gate(name, show=["order"])])
def test_a_wide_fork_that_reads_a_large_value_fails_and_stores_no_copies(reader):
    play = Tabletop(flow([reader(f"n{number}") for number in range(100)]), INPUT)
    assert (play.run.status, play.work, play.gates) == ("failed", {}, {})
    assert "start together with 'n4' read more than the limit" in play.run.error
    assert values.size([step.input for step in play.all_steps()]) < 1_000


def test_only_the_part_that_a_step_reads_counts():
    play = Tabletop(flow([put(f"n{number}", copy="{order.id}") for number in range(100)]), INPUT)
    assert len(play.work) == 100


def test_steps_that_start_one_after_another_are_not_added_up():
    play = Tabletop(sequence(*(put(f"n{number}", copy="{order}") for number in range(10))), INPUT)
    assert play.settle().run.status == "success"

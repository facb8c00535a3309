"""Insights through the terminal and the client, and the examples on their page."""

import shlex

from support import flows
from support.docs import example


def test_the_terminal_shows_each_gate_and_each_user(orchestrator, dev, name):
    assert "No gate opened" in orchestrator("insights", "--workflow", name).out
    decided, _ = (dev.run(flows.sequence(flows.gate(approvers=flows.users("local")), name=name)) for _ in range(2))
    orchestrator("reject", decided["id"])
    _, gate, _, _, user = (line.split() for line in orchestrator("insights", "--workflow", name).out.splitlines())
    assert (gate[:7], user[:3]) == ([name, "review", "1", "2", "0", "1", "0"], ["local", "1", "1"])
    assert orchestrator("insights", "--workflow", name, "--until", "1h", "--json").json()["gates"] == []


def test_the_examples_on_the_page(orchestrator, dev, name, monkeypatch, capsys):
    dev.run(flows.sequence(flows.gate(), name=name))
    assert name in orchestrator(*shlex.split(example("insights-command"))[1:]).out
    monkeypatch.setenv("ORCHESTRATOR_URL", dev.url)
    exec(example("insights-from-python"))
    assert f"{name} review 1 None" in capsys.readouterr().out

"""A request was made with no workflow, and the terminal speaks of none."""

import re

import pytest

WORKFLOW_WORDS = re.compile(r"\b(workflow|version|steps?|gate|run|fail\w*)\b|request:", re.IGNORECASE)


@pytest.fixture
def asked(dev, name):
    return dev.call("POST", "/api/requests", {"prompt": f"Refund {name}?", "values": {"payee": "Ada\u200b\U000e0041"}})[
        "id"
    ]


@pytest.mark.parametrize(
    ("command", "said", "shown"),
    [
        (["approve"], "The request was approved.", "The request was approved by local"),
        (
            ["reject", "--reason", "Too much"],
            "The request was rejected.",
            "The request was rejected by local: Too much",
        ),
        (["run", "cancel"], "Withdrew request", "The request was withdrawn"),
    ],
)
def test_a_request_is_shown_and_decided_in_its_own_words(orchestrator, asked, name, command, said, shown):
    waiting, done = orchestrator("run", "show", asked).out, orchestrator(*command, asked).out
    ended, row = orchestrator("run", "show", asked).out, orchestrator("run", "list", "-q", name).out.splitlines()[1]
    assert f"Waiting: Refund {name}?" in waiting and said in done and ended.startswith(shown)
    assert WORKFLOW_WORDS.findall(waiting + done + ended) == []
    assert "(request)" in row and "gate" not in row


def test_hidden_characters_are_shown_as_escapes_that_json_reads_back(orchestrator, asked, name):
    listed = orchestrator("approvals", "-q", name).out
    assert listed.startswith(f"Request: Refund {name}?") and r'payee: "Ada\u200b\udb40\udc41"' in listed
    assert orchestrator("run", "show", asked, "--json").json()["input"] == {"payee": "Ada\u200b\U000e0041"}

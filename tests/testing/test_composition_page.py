"""The tests of `docs/composition.md` pass on its workflows, and the sandbox plays families as the engine does."""

import pytest

from orchestrator.definition import document
from orchestrator.definition.reading.files import read
from orchestrator.errors import Conflict, NotEligible, NotFound
from orchestrator.testing import Sandbox
from support.docs import blocks
from support.families import call, cleaned_by, each, inline
from support.flows import gate, put, sequence, tool, users

PAGE = "docs/composition.md"
EXAMPLES = {}
exec("\n".join(blocks(PAGE, "python")), EXAMPLES)


@pytest.mark.parametrize("name", [name for name in EXAMPLES if name.startswith("test_")])
def test_the_pages_test_passes(name, tmp_path, monkeypatch):
    for text in blocks(PAGE, "yaml"):
        checked = document.check(read(text.encode()).document)
        assert checked.warnings == []
        (tmp_path / f"{checked.workflow.id}.yaml").write_text(text)
    monkeypatch.chdir(tmp_path)
    EXAMPLES[name]()


def test_a_workflow_that_the_test_forgot_is_no_failure_of_the_step():
    with pytest.raises(AssertionError, match="add_workflow"):
        Sandbox(sequence(call("finance"))).start()


def test_the_requester_is_barred_at_any_depth():
    sandbox = Sandbox(sequence(call(inline(call(inline(gate(allow_self_approval=False)))))))
    sandbox.add_user("ann", "operator", "approver")
    sandbox.start(by="ann")
    for _ in range(2):
        sandbox.select(sandbox.children()[0])
    with pytest.raises(NotEligible):
        sandbox.approve("ann")


def test_an_ancestors_visible_to_hides_a_child():
    sandbox = Sandbox(sequence(call(inline(gate(approvers=users("bob")))), visible_to=["hr"]))
    sandbox.add_user("ann", "operator")
    sandbox.start()
    sandbox.select(sandbox.children("call")[0])
    with pytest.raises(NotFound):
        sandbox.cancel(by="ann")


def test_a_failed_item_is_resumed_alone_and_a_cleaned_up_run_is_not():
    sandbox = Sandbox(sequence(each(inline(tool("pay", "pay", {"n": "{item}"})))))
    paid = sandbox.stub("pay", None, ValueError("Down"), None)
    run = sandbox.start({"things": [1, 2, 3]})
    assert run.steps[0].child_run_ids == [child.id for child in sandbox.children()]
    sandbox.select(sandbox.children()[1])
    sandbox.resume()
    assert (sandbox.select(run).outcome, [call["n"] for call in paid]) == ("success", [1, 2, 3, 2])

    sandbox = Sandbox(sequence(call(inline(put("a", b="{missing}"))), **cleaned_by(inline(put("tidy")))))
    sandbox.start()
    sandbox.select(sandbox.children("call")[0])
    with pytest.raises(Conflict, match="clean-up of its ancestor"):
        sandbox.resume()

from support.families import call, cleaned_by, inline
from support.flows import gate, put, sequence
from support.waiting import wait_until


def test_a_parent_leads_to_the_gate_in_its_descendant_and_to_its_clean_up(dev, orchestrator, name):
    document = sequence(call(inline(call(inline(gate())))), id=name, **cleaned_by(inline(put("tidy"))))
    dev.call("POST", "/api/workflows", document)
    paused = orchestrator("run", "start", name, "--wait")
    [parent] = [each["id"] for each in orchestrator("run", "list", "--json").json()]
    [child] = [each["id"] for each in orchestrator("run", "list", "--parent", parent, "--json").json()]
    assert "(1 child run)" in paused.out and child in paused.out
    assert f"{parent}, step 'call'" in orchestrator("run", "show", child).out
    assert "waiting for its child runs" in orchestrator("run", "list").out
    assert len(orchestrator("run", "list", "--children", "--json").json()) == 3

    orchestrator(*paused.printed_command("approve"))
    orchestrator("run", "show", parent, "--exit-status")
    cleaned_up = ["(clean-up)", "success"]
    wait_until(
        lambda: any(line.split()[1:] == cleaned_up for line in orchestrator("run", "show", parent).out.splitlines()),
        "the clean-up to end",
    )

import json
import os
import pty
import subprocess
import tomllib
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from orchestrator.definition.reading import files
from support.docs import ROOT
from support.flows import condition, flow, gate, put, roles, sequence, users
from support.servers.processes import PROGRAM, Process, free_port
from support.waiting import PATIENCE, wait_until

HOSTILE = "[bold]x[/] \x1b]0;title\x07 \x9b2J \u202eevil\r\n  orchestrator approve other"


def write(path, document):
    Path(path).write_text(files.to_yaml(document))
    return path


class TestWorkflows:
    def test_an_export_applies_as_the_same_version(self, orchestrator, name):
        document = sequence(put("no", text=HOSTILE), gate(), id=name)
        assert "saved as version 1" in orchestrator("workflow", "apply", write("a.yaml", document)).out
        Path("b.yaml").write_text(orchestrator("workflow", "export", name).out)
        assert "unchanged at version 1" in orchestrator("workflow", "apply", "b.yaml").out
        assert (
            orchestrator("workflow", "apply", write("a.yaml", document | {"name": "New"}), "--json").json()["version"]
            == 2
        )
        assert orchestrator("workflow", "export", name, "--version", 1, "--json").json() == document
        assert [name, "2", "New"] in [line.split() for line in orchestrator("workflow", "list").out.splitlines()]

    def test_faults_have_their_file_and_line_and_nothing_is_saved(self, orchestrator, name):
        Path("bad.yaml").write_text("name: Bad\nnodes:\n  - id: a\n    type: triger\n")
        good = write("good.yaml", sequence(gate(), id=name))
        faults = orchestrator("workflow", "apply", good, "bad.yaml", "gone.yaml", status=1).err.splitlines()
        assert [fault.split(": ")[0] for fault in faults] == ["bad.yaml:4", "gone.yaml"]
        assert name not in [each["id"] for each in orchestrator("workflow", "list", "--json").json()]

    def test_warnings_of_the_file_and_of_the_server_come_once_each(self, orchestrator, name):
        document = sequence(gate(approvers=roles(name), on_timeout="auto_reject"), id=name)
        of_file, of_server = orchestrator("workflow", "apply", write("a.yaml", document)).err.splitlines()
        assert "a.yaml:" in of_file and "on_timeout" in of_file
        assert "nobody who can sign" in of_server

    def test_explain_reads_its_input_as_start_does(self, orchestrator, name):
        file = write("a.yaml", sequence(gate(approvers=users("{manager}")), id=name))
        assert (
            "from dana" in orchestrator("workflow", "explain", file, "--input", "-", stdin=b'{"manager": "dana"}').out
        )

    def test_the_bridge_template(self, orchestrator):
        template = orchestrator("workflow", "export", "merge-authorisation", "--bridge-template").json()
        assert [each["type"] for node in template["nodes"] for each in node["gates"]] == ["external", "human"]


def test_the_version(orchestrator):
    assert (
        orchestrator("--version").out
        == tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"] + "\n"
    )


class TestRuns:
    def test_a_file_in_place_of_an_id_is_met_with_what_to_do(self, orchestrator):
        assert "workflow apply flows/a.yaml" in orchestrator("run", "start", "flows/a.yaml", status=1).err

    def test_a_refusal_that_quotes_a_runs_text_cannot_command_the_terminal(self, orchestrator, dev, name):
        document = sequence(gate(subject_binding={"type": "commit", "sha": {"from_state": "sha"}}), id=name)
        run_id = dev.run(document, {"sha": "\x9b2J \u202eevil"})["id"]
        assert "\\u009b2J \\u202eevil" in orchestrator("approve", run_id, "--reason", "Read", status=1).err

    def test_an_open_gate_is_shown_with_its_own_comments(self, orchestrator, dev, name):
        run_id = dev.run(sequence(gate("first"), gate("second"), id=name))["id"]
        orchestrator("comment", run_id, "Which order?\nThe late one?")
        assert "  Comment       local: Which order? The late one?\n" in orchestrator("run", "show", run_id).out
        assert "Which order?" not in orchestrator("approve", run_id, "--wait").out

    def test_start_prints_the_id_alone(self, orchestrator, dev):
        arguments = ["run", "start", "gated-fork", "--requested-by", "lead", "--idempotency-key", "release-1"]
        printed = orchestrator(*arguments).out
        assert dev.wait(printed.strip(), "paused")["requested_by"] == "lead"
        assert orchestrator(*arguments).out == printed

    @pytest.mark.parametrize("source", ["@input.json", "-"])
    @pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
    def test_input_from_a_file_as_people_save_it(self, orchestrator, source, encoding):
        data = '{"version": "é"}\r\n'.encode(encoding)
        Path("input.json").write_bytes(data)
        run = orchestrator("run", "start", "gated-fork", "--input", source, "--json", stdin=data).json()
        assert run["input"] == {"version": "é"}

    @pytest.mark.parametrize(
        ("text", "cause"),
        [
            ("{a: 1}", "not valid JSON"),
            ("[]", "JSON object"),
            ('{"a": NaN}', "nan"),
            ('{"a": "\udcff"}', "surrogate"),
            ("@gone", "cannot read"),
        ],
        ids=ascii,
    )
    def test_bad_input_is_one_line(self, orchestrator, text, cause):
        (line,) = orchestrator("run", "start", "gated-fork", "--input", text, status=1).err.splitlines()
        assert line.startswith("--input") and cause in line

    def test_list_filters_and_says_when_there_is_more(self, orchestrator, dev, name):
        first, second = (dev.run(sequence(gate(), id=name))["id"] for _ in range(2))
        assert orchestrator("run", "cancel", first, "--reason", "Twice").out == f"Cancelled run {first}.\n"
        newest = orchestrator("run", "list", "--workflow", name, "--limit", 1)
        assert second in newest.out and "waiting at review" in newest.out and "first 1" in newest.err
        cancelled = orchestrator("run", "list", "--workflow", name, "--status", "cancelled", "--limit", 0, "--json")
        assert [run["id"] for run in cancelled.json()] == [first]
        assert orchestrator("run", "list", "--workflow", "nothing", "--json").json() == []

    def test_a_failed_run_shows_why_and_is_resumed(self, orchestrator, dev, name):
        run_id = dev.run(sequence(gate(), id=name))["id"]
        assert "Rejected at human gate" in orchestrator("reject", run_id, "--reason", "No").out
        shown = orchestrator("run", "show", run_id).out
        assert shown.startswith("Flow: failed") and f"orchestrator run resume {run_id}" in shown
        assert orchestrator("run", "resume", run_id, "--wait").out.startswith("Flow: paused")

    def test_watch_follows_a_run_through_its_gate(self, dev, name, tmp_path):
        run = dev.run(sequence(gate(), put("pay"), id=name))
        with Process([PROGRAM, "run", "watch", run["id"]], tmp_path / "watch.log", dev.env) as watch:
            wait_until(lambda: "run paused" in watch.output(), watch.output)
            assert f"--activation {run['pending_gate']['activation_id']} --stage 0" in watch.output()
            dev.call("POST", f"/api/runs/{run['id']}/approve", {"approved": True})
            assert watch.popen.wait(PATIENCE) == 0
            assert watch.output().endswith("run succeeded\n")

    def test_watch_fails_with_the_run(self, orchestrator, dev, name):
        run = dev.run(sequence(condition("check", "missing"), id=name), until="failed")
        lines = orchestrator("run", "watch", run["id"], "--json", status=1).out.splitlines()
        assert [json.loads(line)["kind"] for line in lines] == ["run_started", "step_failed", "run_failed"]


class TestGates:
    def test_the_printed_command_decides_only_the_stage_that_was_shown(self, orchestrator, dev, name):
        key = dev.add_user(name)
        run = dev.run(sequence(gate(stages=[{"approvers": users(name)}] * 2), id=name))
        printed = orchestrator("approvals", "--mine", key=key).printed_command("approve")
        assert f"needs 1 approval from {name}" in orchestrator(*printed, key=key).out
        assert "nothing changed" in orchestrator(*printed, key=key).out
        (waiting,) = orchestrator("approvals", "--json", key=key).json()
        assert (waiting["run_id"], waiting["gate"]["stage"]) == (run["id"], 1)
        orchestrator(*orchestrator("approvals", key=key).printed_command("reject"), key=key)
        assert orchestrator("approvals", "--mine", key=key).out == "Nothing is waiting for you.\n"

    def test_the_printed_command_carries_any_subject_through_a_shell(self, orchestrator, dev, name):
        pinned = gate(subject_binding={"type": "file", "path": {"from_state": "path"}})
        run = dev.run(sequence(pinned, id=name), {"path": f"it's $(x) `y` é {HOSTILE}"})
        printed = orchestrator("run", "show", run["id"]).printed_command("approve")
        assert orchestrator(*printed, "--json").json()["status"] == "success"

    def test_one_of_two_gates_with_an_outcome_and_input(self, orchestrator, dev, name):
        run_id = dev.run(flow([gate("a"), gate("b", allowed_outcomes=["now", "later"])], id=name))["id"]
        assert "node_id" in orchestrator("approve", run_id, status=1).err
        run = orchestrator("approve", run_id, "--node", "b", "--outcome", "later", "--input", {"n": 1}, "--json").json()
        assert run["state"]["approval_b"] == {"approved": True, "input": {"n": 1}, "outcome": "later"}

    def test_a_delegate_names_whose_seat_they_fill(self, orchestrator, dev, name):
        away, key = f"{name}-away", dev.add_user(name)
        dev.add_user(away)
        dev.call("POST", "/api/delegations", {"user": away, "delegate": name, "ends_at": tomorrow()})
        run_id = dev.run(sequence(gate(approvers=users(name, away, "lead"), mode="all"), id=name))["id"]
        run = orchestrator("approve", run_id, "--on-behalf-of", away, "--json", key=key).json()
        assert run["pending_gate"]["votes"][0]["on_behalf_of"] == away

    def test_audit_names_who_decided_and_why(self, orchestrator, dev, name):
        run = dev.run(sequence(gate(), id=name))
        orchestrator("approve", run["id"], "--reason", "Looks right", key=dev.add_user(name, "approver"))
        (line,) = [
            line for line in orchestrator("audit", "--since", run["created_at"]).out.splitlines() if "voted" in line
        ]
        assert all(part in line for part in (name, "key_", run["id"], "Looks right"))
        assert orchestrator("audit", "--until", "30d", "--json").json() == []
        assert "--since takes a time" in orchestrator("audit", "--since", "yesterdays", status=1).err


def tomorrow():
    return (datetime.now(UTC) + timedelta(days=1)).isoformat()


def on_a_terminal(dev, *arguments):
    ours, theirs = pty.openpty()
    with (
        subprocess.Popen([PROGRAM, *arguments], stdout=theirs, env=os.environ | dev.env),
        os.fdopen(ours, "rb", 0) as screen,
    ):
        os.close(theirs)
        printed = b""
        with suppress(OSError):  # Linux's way to say that the other side has closed.
            while chunk := screen.read(65536):
                printed += chunk
    return printed.decode()


def test_users_text_stays_text(orchestrator, dev, name):
    document = sequence(gate(prompt="{text}", show=["text"]) | {"label": HOSTILE}, id=name, name=HOSTILE)
    run = dev.run(document, {"text": HOSTILE, HOSTILE: 1})
    printed = [
        on_a_terminal(dev, "run", "show", run["id"]),
        orchestrator("approvals", "--limit", 0).out,
        orchestrator("workflow", "list").out,
        orchestrator("audit", "--since", run["created_at"]).out,
        orchestrator("run", "show", run["id"], "--json").out,
    ]
    assert "\x1b[33mpaused" in printed[0]
    assert json.loads(printed[-1])["input"] == run["input"]
    for text in printed:
        assert "[bold]x[/]" in text
        assert not any(each in text for each in ("\x1b]", "\x07", "\x9b", "\u202e", "\n  orchestrator approve other"))


def test_a_server_that_is_down_is_one_line(dev):
    url = f"http://127.0.0.1:{free_port()}"
    done = dev.cli("run", "list", env={"ORCHESTRATOR_URL": url})
    (line,) = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (1, "")
    assert url in line and "orchestrator dev" in line

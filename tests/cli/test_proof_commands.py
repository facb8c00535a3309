"""The commands for receipts and the sealed trail, and the examples of their page, against a real `dev`."""

import json
import os
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from orchestrator import Client
from orchestrator.cli.commands import proof
from support.docs import example, examples
from support.flows import gate, sequence
from support.servers.processes import PROGRAM
from support.surfaces import typescript
from support.waiting import PATIENCE, wait_until

VALUES = {"payment": {"to": "Zoë 😀", "amount": 10.0, "rate": 1e-7, "id": 2**53, "ﬁ": None, "😀": [-(2**60)]}}


@pytest.fixture(scope="module")
def receipt(dev):
    run_id = dev.run(sequence(gate(), name="Signed"), VALUES)["id"]
    assert dev.cli("approve", run_id, "--reason", "within-budget").returncode == 0
    [only] = Client(dev.url).receipts(run_id)
    return only.token


@pytest.fixture
def keys(dev):
    return f"{dev.url}/.well-known/jwks.json"


def output_of(dev, *command, status=0):
    env = os.environ | dev.env | {"PATH": f"{Path(PROGRAM).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(command, cwd=dev.directory, env=env, capture_output=True, text=True, timeout=8 * PATIENCE)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_the_examples_of_the_page(dev):
    script, deploying, ci_job, auditing = examples(
        "deploy-script", "deploy-with-a-receipt", "receipt-in-ci", "verify-the-trail"
    )
    (dev.directory / ".orchestrator").symlink_to(dev.data_dir)
    (dev.directory / "deploy.sh").write_text(script)
    (dev.directory / "release.yaml").write_text(example("release-workflow"))
    printed = output_of(dev, "sh", "-ec", f'{deploying}echo "$receipt" > receipt\n{auditing}')
    assert "Deploying 9f2c1e7" in printed and "Deploying 0000000" not in printed
    assert "another value was signed for 'commit'" in printed and printed.count("The trail verifies") >= 2
    with ThreadPoolExecutor(1) as pool, Client(dev.url) as client:
        job = pool.submit(output_of, dev, "env", "COMMIT=7b1d", "sh", "-c", ci_job)
        [asked] = wait_until(lambda: list(client.approvals(workflow_id="release")))
        client.approve(asked.run_id)
        assert "Deploying 7b1d" in job.result()
    token = (dev.directory / "receipt").read_text()
    assert output_of(dev, sys.executable, "-c", example("verify-in-python"), token) == "review ['local']\n"
    with_the_client = [sys.executable, "-m", "orchestrator_client", "verify", token, "--keys", "keys.json"]
    assert json.loads(output_of(dev, *with_the_client, "--approver", "local", "--json"))["workflow_id"] == "release"
    assert "no vote by 'ann'" in output_of(dev, *with_the_client, "--approver", "ann", status=1)
    assert "not for 'other'" in output_of(dev, *with_the_client, "--gate", "other", status=1)
    assert "given alone" in output_of(dev, *with_the_client[:4], "-h", "--keys", "keys.json", status=1)


def test_verify_says_who_approved_or_why_it_refuses(orchestrator, dev, receipt, keys):
    wanted = ["--keys", keys, "--workflow", "signed", "--approver", "local", "--max-age", "1h"]
    assert orchestrator("verify", receipt, *wanted, "--values", VALUES).out.startswith("local approved 'review' of run")
    assert orchestrator("verify", "-", *wanted, "--json", stdin=receipt.encode()).json()["iss"] == dev.url
    assert "has no subject" in orchestrator("verify", receipt, *wanted, "--subject", {"type": "t"}, status=1).err
    assert "answered with 404" in orchestrator("verify", receipt, "--keys", f"{dev.url}/absent", status=1).err
    assert orchestrator("audit", "keys", "--data-dir", dev.data_dir).json() == dev.http.get(keys).json()


def test_verify_never_exits_with_0_for_a_check_that_it_skipped(orchestrator, receipt, keys):
    assert "given alone" in orchestrator("verify", "--help", "--keys", keys, status=1).err
    assert "--keys" in orchestrator("verify", "--help").out
    twice = ["--values", {"payment": "another"}, "--values={}"]
    assert "only once" in orchestrator("verify", receipt, "--keys", keys, *twice, status=1).err
    assert "only once" in orchestrator("audit", "verify", "--checkpoint", "a", "--checkpoint", "b", status=1).err
    assert "not for 'other'" in orchestrator("verify", receipt, "--keys", keys, "--gate", "other", status=1).err


def test_the_typescript_client_checks_a_real_receipt(receipt, keys):
    script = """
        import { verify } from "./dist/index.js";
        const [token, keys] = process.argv.slice(1);
        const payment = { "😀": [-(2n ** 60n)], "ﬁ": null, id: 2n ** 53n, rate: 1e-7, amount: 10, to: "Zoë 😀" };
        const wanted = { keys, workflow: "signed", approvers: ["local"], maxAgeSeconds: 3600 };
        const check = (values) => verify(token, { ...wanted, values });
        console.log((await check({ payment })).by);
        console.log(await check({ payment: { ...payment, id: payment.id + 1n } }).catch((error) => error.message));
    """
    typescript.built()
    assert typescript.run("node", "--input-type=module", "-e", script, receipt, keys).splitlines() == [
        "people",
        "The receipt is refused: another value was signed for 'payment'",
    ]


def test_beat_seals_the_console_says_when_and_a_change_is_named(
    orchestrator, dev, receipt, keys, tmp_path, monkeypatch
):
    wait_until(lambda: "Not sealed" not in orchestrator("audit", "verify", "--data-dir", dev.data_dir).out, "the seal")
    assert "Last sealed" in dev.http.get("/dashboard/admin/audit").text

    (tmp_path / "copy").mkdir()
    original, copy = (sqlite3.connect(each / "orchestrator.db") for each in (dev.data_dir, tmp_path / "copy"))
    with closing(original), closing(copy), copy:
        original.backup(copy)
        assert "Give --keys" in orchestrator("audit", "verify", "--data-dir", "copy", status=1).err
        monkeypatch.setattr(proof, "_PROGRESS_EVERY_SECONDS", 0)
        assert (
            "Checked 0 entries, seal 0 of" in orchestrator("audit", "verify", "--data-dir", "copy", "--keys", keys).err
        )
        copy.execute("UPDATE receipts SET body = replace(body, 'within-budget', 'beyond-budget')")
    orchestrator("audit", "export", "trail", "--data-dir", "copy")
    for source in (["--data-dir", "copy"], ["trail"]):
        assert "Decision 4 of run" in orchestrator("audit", "verify", *source, "--keys", keys, status=1).err


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        (["verify"], "--data-dir"),
        (["verify", "--data-dir", "absent"], "has no data"),
        (["verify", "trail"], "give --keys"),
        (["--since", "2h", "verify"], "takes none of the options"),
    ],
)
def test_a_mistake_in_an_audit_command_is_named(orchestrator, arguments, why):
    assert why in orchestrator("audit", *arguments, status=1).err

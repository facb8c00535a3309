from pathlib import Path

import pytest

from support.engines import empty_database
from support.servers.processes import free_port


@pytest.fixture(params=["over the API", "on the database"])
def people(request, orchestrator, dev):
    where = ["--data-dir", dev.data_dir] if request.param == "on the database" else []
    return lambda *arguments, **options: orchestrator(*arguments, *where, **options)


def test_a_user_is_added_changed_and_disabled(people, dev, name):
    def listed():
        return next(each for each in people("user", "list", "--json").json() if each["name"] == name)

    details = ["--email", f"{name}@example.com", "--alias", f"{name}@slack", "--kind", "agent"]
    added = people("user", "add", name, "--role", "viewer", "--role", "finance, legal", *details)
    assert added.out == f"Added {name} (agent; viewer, finance, legal)\n"
    people("user", "change", name, "--role", "operator", "--email", "")
    changed = {"roles": ["operator"], "kind": "agent", "email": None, "aliases": [f"{name}@slack"]}
    assert listed() == {"name": name, "disabled": False, **changed}
    people("user", "disable", name)
    assert [name, "agent", "disabled"] in [line.split()[:3] for line in people("user", "list").out.splitlines()]
    assert people("user", "enable", name, "--json").json() == {"name": name, "disabled": False, **changed}


def test_a_key_is_created_listed_and_revoked(people, orchestrator, name):
    people("user", "add", name, "--role", "admin")
    token = people("key", "create", name, "--capability", "view").out.removesuffix("\n")
    orchestrator("workflow", "list", key=token)
    assert "narrowed" in orchestrator("user", "list", key=token, status=1).err
    (key,) = people("key", "list", name, "--json").json()
    assert key["id"] in people("key", "list", name).out
    people("key", "revoke", key["id"])
    assert "revoked" in orchestrator("workflow", "list", key=token, status=1).err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["user", "add", "LOCAL"], "already"),
        (["user", "add", "system:me"], "reserved"),
        (["user", "add", "bad\udcff"], "surrogate"),
        (["user", "change", "lead"], "--role"),
        (["user", "disable", "nobody"], "no user 'nobody'"),
        (["key", "create", "lead", "--capability", "manage"], "wider"),
        (["key", "create", "lead", "--capability", "veiw"], "approve_gates"),
        (["key", "revoke", "nothing"], "no key"),
    ],
    ids=ascii,
)
def test_refusals(people, arguments, cause):
    done = people(*arguments, status=1)
    assert cause in done.err and done.out == ""


def test_a_fleets_first_key_needs_no_server_and_no_broker(orchestrator, monkeypatch, tmp_path):
    monkeypatch.setenv("ORCHESTRATOR_URL", f"http://127.0.0.1:{free_port()}")
    assert "ORCHESTRATOR_DATABASE_URL" in orchestrator("user", "add", "root", status=1).err
    with empty_database("postgresql", tmp_path) as url:
        monkeypatch.setenv("ORCHESTRATOR_DATABASE_URL", url)
        assert "db upgrade" in orchestrator("user", "add", "root", status=1).err
        orchestrator("db", "upgrade")
        orchestrator("user", "add", "root", "--role", "admin")
        assert orchestrator("key", "create", "root").out.startswith("orc_")


def test_only_adding_a_user_makes_a_data_directory(orchestrator):
    assert "--data-dir" in orchestrator("key", "create", "root", "--data-dir", "new", status=1).err
    assert not Path("new").exists()
    orchestrator("user", "add", "root", "--data-dir", "new")
    assert orchestrator("key", "create", "root", "--data-dir", "new").out.startswith("orc_")

import pytest

from orchestrator.engine.identity import access, api_keys, users
from orchestrator.engine.queries.runs import run_queries
from orchestrator.errors import Conflict, Forbidden, InvalidRequest, NotFound, Unauthenticated
from orchestrator.store import tables
from support.flows import gate, roles, sequence


def names(bench):
    return [user.name for user in users.listed(bench.engine, bench.admin).items]


@pytest.mark.parametrize(
    ("name", "fields"),
    [("ÉVA", {}), ("bob", {"email": "EVA@example.com"}), ("bob", {"aliases": ("éva",)}), ("STRASSE", {})],
)
def test_names_emails_and_aliases_are_unique_in_any_case(bench, name, fields):
    bench.user("Éva", email="eva@example.com", aliases=("straße",))
    with pytest.raises(Conflict):
        bench.user(name, **fields)
    assert names(bench) == ["admin", "Éva"]


@pytest.mark.parametrize("name", ["", " ann", "System:me", "a/b", "a\0", "a\n", "x" * 201])
def test_a_name_that_cannot_work_is_refused(bench, name):
    with pytest.raises(InvalidRequest):
        bench.user(name)


def test_users_are_in_the_same_order_on_both_databases(bench):
    for name in ("b", "Z", "é", "_x", "🙂"):
        bench.user(name)
    assert names(bench) == ["Z", "_x", "admin", "b", "é", "🙂"]


def test_a_refused_change_changes_nothing_and_a_dropped_alias_is_free(bench):
    bench.user("ann", aliases=("U1",))
    with pytest.raises(Conflict):
        users.change(bench.engine, bench.admin, "ann", {"aliases": ["ADMIN"], "roles": ["admin"]})
    assert access.acting_as(bench.engine, "u1").user.roles == ()
    users.change(bench.engine, bench.admin, "ann", {"aliases": []})
    bench.user("bob", aliases=("U1",))
    assert access.acting_as(bench.engine, "u1").user.name == "bob"


def test_a_key_works_until_its_user_is_disabled_or_it_is_revoked(bench):
    bench.user("ann", "viewer")
    key = api_keys.create(bench.engine, bench.admin, "ANN")
    users.change(bench.engine, bench.admin, "ann", {"disabled": True})
    with pytest.raises(Unauthenticated):
        access.authenticate(bench.engine, key.token)
    users.change(bench.engine, bench.admin, "ann", {"disabled": False})
    assert access.authenticate(bench.engine, key.token).credential == key.id
    api_keys.revoke(bench.engine, bench.admin, key.id)
    with pytest.raises(Unauthenticated):
        access.authenticate(bench.engine, key.token)
    with pytest.raises(NotFound):
        api_keys.revoke(bench.engine, bench.admin, key.id)
    kinds = [entry.kind for entry in run_queries.audit(bench.engine, bench.admin).items]
    assert kinds[2:] == ["key_created", "user_changed", "user_changed", "key_revoked"]


def test_no_table_holds_a_token(bench):
    token = api_keys.create(bench.engine, bench.admin, "admin").token
    with bench.engine.database.connect() as connection:
        stored = str(
            [tuple(row) for table in tables.metadata.sorted_tables for row in connection.execute(table.select())]
        )
    assert access.token_hash(token) in stored
    assert token not in stored


def test_a_key_can_be_narrower_than_its_user_but_not_wider(bench):
    bench.user("ann", "finance")
    with pytest.raises(InvalidRequest, match="wider"):
        api_keys.create(bench.engine, bench.admin, "ann", ["manage"])
    reader = access.authenticate(bench.engine, api_keys.create(bench.engine, bench.admin, "ann", ["view"]).token)
    run_id = bench.start(sequence(gate(approvers=roles("finance"))))
    assert run_queries.run(bench.engine, reader, run_id).status == "paused"
    with pytest.raises(Forbidden, match="narrowed"):
        bench.decide(run_id, by=reader)


def test_only_those_who_manage_may_make_keys(bench):
    with pytest.raises(Forbidden):
        api_keys.create(bench.engine, bench.user("ann", "operator"), "admin")

"""Keys expire and record their use, none creates a stronger one, and one admin always remains."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from threading import Barrier

import pytest

from orchestrator.engine.identity import access, api_keys, users
from orchestrator.engine.identity.access import Caller
from orchestrator.errors import Conflict, Forbidden, InvalidRequest, Unauthenticated


def caller_with_key(bench, capabilities=None, expires_at=None):
    return access.authenticate(
        bench.engine, api_keys.create(bench.engine, bench.admin, "admin", capabilities, expires_at).token
    )


def test_a_key_stops_at_its_expiry(bench, rest):
    client, soon = rest(), datetime.fromtimestamp(bench.now + 60, UTC)
    key = client.post("/api/users/admin/keys", json={"expires_at": soon.isoformat()}).json()
    assert datetime.fromisoformat(key["expires_at"]) == soon
    bench.now += 59
    access.authenticate(bench.engine, key["token"])
    bench.now += 1
    with pytest.raises(Unauthenticated, match="expired at 2027-01-15 08:01"):
        access.authenticate(bench.engine, key["token"])
    with pytest.raises(InvalidRequest, match="future"):
        api_keys.create(bench.engine, bench.admin, "admin", None, bench.now)


def test_a_keys_use_is_written_once_a_minute(bench):
    token, began = api_keys.create(bench.engine, bench.admin, "admin").token, bench.now
    assert api_keys.listed(bench.engine, bench.admin, "admin").items[0].last_used_at is None
    for after, recorded in [(0, 0), (59, 0), (60, 60)]:
        bench.now = began + after
        access.authenticate(bench.engine, token)
        assert api_keys.listed(bench.engine, bench.admin, "admin").items[0].last_used_at.timestamp() == began + recorded


def test_a_narrowed_key_creates_no_wider_one_for_anybody(bench):
    bench.user("twin", "admin")
    narrowed = caller_with_key(bench, ["manage", "view"])
    for name in ("admin", "twin"):
        for wider in (None, ["view", "approve_gates"]):
            with pytest.raises(Forbidden, match="stronger"):
                api_keys.create(bench.engine, narrowed, name, wider)
        assert api_keys.create(bench.engine, narrowed, name, ["view"]).capabilities == ["view"]


def test_a_key_creates_none_that_outlasts_it(bench):
    brief = caller_with_key(bench, expires_at=bench.now + 60)
    assert api_keys.create(bench.engine, brief, "admin").expires_at.timestamp() == bench.now + 60
    with pytest.raises(Forbidden, match="lasts longer"):
        api_keys.create(bench.engine, brief, "admin", None, bench.now + 61)


@pytest.mark.parametrize("change", [{"disabled": True}, {"roles": ["viewer"]}])
def test_the_last_enabled_admin_stays(bench, change):
    bench.user("twin", "admin", disabled=True)
    with pytest.raises(Conflict, match="only enabled admin"):
        users.change(bench.engine, Caller.system("cli"), "admin", change)
    users.change(bench.engine, bench.admin, "twin", {"disabled": False})
    users.change(bench.engine, bench.admin, "admin", change)


def test_two_admins_who_disable_each_other_at_once_leave_one(bench):
    bench.user("twin", "admin")
    together = Barrier(2)

    def disable(name):
        together.wait()
        try:
            return users.change(bench.engine, bench.admin, name, {"disabled": True}).name
        except Conflict:
            return None

    with ThreadPoolExecutor(2) as pool:
        for _ in range(10):
            [disabled] = filter(None, pool.map(disable, ["admin", "twin"]))
            users.change(bench.engine, bench.admin, disabled, {"disabled": False})

from concurrent.futures import ThreadPoolExecutor

import pytest

from support.flows import condition, edge, flow, gate, put, sequence


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def pages(dev, route, **params):
    while True:
        page = dev.http.get(route, params=params).json()
        yield page["items"]
        if page["next_cursor"] is None:
            return
        params["cursor"] = page["next_cursor"]


def test_only_changed_content_makes_a_version(dev, name, refused):
    first, second = sequence(put("a", n=1), id=name), sequence(put("a", n=2), id=name)
    answers = [dev.http.post("/api/workflows", json=document) for document in (first, first, second)]
    assert [(each.status_code, each.json()["version"]) for each in answers] == [(201, 1), (200, 1), (201, 2)]
    assert dev.call("GET", f"/api/workflows/{name}")["definition"] == second
    assert dev.call("GET", f"/api/workflows/{name}?version=1")["definition"] == first
    assert "newest is 2" in refused(dev.http.get(f"/api/workflows/{name}?version={10**30}"), 404, "not_found")


def test_a_faulty_workflow_is_refused_with_every_fault(dev, name, refused):
    response = dev.http.post("/api/workflows", json=flow([put("a")], [edge("a", "b"), edge("c", "a")], id=name))
    refused(response, 422, "invalid_workflow")
    assert [each["path"] for each in response.json()["error"]["details"]] == ["edges[0].target", "edges[1].source"]
    refused(dev.http.get(f"/api/workflows/{name}"), 404, "not_found")


def test_unknown_routes_and_methods_get_our_error(dev, refused):
    assert "/openapi.json" in refused(dev.http.get("/api/nothing"), 404, "not_found")
    refused(dev.http.put("/api/runs"), 405, "invalid_request")


@pytest.mark.parametrize("action", ["", "/events", "/events/stream"])
def test_an_unknown_run_is_not_found(dev, refused, action):
    refused(dev.http.get(f"/api/runs/nothing{action}"), 404, "not_found")


@pytest.mark.parametrize(
    ("body", "named"),
    [({}, "approved"), ({"approved": "yes"}, "approved"), ({"approved": True, "resaon": "x"}, "resaon"), ([], "body")],
)
def test_a_malformed_decision_names_its_field_and_changes_nothing(dev, save, refused, body, named):
    run = dev.run(save(sequence(gate())))
    assert named in refused(dev.http.post(f"/api/runs/{run['id']}/approve", json=body), 422, "invalid_request")
    assert dev.call("GET", f"/api/runs/{run['id']}") == run


def test_a_body_from_curl_is_json_whatever_it_is_called(dev, save):
    route, headers = (
        f"/api/workflows/{save(sequence(gate()))}/runs",
        {"Content-Type": "application/x-www-form-urlencoded"},
    )
    assert dev.http.post(route, content='\ufeff{"input": {"a": "é"}}', headers=headers).json()["input"] == {"a": "é"}
    assert dev.http.post(route).status_code == 201


def test_commands_are_refused_by_the_runs_status(dev, save, refused):
    route = f"/api/runs/{dev.run(save(flow([gate('a'), gate('b')])))['id']}"
    refused(dev.http.post(f"{route}/approve", json={"approved": True}), 409, "ambiguous_gate")
    refused(dev.http.post(f"{route}/resume"), 409, "conflict")
    assert dev.call("POST", f"{route}/cancel")["status"] == "cancelled"
    refused(dev.http.post(f"{route}/cancel"), 409, "conflict")
    refused(dev.http.post(f"{route}/approve", json={"approved": True}), 400, "not_paused")


class TestPaging:
    def test_runs_that_start_meanwhile_shift_no_page(self, dev, save):
        workflow_id = save(sequence(gate()))
        started = [dev.run(workflow_id)["id"] for _ in range(4)]
        seen = []
        for page in pages(dev, "/api/runs", workflow_id=workflow_id, status="paused", limit=2):
            seen.append([run["id"] for run in page])
            dev.run(workflow_id)
        assert seen == [[started[3], started[2]], [started[1], started[0]]]

    @pytest.mark.parametrize("route", ["workflows", "runs", "approvals", "users", "audit"])
    def test_small_pages_add_up_to_a_large_one(self, dev, save, route):
        dev.run(save(flow([gate("a"), gate("b"), gate("c")])))
        whole = [item for page in pages(dev, f"/api/{route}", limit=1000) for item in page]
        pieces = [item for page in pages(dev, f"/api/{route}", limit=len(whole) // 4 + 1) for item in page]
        assert pieces == whole != []

    @pytest.mark.parametrize("query", ["limit=0", "limit=1001", "limit=x", "cursor=x", "cursor=W10", "status=done"])
    def test_a_bad_query_is_refused_by_name(self, dev, refused, query):
        assert query.partition("=")[0] in refused(dev.http.get(f"/api/runs?{query}"), 422, "invalid_request")

    def test_the_audit_trail_is_cut_at_times_that_it_printed(self, dev, save):
        run = dev.run(save(sequence(condition("broken", "missing"))), until="failed")
        dev.call("POST", f"/api/runs/{run['id']}/resume")
        span = {"since": run["created_at"], "until": dev.wait(run["id"], "failed")["finished_at"]}
        found = dev.http.get("/api/audit", params=span).json()["items"]
        assert [each["kind"] for each in found] == ["run_started", "step_failed", "run_failed"]


class TestIdempotency:
    def test_racing_starts_with_one_key_start_one_run(self, dev, save, refused):
        route, headers = f"/api/workflows/{save(sequence(gate()))}/runs", {"Idempotency-Key": "order-1"}
        with ThreadPoolExecutor(6) as pool:
            answers = list(
                pool.map(lambda _: dev.http.post(route, json={"input": {"n": 1}}, headers=headers), range(6))
            )
        assert sorted(each.status_code for each in answers) == [200] * 5 + [201]
        assert len({each.json()["id"] for each in answers}) == 1
        refused(dev.http.post(route, json={"input": {"n": 2}}, headers=headers), 409, "conflict")

    def test_a_repeated_decision_does_not_pass_the_next_gate(self, dev, save, refused):
        route = f"/api/runs/{dev.run(save(sequence(gate('first'), gate('second'))))['id']}/approve"
        headers = {"Idempotency-Key": "click-1"}
        answers = [dev.http.post(route, json={"approved": True}, headers=headers).json() for _ in range(2)]
        assert [(a["idempotent"], a["pending_gate"]["node_id"]) for a in answers] == [
            (False, "second"),
            (True, "second"),
        ]
        refused(dev.http.post(route, json={"approved": False}, headers=headers), 409, "conflict")

    def test_an_empty_key_is_refused_since_it_would_protect_nothing(self, dev, save, refused):
        workflow_id = save(sequence(gate()))
        for route, body in [
            (f"workflows/{workflow_id}/runs", {}),
            (f"runs/{dev.run(workflow_id)['id']}/approve", {"approved": True}),
        ]:
            refused(dev.http.post(f"/api/{route}", json=body, headers={"Idempotency-Key": ""}), 422, "invalid_request")


class TestCallers:
    @pytest.mark.parametrize(
        "headers",
        [
            {"Host": "example.test"},
            {"Host": "localhost.example.test"},
            {"Host": "[broken"},
            {"Origin": "http://example.test"},
            {"Origin": "http://127.0.0.1:1"},
            {"Origin": "null"},
            {"X-Forwarded-For": "127.0.0.1"},
            {"Forwarded": "for=127.0.0.1"},
        ],
        ids=str,
    )
    def test_the_local_user_is_for_this_machine_alone(self, dev, name, refused, headers):
        refused(dev.http.get("/api/runs", headers=headers), 403, "forbidden")
        assert dev.http.get("/api/runs?limit=1", headers=headers | bearer(dev.add_user(name, "viewer"))).is_success

    def test_the_servers_own_pages_are_local(self, dev):
        own = f"localhost:{dev.port}"
        assert dev.http.get("/api/workflows", headers={"Host": own, "Origin": f"http://{own}"}).is_success

    @pytest.mark.parametrize("authorization", ["Bearer wrong", "Bearer", "Basic eDp5", "", b"Bearer \xff\xed\xa0\x80"])
    def test_a_bad_key_never_falls_back_to_the_local_user(self, dev, refused, authorization):
        response = dev.http.post("/api/users", content="not even JSON", headers={"Authorization": authorization})
        refused(response, 401, "unauthenticated")
        assert response.headers["WWW-Authenticate"] == "Bearer"

    def test_a_key_can_be_narrowed_and_revoked(self, dev, name, refused):
        dev.add_user(name, "admin")
        key = dev.call("POST", f"/api/users/{name}/keys", {"capabilities": ["view"]})
        assert key["token"] not in dev.http.get(f"/api/users/{name}/keys").text
        refused(dev.http.get("/api/users", headers=bearer(key["token"])), 403, "forbidden")
        assert dev.http.delete(f"/api/keys/{key['id']}").status_code == 204
        refused(dev.http.get("/api/workflows", headers=bearer(key["token"])), 401, "unauthenticated")

    def test_a_change_leaves_the_other_fields_alone(self, dev, name, refused):
        token = dev.add_user(name, "viewer", email=f"{name}@example.com")
        changed = dev.call("PATCH", f"/api/users/{name}", {"disabled": True})
        assert (changed["roles"], changed["email"]) == (["viewer"], f"{name}@example.com")
        refused(dev.http.get("/api/workflows", headers=bearer(token)), 401, "unauthenticated")

"""A misspelt filter must never give everything."""

import re


def test_every_list_refuses_a_parameter_that_it_does_not_know(rest, refused):
    paths = rest().get("/openapi.json").json()["paths"]
    lists = [path for path, methods in paths.items() if "Page_" in str(methods.get("get", {}).get("responses"))]
    assert {"/api/runs", "/api/decisions", "/api/approvals", "/api/audit"} <= set(lists)
    for path in lists:
        response = rest().get(re.sub(r"\{\w+\}", "x", path), params={"nonsense": "ann"})
        assert "no parameter 'nonsense'" in refused(response, 422, "invalid_request")


def test_the_nearest_is_named_and_a_leading_underscore_is_ignored(rest, refused):
    assert "did you mean 'workflow_id'?" in refused(rest().get("/api/runs?workflow=payout"), 422, "invalid_request")
    assert "actor" in refused(rest().get("/api/decisions?person=ann"), 422, "invalid_request")
    assert rest().get("/api/runs?_=123&status=paused").status_code == 200

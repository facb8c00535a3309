from fastapi.testclient import TestClient

from orchestrator.api.app import create_app
from orchestrator.engine.identity import api_keys
from support.flows import gate, sequence
from support.outside.services import Reply


def test_an_admin_lists_and_retries_failed_alerts(office):
    app = create_app(office.engine, dev=False)
    office.person("ann", "operator")
    admin, ann = (
        TestClient(app, headers={"Authorization": f"Bearer {api_keys.create(office.engine, office.admin, name).token}"})
        for name in ("admin", "ann")
    )
    office.slack.replies = [Reply(400, "invalid_payload")]
    run = office.start(sequence(gate()))
    office.deliver()
    [failed] = admin.get("/api/failed-alerts").json()["items"]
    assert (failed["run_id"], failed["error"]) == (run, "Slack answered 400: invalid_payload")
    retry = f"/api/failed-alerts/{failed['id']}/retry"
    assert [ann.get("/api/failed-alerts").status_code, ann.post(retry).status_code] == [403, 403]
    assert [admin.post(retry).status_code, admin.post(retry).status_code] == [204, 404]
    assert office.deliver() == 1

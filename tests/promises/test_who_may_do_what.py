"""Every route, page, action, tool, method and command, against every role. One that has no row here fails a test."""

import io
import json
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import get_args

import pytest
import typer.main
from fastapi.routing import iter_route_contexts
from promises.test_every_surface import Surface
from starlette.testclient import TestClient
from typer.testing import CliRunner

from orchestrator import console
from orchestrator.api.control.gate_command import GateCommand
from orchestrator.api.control.methods import METHODS
from orchestrator.api.mcp.mcp_tools import TOOLS
from orchestrator.cli.main import app as program
from orchestrator.core.users import ROLES
from orchestrator.direct import Direct
from orchestrator.engine import notices, wiring
from orchestrator.engine.commands import dead_letters, signals
from orchestrator.engine.files import uploads
from orchestrator.engine.identity import access, api_keys, delegations, users
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries.gates import approvals, reviews
from orchestrator.errors import AwaitsApproval, InvalidRequest, OrchestratorError
from orchestrator.store import tables
from orchestrator_client import transport
from support import flows
from support.engines import Bench, migrated_database
from support.surfaces.pages import SIGNING_KEY, Page, Site

# Besides the seven roles: `nobody` has no credential, `outsider` and `asked` have only a role that was made up, and the
# last two are an admin's keys, narrowed to `view` and to `run`. The human gate asks `asked`, `approver` and `admin`.
CALLERS = [
    "nobody",
    "outsider",
    "asked",
    "viewer",
    "approver",
    "operator",
    "auditor",
    "bridge",
    "adapter",
    "admin",
    "key:view",
    "key:run",
]
CELLS = {"unauthenticated": "401", "forbidden": "403", "not_found": "404", "not_eligible": "who"}

TABLE = """
                                                  nob out ask vie app ope aud bri ada adm k:v k:r
GET /                                             yes yes yes yes yes yes yes yes yes yes yes yes
GET /healthz                                      yes yes yes yes yes yes yes yes yes yes yes yes
GET /.well-known/jwks.json                        yes yes yes yes yes yes yes yes yes yes yes yes
GET /readyz                                       yes yes yes yes yes yes yes yes yes yes yes yes
GET /openapi.json                                 yes yes yes yes yes yes yes yes yes yes yes yes
GET /metrics                                      401 403 403 yes yes yes yes yes yes yes yes 403

GET /api/workflows                                401 403 403 yes yes yes yes yes yes yes yes 403
GET /api/workflows/{workflow_id}                  401 403 403 yes yes yes yes yes yes yes yes 403
POST /api/workflows                               401 403 403 403 403 403 403 403 403 yes 403 403
POST /api/workflows/plan                          401 403 403 403 403 403 403 403 403 yes 403 403
POST /api/workflows/{workflow_id}/runs            401 403 403 403 403 yes 403 403 403 yes 403 yes
GET /api/runs                                     401 yes yes yes yes yes yes yes yes yes yes 403
GET /api/runs/{run_id}                            401 404 yes yes yes yes yes yes yes yes yes 403
GET /api/runs/{run_id}/events                     401 404 yes yes yes yes yes yes yes yes yes 403
GET /api/runs/{run_id}/events/{seq}               401 404 yes yes yes yes yes yes yes yes yes 403
GET /api/runs/{run_id}/receipts                   401 404 yes yes yes yes yes yes yes yes yes 403
GET /api/runs/{run_id}/steps                      401 404 yes yes yes yes yes yes yes yes yes 403
GET /api/runs/{run_id}/events/stream              401 404 yes yes yes yes yes yes yes yes yes 403
POST /api/files                                   401 403 yes 403 yes yes 403 403 403 yes 403 yes
GET /api/runs/{run_id}/files/{file_id}            401 404 yes yes yes yes yes yes yes yes yes 403
POST /api/runs/{run_id}/cancel                    401 404 403 403 403 yes 403 403 403 yes 403 yes
POST /api/runs/{run_id}/resume                    401 404 403 403 403 yes 403 403 403 yes 403 yes
POST /api/runs/{run_id}/repair                    401 404 403 403 403 403 403 403 403 yes 403 403
POST /api/runs/{run_id}/erase                     401 404 403 403 403 403 403 403 403 yes 403 403
POST /api/requests                                401 403 403 403 403 yes 403 403 403 yes 403 yes
GET /api/runs/{run_id}/answer                     401 404 yes yes yes yes yes yes yes yes yes 403
POST /api/answers                                 401 yes yes yes yes yes yes yes yes yes yes yes
POST /api/tasks/claim                             401 403 403 403 403 yes 403 403 403 yes 403 yes
POST /api/tasks/lease                             401 403 403 403 403 yes 403 403 403 yes 403 yes
POST /api/tasks/report                            401 403 403 403 403 yes 403 403 403 yes 403 yes
POST /api/tasks/revoke                            401 403 403 403 403 yes 403 403 403 yes 403 yes
GET /api/approvals                                401 yes yes yes yes yes yes yes yes yes yes 403
POST /api/runs/{run_id}/approve                   401 404 yes 403 yes 403 403 403 403 yes 403 403
POST /api/approvals/decide                        401 404 yes 403 yes 403 403 403 403 yes 403 403
POST /api/runs/{run_id}/comments                  401 404 yes 403 yes yes 403 403 403 yes 403 yes
POST /api/runs/{run_id}/reassign                  401 404 403 403 403 403 403 403 403 yes 403 403
POST /api/results                                 401 403 403 403 403 403 403 403 yes 403 403 403
POST /api/signals                                 401 403 403 403 403 403 403 403 yes 403 403 403
GET /api/signals                                  401 403 403 403 403 403 403 403 403 yes 403 403
DELETE /api/signals/{signal_id}                   401 403 403 403 403 403 403 403 403 yes 403 403
GET /api/schedules                                401 403 403 yes yes yes yes yes yes yes yes 403
POST /api/workflows/{workflow_id}/schedules/{name}/pause 401 403 403 403 403 403 403 403 403 yes 403 403
POST /api/workflows/{workflow_id}/schedules/{name}/unpause 401 403 403 403 403 403 403 403 403 yes 403 403
GET /api/audit                                    401 403 403 403 403 403 yes 403 403 yes 403 403
GET /api/insights                                 401 403 403 403 403 403 yes 403 403 yes 403 403
GET /api/decisions                                401 403 403 403 403 403 yes 403 403 yes 403 403
GET /api/decisions as_csv                         401 403 403 403 403 403 yes 403 403 yes 403 403
GET /api/users                                    401 403 403 403 403 403 403 403 403 yes 403 403
POST /api/users                                   401 403 403 403 403 403 403 403 403 yes 403 403
PATCH /api/users/{name}                           401 403 403 403 403 403 403 403 403 yes 403 403
GET /api/users/{name}/keys                        401 403 403 403 403 403 403 403 403 yes 403 403
POST /api/users/{name}/keys                       401 403 403 403 403 403 403 403 403 yes 403 403
DELETE /api/keys/{key_id}                         401 403 403 403 403 403 403 403 403 yes 403 403
GET /api/delegations                              401 yes yes yes yes yes yes yes yes yes yes 403
GET /api/delegations of_another                   401 403 403 403 403 403 403 403 403 yes 403 403
POST /api/delegations                             401 yes yes 403 yes yes yes yes yes yes 403 403
POST /api/delegations for_another                 401 403 403 403 403 403 403 403 403 yes 403 403
DELETE /api/delegations/{delegation_id}           401 404 404 403 404 404 404 404 404 yes 403 403
GET /api/changes/{run_id}                         401 404 404 404 404 404 404 404 404 yes yes 403
POST /api/changes/{run_id}/key                    401 403 403 403 403 403 403 403 403 yes 403 403
GET /api/failed-alerts                            401 403 403 403 403 403 403 403 403 yes 403 403
POST /api/failed-alerts/{alert_id}/retry          401 403 403 403 403 403 403 403 403 yes 403 403
GET /api/dead-letters                             401 403 403 403 403 403 403 403 403 yes 403 403
DELETE /api/dead-letters                          401 403 403 403 403 403 403 403 403 yes 403 403

                                                  nob out ask vie app ope aud bri ada adm k:v k:r
POST /api/mcp list_workflows                      401 403 403 yes yes yes yes yes yes yes yes 403
POST /api/mcp list_pending_approvals              401 yes yes yes yes yes yes yes yes yes yes 403
POST /api/mcp get_run                             401 404 yes yes yes yes yes yes yes yes yes 403
POST /api/mcp run_workflow                        401 403 403 403 403 yes 403 403 403 yes 403 yes
POST /api/mcp request_approval                    401 403 403 403 403 yes 403 403 403 yes 403 yes
POST /api/mcp get_answer                          401 404 yes yes yes yes yes yes yes yes yes 403
POST /api/mcp send_signal                         401 403 403 403 403 403 403 403 yes 403 403 403
POST /api/mcp list_schedules                      401 403 403 yes yes yes yes yes yes yes yes 403
POST /api/mcp list_runs                           401 yes yes yes yes yes yes yes yes yes yes 403
POST /api/mcp cancel_run                          401 404 403 403 403 yes 403 403 403 yes 403 yes
POST /api/mcp approve_gate                        401 404 yes 403 yes 403 403 403 403 yes 403 403

POST /api/rpc gates.list                          401 yes yes yes yes yes yes yes yes yes yes 403
POST /api/rpc workflow.status                     401 404 yes yes yes yes yes yes yes yes yes 403
POST /api/rpc workflow.inspect                    401 404 yes yes yes yes yes yes yes yes yes 403
POST /api/rpc workflow.wait                       401 404 yes yes yes yes yes yes yes yes yes 403
POST /api/rpc workflow.events                     401 404 yes yes yes yes yes yes yes yes yes 403
POST /api/rpc workflow.cancel                     401 404 403 403 403 yes 403 403 403 yes 403 yes
POST /api/rpc workflow.command satisfy            401 404 yes 403 yes 403 403 who 403 yes 403 403
POST /api/rpc workflow.command reject             401 404 yes 403 yes 403 403 who 403 yes 403 403
POST /api/rpc workflow.command satisfy relayed    401 404 403 403 403 403 403 yes 403 403 403 403
POST /api/rpc workflow.command waive              401 404 403 403 403 403 403 403 403 yes 403 403
POST /api/rpc workflow.command waive relayed      401 404 403 403 403 403 403 403 403 403 403 403
POST /api/rpc workflow.command external_result    401 404 403 403 403 403 403 403 yes 403 403 403

                                                  nob out ask vie app ope aud bri ada adm k:v k:r
GET /dashboard                                    401 yes yes yes yes yes yes yes yes yes yes 403
GET /dashboard/endings                            401 yes yes yes yes yes yes yes yes yes yes yes
GET /dashboard/batch                              401 yes yes yes yes yes yes yes yes yes yes 403
POST /dashboard/batch approve                     401 no  yes no  yes no  no  no  no  yes no  no
GET /dashboard/runs                               401 yes yes yes yes yes yes yes yes yes yes 403
GET /dashboard/runs/{run_id}                      401 404 yes yes yes yes yes yes yes yes yes 403
GET /dashboard/runs/{run_id}/run.json             401 404 yes yes yes yes yes yes yes yes yes 403
GET /dashboard/runs/{run_id}/steps/{step_id}.json 401 404 yes yes yes yes yes yes yes yes yes 403
GET /dashboard/runs/{run_id}/events/{seq}.json    401 404 yes yes yes yes yes yes yes yes yes 403
POST /dashboard/runs/{run_id} cancel              401 404 403 403 403 yes 403 403 403 yes 403 yes
POST /dashboard/runs/{run_id} resume              401 404 403 403 403 yes 403 403 403 yes 403 yes
POST /dashboard/runs/{run_id} repair              401 404 403 403 403 403 403 403 403 yes 403 403
POST /dashboard/runs/{run_id} erase               401 404 403 403 403 403 403 403 403 yes 403 403
POST /dashboard/runs/{run_id}/gate approve        401 404 yes 403 yes 403 403 403 403 yes 403 403
POST /dashboard/runs/{run_id}/gate reject         401 404 yes 403 yes 403 403 403 403 yes 403 403
POST /dashboard/runs/{run_id}/gate comment        401 404 yes 403 yes yes 403 403 403 yes 403 403
POST /dashboard/runs/{run_id}/gate cancel         401 404 403 403 403 yes 403 403 403 yes 403 403
POST /dashboard/runs/{run_id}/gate waive          401 404 403 403 403 403 403 403 403 yes 403 403
POST /dashboard/runs/{run_id}/gate reassign       401 404 403 403 403 403 403 403 403 yes 403 403
GET /dashboard/files/{file_id}                    401 404 yes yes yes yes yes yes yes yes yes 403
GET /dashboard/workflows                          401 403 403 yes yes yes yes yes yes yes yes 403
GET /dashboard/workflows/{workflow_id}            401 403 403 yes yes yes yes yes yes yes yes 403
GET /dashboard/workflows/{workflow_id}/compare    401 403 403 yes yes yes yes yes yes yes yes 403
GET /dashboard/workflows/{workflow_id}/document.json 401 403 403 yes yes yes yes yes yes yes yes 403
POST /dashboard/workflows/{workflow_id}           401 403 403 403 403 yes 403 403 403 yes 403 403
GET /dashboard/schedules                          401 403 403 yes yes yes yes yes yes yes yes 403
POST /dashboard/schedules                         401 403 403 403 403 403 403 403 403 yes 403 403
GET /dashboard/delegations                        401 yes yes yes yes yes yes yes yes yes yes 403
POST /dashboard/delegations                       401 yes yes 403 yes yes yes yes yes yes 403 403
POST /dashboard/delegations end                   401 404 404 403 404 404 404 404 404 yes 403 403
GET /dashboard/changes/{run_id}                   401 404 404 404 404 404 404 404 404 yes yes 403
POST /dashboard/changes/{run_id}                  401 404 404 404 404 404 404 404 404 yes 403 403
GET /dashboard/admin                              401 yes yes yes yes yes yes yes yes yes yes yes
GET /dashboard/admin/audit                        401 403 403 403 403 403 yes 403 403 yes 403 403
GET /dashboard/admin/decisions.csv                401 403 403 403 403 403 yes 403 403 yes 403 403
GET /dashboard/admin/users                        401 403 403 403 403 403 403 403 403 yes 403 403
POST /dashboard/admin/users                       401 403 403 403 403 403 403 403 403 yes 403 403
GET /dashboard/admin/users/{name}                 401 403 403 403 403 403 403 403 403 yes 403 403
POST /dashboard/admin/users/{name} save           401 403 403 403 403 403 403 403 403 yes 403 403
POST /dashboard/admin/users/{name} disable        401 403 403 403 403 403 403 403 403 yes 403 403
POST /dashboard/admin/users/{name} enable         401 403 403 403 403 403 403 403 403 yes 403 403
POST /dashboard/admin/users/{name} create_key     401 403 403 403 403 403 403 403 403 yes 403 403
POST /dashboard/admin/users/{name} revoke_key     401 403 403 403 403 403 403 403 403 yes 403 403
POST /dashboard/admin/users/{name} reassign       401 403 403 403 403 403 403 403 403 yes 403 403
GET /dashboard/admin/stalled                      401 403 403 403 403 403 403 403 403 yes 403 403
GET /dashboard/insights                           401 403 403 403 403 403 yes 403 403 yes 403 403
GET /dashboard/admin/dead-letters                 401 403 403 403 403 403 403 403 403 yes 403 403
POST /dashboard/admin/dead-letters                401 403 403 403 403 403 403 403 403 yes 403 403
GET /dashboard/admin/alerts                       401 403 403 403 403 403 403 403 403 yes 403 403
POST /dashboard/admin/alerts                      401 403 403 403 403 403 403 403 403 yes 403 403
GET /dashboard/admin/queues                       401 403 403 403 403 403 403 403 403 yes 403 403

GET /dashboard/static                             yes yes yes yes yes yes yes yes yes yes yes yes
GET /dashboard/{path}                             404 404 404 404 404 404 404 404 404 404 404 404
GET /dashboard/sign-in                            yes yes yes yes yes yes yes yes yes yes yes yes
POST /dashboard/sign-in                           401 yes yes yes yes yes yes yes yes yes yes yes
POST /dashboard/sign-out                          yes yes yes yes yes yes yes yes yes yes yes yes
GET /dashboard/oidc/start                         yes yes yes yes yes yes yes yes yes yes yes yes

# No role stands in for `dev`, a provider's answer, a signed link or Slack's signature.
POST /dashboard/act-as                            403 403 403 403 403 403 403 403 403 403 403 403
GET /dashboard/oidc/callback                      401 401 401 401 401 401 401 401 401 401 401 401
GET /dashboard/decide/{rest}                      401 401 401 401 401 401 401 401 401 401 401 401
POST /dashboard/decide/{rest}                     401 401 401 401 401 401 401 401 401 401 401 401
GET /dashboard/decide/{token}/files/{file_id}     401 401 401 401 401 401 401 401 401 401 401 401
POST /slack/interactions                          401 401 401 401 401 401 401 401 401 401 401 401
"""
_LINES = (line.rsplit(maxsplit=len(CALLERS)) for line in TABLE.splitlines() if line[:1].isalpha())
ROWS = {row: cells for row, *cells in _LINES}
VOTING_ROWS = {row for surface in Surface.all for row in surface.rows}

# A command may do what the rows that it calls allow.
COMMANDS = {
    "workflow apply {file}": ["POST /api/workflows"],
    "workflow plan {file}": ["POST /api/workflows/plan"],
    "change show {change}": ["GET /api/changes/{run_id}"],
    "change key {change}": ["POST /api/changes/{run_id}/key"],
    "workflow list": ["GET /api/workflows"],
    "workflow export {workflow_id}": ["GET /api/workflows/{workflow_id}"],
    "run start {workflow_id}": ["POST /api/workflows/{workflow_id}/runs"],
    "schedule list": ["GET /api/schedules"],
    "schedule pause {workflow_id} {name}": ["POST /api/workflows/{workflow_id}/schedules/{name}/pause"],
    "schedule unpause {workflow_id} {name}": ["POST /api/workflows/{workflow_id}/schedules/{name}/unpause"],
    "signal send paid 1": ["POST /api/signals"],
    "signal list": ["GET /api/signals"],
    "signal discard {signal_id}": ["DELETE /api/signals/{signal_id}"],
    "run list": ["GET /api/runs"],
    "run show {run_id}": ["GET /api/runs", "GET /api/runs/{run_id}", "GET /api/runs/{run_id}/events"],
    "run steps {run_id}": ["GET /api/runs/{run_id}/steps"],
    "run receipts {run_id}": ["GET /api/runs/{run_id}/receipts"],
    "run watch {failed}": [f"GET /api/runs/{{run_id}}{part}" for part in ("", "/events", "/events/stream")],
    "run cancel {run_id}": ["POST /api/runs/{run_id}/cancel"],
    "run resume {failed}": ["POST /api/runs/{run_id}/resume"],
    'run repair {failed} --reason=r --state={{"note":1}}': ["POST /api/runs/{run_id}/repair"],
    "run erase {failed} --yes": ["POST /api/runs/{run_id}/erase"],
    "ask Go? --approver=user:{{missing}}": ["POST /api/requests", "GET /api/runs/{run_id}/answer"],
    "approvals": ["GET /api/approvals"],
    "approve {run_id}": ["POST /api/runs/{run_id}/approve"],
    "reject {run_id}": ["POST /api/runs/{run_id}/approve"],
    "decide {listing} --approve": ["POST /api/approvals/decide"],
    "comment {run_id} Why?": ["POST /api/runs/{run_id}/comments"],
    "reassign {run_id} --from=asked --to=cy --reason=r": ["POST /api/runs/{run_id}/reassign"],
    "gate {run_id} satisfy --actor=admin --reason=r": [
        "POST /api/rpc workflow.inspect",
        "POST /api/rpc workflow.command satisfy",
    ],
    "audit": ["GET /api/audit"],
    "insights": ["GET /api/insights"],
    "decisions": ["GET /api/decisions"],
    "delegation add cy --until=9000d": ["POST /api/delegations"],
    "delegation list": ["GET /api/delegations"],
    "delegation end {delegation_id}": ["DELETE /api/delegations/{delegation_id}"],
    # Given the database, these eight ask nobody.
    "user add dee": ["POST /api/users"],
    "user list": ["GET /api/users"],
    "user change {name} --role=viewer": ["PATCH /api/users/{name}"],
    "user disable {name}": ["PATCH /api/users/{name}"],
    "user enable {name}": ["PATCH /api/users/{name}"],
    "key create {name}": ["POST /api/users/{name}/keys"],
    "key list {name}": ["GET /api/users/{name}/keys"],
    "key revoke {key_id}": ["DELETE /api/keys/{key_id}"],
    "bridge --url=http://127.0.0.1 --webhook-url=http://127.0.0.1 --decision-dir={answers} --workflow-id={failed}": [
        "POST /api/rpc workflow.status",
        "POST /api/rpc gates.list",
    ],
}
# These call no server: they read files, or are for whoever has the database and the broker.
LOCAL_COMMANDS = [
    *("workflow check", "workflow explain", "workflow graph", "workflow times", "workflow schema"),
    *("verify", "audit verify", "audit checkpoint", "audit export", "audit keys"),
    *("dev", "serve", "worker", "beat", "triggers", "flower", "doctor", "db upgrade"),
]
# Each method of `Direct` allows what that row does. Its arguments are named as in `World.ids`.
DIRECT = {
    "save_workflow": ("POST /api/workflows", ["document"]),
    "start": ("POST /api/workflows/{workflow_id}/runs", ["workflow_id"]),
    "request_approval": ("POST /api/requests", ["name"]),
    "answer": ("GET /api/runs/{run_id}/answer", ["run_id"]),
    "approve": ("POST /api/runs/{run_id}/approve", ["run_id"]),
    "reject": ("POST /api/runs/{run_id}/approve", ["run_id"]),
    "cancel": ("POST /api/runs/{run_id}/cancel", ["run_id"]),
    "resume": ("POST /api/runs/{run_id}/resume", ["failed"]),
    "get": ("GET /api/runs/{run_id}", ["run_id"]),
    "runs": ("GET /api/runs", []),
    "steps": ("GET /api/runs/{run_id}/steps", ["run_id"]),
    "signal": ("POST /api/signals", ["name", "seq"]),
    "schedules": ("GET /api/schedules", []),
    "pause_schedule": ("POST /api/workflows/{workflow_id}/schedules/{name}/pause", ["workflow_id", "name"]),
    "unpause_schedule": ("POST /api/workflows/{workflow_id}/schedules/{name}/unpause", ["workflow_id", "name"]),
    "upload": ("POST /api/files", ["file"]),
    "download": ("GET /api/runs/{run_id}/files/{file_id}", ["run_id", "attachment"]),
}

CONFIDENTIAL = "a-confidential-value"
SUBJECT = {"type": "commit", "sha": "abc"}
LATER = "2028-01-01T00:00"
REVIEW = flows.gate(
    prompt="Pay {what}?", approvers=flows.users("asked", "ann") + flows.roles("approver", "admin"), allow_waive=True
)
CI = flows.external(subject_type="commit", subject_binding={"type": "commit", "sha": {"from_state": "sha"}})
OTHER = flows.flow([flows.put("a")], name="Other")
REASON = {"reason": "Because"}
REPORT = {"subject": SUBJECT, "result": "passed", "source": "ci", "poll_id": "1"}
TASK = {"name": "pay", "task_id": "t", "holder": "h", "message": "", "request": {"prompt": "Go?", "values": {}}}
REASSIGN = {"leaver": "asked", "heir": "cy", "why": "Away"}

# What a row sends, where it needs anything. It is a query for GET and DELETE, and else a body or a form.
SENT = {
    "POST /api/workflows": OTHER,
    "POST /api/workflows/plan": OTHER,
    "POST /api/runs/{run_id}/repair": {"state": {"note": True}, **REASON},
    "POST /api/runs/{run_id}/approve": {"approved": True},
    "GET /dashboard/endings": {"of": "{step_id}:0:1"},
    "GET /dashboard/batch": {"pick": "{step_id}:0"},
    "POST /dashboard/batch approve": {"request-1": "{step_id}:0:{shown}:review:"},
    "POST /api/runs/{run_id}/comments": {"text": "Why?", "node_id": "review"},
    "POST /api/runs/{run_id}/reassign": {"from": "asked", "to": "cy", **REASON},
    "POST /api/requests": {"prompt": "Go?"},
    "POST /api/answers": {"run_ids": ["nothing"]},
    "POST /api/tasks/claim": TASK,
    "POST /api/tasks/lease": {"names": ["pay"]},
    "POST /api/tasks/report": {"run_id": "{run_id}", "holder": "h", "state": "done"},
    "POST /api/tasks/revoke": {"task_ids": ["t"]},
    "POST /api/mcp request_approval": {"prompt": "Go?"},
    "POST /api/mcp get_answer": {"run_id": "{run_id}"},
    "POST /api/results": {"gate_id": "ci", **REPORT},
    "POST /api/signals": {"name": "paid", "key": "1"},
    "POST /api/mcp send_signal": {"name": "paid", "key": "1"},
    "POST /dashboard/schedules": {"workflow_id": "{workflow_id}", "name": "{name}", "paused": "yes"},
    "GET /api/decisions as_csv": {"format": "csv"},
    "POST /api/users": {"name": "dee"},
    "PATCH /api/users/{name}": {"roles": ["admin"]},
    "GET /api/delegations of_another": {"user": "ann"},
    "POST /api/delegations": {"delegate": "cy", "ends_at": LATER},
    "POST /api/delegations for_another": {"user": "ann", "delegate": "cy", "ends_at": LATER},
    "DELETE /api/dead-letters": {"until": LATER},
    "POST /api/mcp get_run": {"run_id": "{run_id}"},
    "POST /api/mcp run_workflow": {"workflow_id": "{workflow_id}"},
    "POST /api/mcp cancel_run": {"run_id": "{run_id}"},
    "POST /api/mcp approve_gate": {"run_id": "{run_id}", "approved": True},
    "POST /api/rpc gates.list": {"workflow_id": ""},
    "POST /api/rpc workflow.wait": {"timeout_ms": 1},
    "POST /api/rpc workflow.cancel": {"actor": "{caller}", **REASON},
    "POST /dashboard/runs/{run_id} repair": {"state": '{{"note": true}}'},
    "POST /dashboard/runs/{run_id}/gate comment": {"comment": "Why?"},
    "POST /dashboard/runs/{run_id}/gate reassign": REASSIGN,
    "POST /dashboard/workflows/{workflow_id}": {"version": "1"},
    "POST /dashboard/delegations": {"delegate": "cy", "ends_at": LATER},
    "POST /dashboard/delegations end": {"end": "{delegation_id}"},
    "POST /dashboard/admin/users": {"name": "dee", "kind": "human"},
    "POST /dashboard/admin/users/{name} save": {"kind": "agent", "seen": "{seen}"},
    "POST /dashboard/admin/users/{name} reassign": {"heir": "cy", "why": "Left"},
    "POST /dashboard/admin/users/{name} revoke_key": {"key_id": "{key_id}"},
    "POST /dashboard/admin/dead-letters": {"until": LATER},
    "POST /dashboard/admin/alerts": {"alert_id": "{alert_id}"},
    "POST /dashboard/sign-in": {"key": "{token}"},
    "POST /dashboard/act-as": {"user": "admin"},
}


class World:
    """One of everything, put back as it was after each request that changes it."""

    def __init__(self, database, directory):
        bench = self.bench = Bench(database, signing_key=SIGNING_KEY, public_url="http://localhost")
        self.site = Site(bench)
        for name in [*ROLES.keys() - {"admin"}, "outsider", "asked", "ann", "bob", "cy"]:
            bench.user(name, name if name in ROLES else "staff")
        self.visitors = {caller: self._arrive(caller) for caller in CALLERS}
        self.ids = self._fill() | {"file": directory / "other.json", "answers": directory / "answers"}
        self.ids["file"].write_text(json.dumps(OTHER))
        self.ids["listing"] = directory / "listing.json"
        listed = approvals.listed(bench.engine, bench.admin, approvals.OpenGate.view).items
        self.ids["listing"].write_text(json.dumps([each.model_dump(mode="json") for each in listed]))
        self._live, self._kept = sqlite3.connect(database.url.database), sqlite3.connect(":memory:")
        self._live.backup(self._kept)
        self._version, self._votes = self._data_version(), self._count_votes()

    def _arrive(self, caller):
        user, _, capability = caller.replace("key:", "admin:").partition(":")
        visitor = self.site.visitor(None if user == "nobody" else user, [capability] if capability else None)
        visitor.name, visitor.token = user, "" if user == "nobody" else visitor.key.token
        visitor.csrf = visitor.open("/dashboard/sign-in").form("Sign in with the key").fields["csrf"]
        visitor.cookie = "; ".join(f"{name}={value}" for name, value in visitor.client.cookies.items())
        return visitor

    def _fill(self):
        bench, engine, admin = self.bench, self.bench.engine, self.bench.admin
        file = uploads.begin(engine, admin, "a.txt").read_from(io.BytesIO(CONFIDENTIAL.encode()))
        state = {"what": CONFIDENTIAL, "sha": "abc", "attachment": file}
        failed = bench.start(flows.sequence(REVIEW, flows.condition("broken", "ok"), name="Broken"), state)
        bench.decide(failed)
        defaults, schedules = {"what": CONFIDENTIAL, "sha": "abc"}, [{"name": "bob", "every_seconds": "1d"}]
        run_id = bench.start(flows.flow([REVIEW, CI], defaults=defaults, schedules=schedules), {"attachment": file})
        dead_letters.add(engine, CONFIDENTIAL, InvalidRequest("Not JSON"), None, None)
        given_up = notices.row("alert", None, notices.REPLY, {"queue": "q", "body": {}}, bench.now)
        with engine.database.transaction() as connection:
            connection.execute(tables.outbox.insert(), given_up | {"due_at": None, "error": "Refused"})
        self.gates = {gate.node_id: gate.activation_id for gate in bench.run(run_id).pending_gates}
        self.shown = reviews.at_node(engine, admin, run_id, "review").fingerprint
        return {
            "run_id": run_id,
            "failed": failed,
            "change": self._approved_key(),
            "step_id": self.gates["review"],
            "shown": self.shown,
            "seq": 1,
            "file_id": file["$file"],
            "attachment": file,
            "document": OTHER,
            "workflow_id": "flow",
            "name": "bob",
            "seen": users.fingerprint(users.change(engine, admin, "bob", {})),
            "key_id": api_keys.create(engine, admin, "bob", None).id,
            "delegation_id": delegations.add(engine, admin, "bob", user="ann", ends_at=bench.now + 60).id,
            "alert_id": "alert",
            "signal_id": signals.send(engine, Caller.system("test"), "paid", "0", CONFIDENTIAL).id,
            "path": "nowhere",
            "rest": "unsigned/review",
        }

    def _approved_key(self):
        bench = self.bench
        bench.engine.settings.change_approvers = ["user:bob"]
        with pytest.raises(AwaitsApproval) as held:
            api_keys.create(bench.engine, bench.admin, "cy")
        bench.engine.settings.change_approvers = []
        bench.decide(held.value.run_id, by=access.acting_as(bench.engine, "bob"))
        return held.value.run_id

    def _data_version(self):
        return self._live.execute("PRAGMA data_version").fetchall()

    def _count_votes(self):
        votes = f"SELECT count(*) FROM {tables.decision_log} WHERE body ->> 'operation' IN ('approve', 'reject')"
        return self._live.execute(votes).fetchall()

    def has_new_vote(self):
        return self._data_version() != self._version and self._count_votes() > self._votes

    def put_back(self):
        """Returns whether anything had been written."""
        changed = self._data_version() != self._version
        if changed:
            self._kept.backup(self._live)
            self._version = self._data_version()
        return changed

    def close(self):
        self._live.close()
        self._kept.close()

    def ask(self, caller, row):
        visitor = self.visitors[caller]
        method, path, *action = row.split()
        ids = self.ids | {"caller": visitor.name, "token": visitor.token}
        if row.endswith(("stream", "resume", "repair", "erase")):
            ids["run_id"] = ids["failed"]
        if "/changes/" in row:
            ids["run_id"] = ids["change"]
        if row.endswith("{name} reassign"):
            ids["name"] = "asked"
        sent = {key: each.format(**ids) if isinstance(each, str) else each for key, each in SENT.get(row, {}).items()}
        if method in ("GET", "DELETE"):
            options = {"params": sent}
        elif path.startswith("/dashboard"):
            options = {"data": self._form(visitor, *action) | sent}
        elif path == "/api/approvals/decide":
            decision = {"run_id": ids["run_id"], "activation_id": ids["step_id"], "stage": 0, "approved": True}
            options = {"json": {"decisions": [decision]}}
        elif path == "/api/files":
            options = {"params": {"name": "a.txt"}, "content": b"Text"}
        elif path == "/api/mcp":
            options = {"json": rpc("tools/call", {"name": action[0], "arguments": sent})}
        elif path == "/api/rpc":
            command = {"command": self._gate_command(visitor, *action[1:])} if action[1:] else {}
            options = {"json": rpc(action[0], {"workflow_id": ids["run_id"]} | command | sent)}
        else:
            options = {"json": sent}
        if path.startswith("/dashboard"):
            options["headers"] = {"Cookie": visitor.cookie}
        elif visitor.token:
            options["headers"] = {"Authorization": f"Bearer {visitor.token}"}
        address = path.format(**ids) + ("/css/base.css" if path.endswith("static") else "")
        return visitor.client.request(method, address, follow_redirects=False, **options)

    def _form(self, visitor, button=""):
        gate = {"node_id": "review", "activation_id": self.gates["review"], "stage": "0", "shown": self.shown}
        gate[f"hand-{self.gates['review']}"] = "true"
        return {"csrf": visitor.csrf, "command": button, "verdict": button, **gate, **REASON}

    def _gate_command(self, visitor, operation, relayed=None):
        machine = REPORT | {"observed_at": LATER, "response_hash": "h"}
        person = {"actor": "ann" if relayed else visitor.name, **REASON}
        node, said = ("ci", machine) if operation == "external_result" else ("review", person)
        target = {"node_id": node, "gate_id": node, "activation_id": self.gates[node]}
        return {"operation": operation, "evidence_ids": ["e"], **target, **said}


def rpc(method, params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def refusal(response):
    """Its code, in whichever way the surface gives it."""
    if response.headers.get("location", "").startswith("/dashboard/sign-in?"):
        return "unauthenticated"
    if "left undecided</h1>" in response.text:
        return "no"
    if not response.headers.get("content-type", "").startswith("application/json"):
        return (Page(response).code or str(response.status_code)) if response.is_error else None
    match response.json() if response.content else None:
        case {"error": {"data": {"code": code}}} | {"error": {"code": code}}:
            return str(code)
        case {"results": [{"error": {"code": code}}]}:
            return str(code)
        case {"result": {"isError": True, "content": [{"text": text}]}}:
            return text.partition(":")[0]
    return None


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    directory = tmp_path_factory.mktemp("world")
    with pytest.MonkeyPatch.context() as patch, migrated_database("sqlite", directory) as database:
        # These add routes. Nothing is ever sent to either service.
        patch.setenv("ORCHESTRATOR_OIDC_ISSUER", "http://127.0.0.1:1")
        for name in ("OIDC_CLIENT_ID", "SLACK_SIGNING_SECRET", "SLACK_BOT_TOKEN"):
            patch.setenv(f"ORCHESTRATOR_{name}", "xoxb-unused")
        with closing(World(database, directory)) as world:
            yield world


@pytest.mark.parametrize("row", ROWS)
def test_each_caller_gets_what_the_table_says(world, row):
    found, voted = [], False
    for caller in CALLERS:
        response = world.ask(caller, row)
        voted |= world.has_new_vote()
        code, changed = refusal(response), world.put_back()
        found.append(CELLS.get(code, code or "yes"))
        assert not (code and changed), f"{caller} was refused, and changed something"
        if caller in ("nobody", "outsider") or (code and caller == "key:run"):
            assert CONFIDENTIAL not in response.text, caller
    assert " ".join(found) == " ".join(ROWS[row])
    assert voted == (row in VOTING_ROWS), "A way to vote needs a surface in test_every_surface.py"


@pytest.mark.parametrize("method", DIRECT)
def test_each_caller_of_direct_gets_what_its_row_says(world, method, monkeypatch):
    monkeypatch.setattr(wiring, "build", lambda _: world.bench.engine)
    (row, arguments), found, voted = DIRECT[method], [], False
    for caller in CALLERS:
        try:
            answer = getattr(Direct(world.visitors[caller].token), method)(*map(world.ids.get, arguments))
            if isinstance(answer, Iterator):
                next(answer, None)
            found.append("yes")
        except OrchestratorError as error:
            found.append(CELLS[error.code])
        voted |= world.has_new_vote()
        world.put_back()
    assert " ".join(found) == " ".join(ROWS[row])
    assert voted == (f"Direct {method}" in VOTING_ROWS), "A way to vote needs a surface in test_every_surface.py"


def actions(route, word=2):
    return {row.split()[word] for row in ROWS if row.startswith(f"{route} ")}


def test_the_table_has_every_role_route_tool_and_method(world):
    assert ROLES.keys() <= set(CALLERS)
    served = iter_route_contexts(world.site.app.routes)
    routes = {(method, each.path.replace(":path", "")) for each in served for method in each.methods or ["GET"]}
    assert {tuple(row.split()[:2]) for row in ROWS} == {(method.replace("HEAD", "GET"), to) for method, to in routes}
    assert {name for name in vars(Direct) if not name.startswith("_")} == {*DIRECT, "close"}
    assert {*ROWS, *(f"Direct {method}" for method in DIRECT)} >= VOTING_ROWS
    assert actions("POST /api/mcp") == TOOLS.keys()
    assert actions("POST /api/rpc") == METHODS.keys()
    operations = get_args(GateCommand.model_fields["operation"].annotation)
    assert actions("POST /api/rpc workflow.command", 3) == set(operations)


def test_the_table_has_every_button_of_the_console():
    html = "".join(path.read_text() for path in Path(console.__file__).parent.glob("templates/**/*.html"))
    verdicts, commands = (set(re.findall(rf'name="{name}" value="(\w+)', html)) for name in ("verdict", "command"))
    commands |= set(re.findall(r'call drawer\("(\w+)', html))
    assert actions("POST /dashboard/runs/{run_id}/gate") == verdicts
    assert actions("POST /dashboard/runs/{run_id}") | actions("POST /dashboard/admin/users/{name}") == commands


def leaves(command, path=()):
    children = getattr(command, "commands", {})
    own = [" ".join(path)] if getattr(command, "invoke_without_command", True) else []
    return own + [leaf for name, child in children.items() for leaf in leaves(child, (*path, name))]


def test_every_command_is_listed():
    names = leaves(typer.main.get_command(program))
    listed = [*COMMANDS, *LOCAL_COMMANDS]
    assert [name for name in names if not any(f"{each} ".startswith(f"{name} ") for each in listed)] == []
    assert len(listed) == len(names)


@pytest.mark.parametrize("line", COMMANDS, ids=lambda line: line[:24])
def test_a_command_calls_only_its_rows(world, line, monkeypatch):
    called = set()

    def note(request):
        row = f"{request.method} {request.url.path}".replace(world.ids["failed"], world.ids["run_id"])
        row = row.replace(world.ids["change"], world.ids["run_id"])
        for name in ("run_id", "workflow_id", "name", "key_id", "delegation_id", "signal_id"):
            row = re.sub(rf"/{world.ids[name]}\b", f"/{{{name}}}", row)
        row = re.sub(r"/\w+/answer$", "/{run_id}/answer", row)
        if row == "POST /api/rpc":
            call = json.loads(request.content)
            row = f"{row} {call['method']} {call['params'].get('command', {}).get('operation', '')}".strip()
        called.add(row)

    def in_process(headers, **_):
        client = TestClient(world.site.app, headers=headers)
        client.event_hooks = {"request": [note]}
        return client

    monkeypatch.setattr(transport.httpx2, "Client", in_process)
    monkeypatch.setattr("orchestrator.cli.processes.logs.configure", lambda: None)
    monkeypatch.setenv(
        "ORCHESTRATOR_API_KEY", world.visitors["adapter" if line.startswith("signal send") else "admin"].token
    )
    result = CliRunner().invoke(program, [word.format(**world.ids) for word in line.split()], catch_exceptions=False)
    world.put_back()
    assert called == set(COMMANDS[line]), result.output
    assert called <= ROWS.keys()

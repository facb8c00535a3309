"""Sessions, cookies, CSRF, redirects, headers and escaping."""

import pytest

from orchestrator.console import app
from orchestrator.console.html import rendering
from orchestrator.engine.commands import dead_letters, decisions
from orchestrator.engine.identity import api_keys, users
from orchestrator.errors import NotFound
from support import flows
from support.engines import Bench
from support.surfaces.pages import SIGNING_KEY, Page, Site

pytestmark = pytest.mark.parametrize("shared_database", ["sqlite"], indirect=True)

ONE_GATE = flows.sequence(flows.gate())


def test_a_stranger_signs_in_and_comes_back_to_the_page_they_wanted(site, bench):
    run = bench.start(ONE_GATE)
    visitor = site.visitor()
    page = visitor.open(f"/dashboard/runs/{run}?node=review")
    assert page.response.url.path == "/dashboard/sign-in"
    assert "Proceed?" not in page.text

    refused = visitor.press(page, "Sign in with the key", {"API key": "orc_wrong"})
    assert (refused.status, refused.code) == (401, "unauthenticated")
    assert "orc_wrong" not in refused.html

    token = api_keys.create(bench.engine, bench.admin, "admin").token
    page = visitor.press(refused, "Sign in with the key", {"API key": f" {token} "})
    assert str(page.response.url) == f"{site.url}/dashboard/runs/{run}?node=review"
    assert token not in str(dict(visitor.client.cookies))


@pytest.mark.parametrize("path", ["/", "/dashboard/"])
def test_the_front_door_leads_to_the_inbox(admin, path):
    assert admin.open(path).response.url.path == "/dashboard"


def test_signing_in_never_leads_off_the_console(site):
    visitor = site.visitor("admin")
    elsewhere = [
        "https://example.com",
        "//example.com",
        "/\\example.com",
        "/dashboard/../api",
        "/dashboard@example.com",
    ]
    for target in [*elsewhere, "/dashboard//example.com", "/dashboard\r\nX: y", "javascript:alert(1)"]:
        typed = {"API key": visitor.key.token, "next": target}
        page = visitor.press(visitor.open("/dashboard/sign-in"), "Sign in with the key", typed, follow_redirects=False)
        assert page.response.headers["location"] == "/dashboard", target


def test_the_company_button_is_offered_only_with_a_provider(site):
    assert "company account" not in site.visitor().open().text
    site.app.state.oidc = object()
    link = site.visitor().open("/dashboard/runs").link("Sign in with your company account")
    assert link == "/dashboard/oidc/start?next=%2Fdashboard%2Fruns"


@pytest.mark.parametrize("url", ["http://127.0.0.1", "https://approvals.test"])
def test_cookies_are_hidden_from_scripts_and_other_sites(database, url):
    site = Site(Bench(database, signing_key=SIGNING_KEY, public_url=url), url=url)
    cookie = site.visitor().open("/dashboard/sign-in").response.headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie
    assert ("Secure" in cookie) == cookie.startswith("__Host-") == url.startswith("https")


def test_a_cookie_signed_with_another_key_is_nobody(admin, bench):
    bench.engine.settings = type(bench.engine.settings)(signing_key="another key, of the same good length")
    assert admin.open().response.url.path == "/dashboard/sign-in"


@pytest.mark.parametrize("ending", ["disabled", "revoked", "signed out"])
def test_a_session_ends_at_once(site, bench, ending):
    bench.user("ann", "approver")
    run, ann = bench.start(ONE_GATE), site.visitor("ann")
    inbox = ann.open()
    if ending == "disabled":
        users.change(bench.engine, bench.admin, "ann", {"disabled": True})
    elif ending == "revoked":
        api_keys.revoke(bench.engine, bench.admin, ann.key.id)
    else:
        ann.press(inbox, "Sign out")
    refused = ann.press(inbox, "Approve", {"Reason": "Long thought"})
    assert (refused.status, bench.run(run).status) == (401, "paused")
    assert "Long thought" in refused.text
    assert ann.open().response.url.path == "/dashboard/sign-in"


def test_enabling_a_user_again_brings_back_none_of_their_sessions(site, bench):
    bench.user("ann", "approver")
    ann, admin = site.visitor("ann"), site.visitor("admin")
    for disabled in (True, False):
        bench.now += 1
        users.change(bench.engine, bench.admin, "ann", {"disabled": disabled})
    assert "Your session ended when your user was disabled" in ann.open().text
    assert "Nothing waits" in ann.sign_in(ann.key.token).text and "Nothing waits" in admin.open().text


def test_a_session_can_do_no_more_than_its_key(site, bench):
    bench.start(ONE_GATE)
    reader = site.visitor("admin", ["view"])
    assert set(reader.open("/dashboard?view=all").buttons) == {"Sign out", "Search", "Apply", "Review selected"}
    assert reader.open("/dashboard/admin/users").code == "forbidden"


def test_every_form_needs_its_token(admin):
    routes = [route for router in app._ROUTERS for route in router.routes if "POST" in route.methods]
    assert len(routes) >= 10
    for route in routes:
        page = Page(admin.client.post(route.path.replace("{", "").replace("}", ""), data={"csrf": "é"}))
        assert (page.status, "earlier sign-in" in page.text) == (403, True), route.path


def test_a_form_from_another_session_or_site_decides_nothing(site, admin, bench):
    run = bench.start(ONE_GATE)
    inbox = admin.open()
    assert site.visitor("admin").press(inbox, "Approve").status == 403
    foreign = admin.press(inbox, "Approve", {"Reason": "Planted"}, headers={"Sec-Fetch-Site": "same-site"})
    assert (foreign.status, "Planted" in foreign.text) == (403, False)
    assert bench.run(run).status == "paused"


def test_dev_needs_no_sign_in_but_only_on_its_own_machine(bench):
    bench.user("local", "admin")
    bench.user("ann", "approver")
    run, visitor = bench.start(ONE_GATE), Site(bench, dev=True).visitor()
    as_local = visitor.open()
    as_ann = visitor.press(as_local, "ann approver")
    assert visitor.press(as_local, "Approve").status == 403, "That page showed another user"
    for headers in [{"Host": "tunnel.test"}, {"X-Forwarded-For": "192.0.2.1"}, {"Origin": "http://other.test"}]:
        refused = visitor.open(headers=headers)
        assert (refused.status, "Proceed?" in refused.text) == (403, False)

    fleet = Site(bench).visitor()
    fleet.client.cookies = visitor.client.cookies
    sign_in = fleet.open("/dashboard/sign-in")
    assert fleet.client.post("/dashboard/act-as", data=sign_in.forms[0].fields | {"user": "admin"}).status_code == 403
    assert fleet.open(follow_redirects=False).status == 303

    visitor.press(as_ann, "Approve")
    assert [event.actor for event in bench.events(run, "gate_voted")] == ["ann"]


def test_users_text_stays_text_and_every_page_has_the_strict_headers(site, admin, bench):
    text = "\"'><img src=x onerror=alert(1)>{{7*7}}"
    marked = f"</textarea></title><script>{text}"
    person = bench.user(text, "admin", text, aliases=(marked,))
    field = {"title": marked, "description": marked, "examples": [marked]}
    form = {"properties": {marked: field, "choice": {"enum": [marked]}, "note": field}}
    stages = [{"name": marked, "approvers": flows.roles("admin"), "min_approvals": 2}]
    gate = flows.gate(prompt="{note}", show=["note", "rows", "link"], form=form, stages=stages) | {"label": marked}
    document = flows.sequence(flows.put("a", out="{note}"), gate, name=marked, id="w", description=marked)
    input = {"note": marked, marked: text, "rows": [{marked: marked}], "link": "javascript:alert(1)"}
    run = bench.start(document | {"input_schema": form}, input, by=person, requested_by=marked)
    bench.decide(run, by=person, reason=marked)
    decisions.comment(bench.engine, person, run, marked)
    dead_letters.add(bench.engine, marked, NotFound(f"`{marked}` {marked}"), None, None)

    paths = ["", "/runs", f"/runs/{run}", f"/runs/{run}?node={text}", f"/runs?workflow_id={text}", f"/runs/{text}"]
    paths += [
        "/workflows",
        "/workflows/w",
        "/admin/users",
        f"/admin/users/{text}",
        "/admin/audit",
        "/admin/dead-letters",
    ]
    shown = [admin.open(f"/dashboard{path}") for path in paths]
    shown.append(admin.press(shown[0], "Approve", {"Reason": marked, marked: marked * 2}))
    for page in shown:
        assert text in page.text, page.response.url
        assert {name: page.response.headers[name] for name in rendering.HEADERS} == rendering.HEADERS
        for tag, attributes in page.tags:
            assert not [name for name in attributes if name.startswith("on") or name == "style"]
            assert attributes.get("src", "/dashboard/static/" if tag != "script" else "").startswith(
                "/dashboard/static/"
            )
            assert attributes.get("href", "/")[0] in "/?#"
    policy = shown[0].response.headers["content-security-policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy


def test_characters_that_would_disguise_a_value_are_spelt_out(admin, bench):
    bench.start(flows.sequence(flows.gate(show=["account"])), {"account": "12\u202e34"})
    assert "12⟨U+202E⟩34" in admin.open().text


def test_bad_addresses_and_forms_get_a_page_that_says_why(admin, bench):
    run = bench.start(ONE_GATE)
    expected = {
        "/nowhere": 404,
        "/runs/none": 404,
        "/runs/%00": 422,
        "?cursor=nonsense": 422,
        "?since=soon": 422,
        "?q=%00": 422,
        "?open=nonsense": 200,
        f"/runs/{run}?skip=-1": 422,
        f"/runs/{run}?before=-{'9' * 30}&skip={'9' * 30}&node=%00": 200,
        f"/workflows/flow?version={'9' * 30}": 404,
        "/admin/users/nobody": 404,
        "/admin/audit?since=soon": 422,
        "/admin/audit?until=9999-12-31": 422,
        "/admin/audit?since=2030-01-01&zone=../x": 422,
    }
    for path, status in expected.items():
        page = admin.open(f"/dashboard{path}")
        assert (page.status, page.code is None) == (status, status == 200), path
    inbox = admin.open()
    for typed in [
        {"verdict": "shrug"},
        {"Reason": "a\0b"},
        {"Input, as JSON": "[1]"},
        {"Input, as JSON": '{"a": NaN}'},
    ]:
        assert admin.press(inbox, "Approve", typed).code == "invalid_request", typed
    assert admin.press(inbox, "Approve", files={"upload": b"x"}).code == "invalid_request"
    assert bench.run(run).status == "paused"

import html
import logging
import re
import shlex
from urllib.parse import parse_qsl, urlsplit

import pytest
from joserfc.jwk import RSAKey

from orchestrator.cli.processes import serving
from orchestrator.console.auth import oidc_provider
from orchestrator.console.auth.oidc_settings import OidcSettings
from orchestrator.engine.identity import users
from orchestrator.engine.queries import run_queries
from orchestrator.errors import SetupError
from support.docs import blocks
from support.services import HttpService, Reply, closed_port

ANN = {"email": "ann@example.com", "email_verified": True}


class Door:
    def __init__(self, company, provider):
        self.company, self.provider = company, provider
        company.restart(**provider.register(company.engine.settings.public_url))

    def leave(self, browser, next="/dashboard"):
        return browser.get("/dashboard/oidc/start", params={"next": next}).headers["location"]

    def authorize(self, url, subject):
        return self.provider.http.post(url, data={"sub": subject}).headers["location"]

    def sign_in(self, subject="s1", next="/dashboard", **claims):
        self.provider.account(subject, **claims)
        self.browser = self.company.client()
        return self.browser.get(self.authorize(self.leave(self.browser, next), subject))

    def refused(self, response, status):
        """The page's text, once it is sure that nobody was let in."""
        assert response.status_code == status
        assert self.browser.get("/dashboard").status_code == 303
        return html.unescape(response.text)

    def roles(self):
        everybody = users.listed(self.company.engine, self.company.admin).items
        return {each.name: each.roles for each in everybody if each.name != "admin"}

    def audited(self):
        entries = run_queries.audit(self.company.engine, self.company.admin).items
        return [(each.kind, each.credential, each.data.get("roles")) for each in entries if each.actor == "system:oidc"]

    def change(self, name, **changes):
        users.change(self.company.engine, self.company.admin, name, changes)


@pytest.fixture
def door(company, provider):
    return Door(company, provider)


def query(url):
    return dict(parse_qsl(urlsplit(url).query))


def test_groups_give_roles_and_take_them_away(on_each_database, provider):
    door, name = Door(on_each_database, provider), ANN["email"]
    arrived = door.sign_in(next="/dashboard?mine=", groups=["Finance team", "IT", "Choir"], **ANN)
    assert arrived.headers["location"] == "/dashboard?mine="
    assert name in door.browser.get("/dashboard").text
    door.change(name, roles=[*door.roles()[name], "legal"])
    door.sign_in(groups=["IT"], **ANN), door.sign_in(groups=["IT"], **ANN)
    # A provider leaves the claim out when the last group has gone, and an address may change.
    assert door.sign_in(email="renamed@example.com", email_verified=True).status_code == 303
    assert door.roles() == {name: ["legal"]}
    assert door.audited() == [
        ("user_added", "oidc:s1", []),
        ("identity_linked", "oidc:s1", None),
        ("user_changed", "oidc:s1", ["auditor", "finance", "operator"]),
        ("user_changed", "oidc:s1", ["auditor", "operator", "legal"]),
        ("user_changed", "oidc:s1", ["legal"]),
    ]


@pytest.mark.parametrize("verified", [True, "true"])
def test_a_verified_email_finds_an_existing_user(door, verified):
    door.company.person("ann", "approver")
    assert door.sign_in(email="Ann@Example.com", email_verified=verified).status_code == 303
    assert door.roles() == {"ann": ["approver"]}


@pytest.mark.parametrize(
    "claims",
    [
        {"email": "kim@example.com"},
        {"email": "kim@example.com", "email_verified": False},
        {"email": "kim@example.com", "email_verified": "false"},
        {"email": "\N{KELVIN SIGN}im@example.com", "email_verified": True},
    ],
)
def test_an_unverified_email_matches_nobody_until_an_admin_says_so(door, claims):
    door.company.person("kim", "admin")
    assert "alias s1@oidc" in door.refused(door.sign_in(groups=["IT"], **claims), 403)
    assert (door.roles(), door.audited()) == ({"kim": ["admin"]}, [])
    door.change("kim", aliases=["s1@oidc"])
    assert door.sign_in("S1", **claims).status_code == 403
    assert door.sign_in(**claims).status_code == 303


def test_a_newcomer_cannot_take_a_name_or_address_that_a_gate_may_ask_for(door):
    door.sign_in(preferred_username="cfo", email="cfo@example.com", groups="Finance team")
    [_, newcomer] = users.listed(door.company.engine, door.company.admin).items
    assert newcomer.name.startswith("cfo-") and (newcomer.email, newcomer.roles) == (None, ["finance"])


def test_an_address_that_passed_to_another_account_opens_nothing(door):
    door.sign_in("leaver", groups=["IT"], **ANN)
    assert "another account" in door.refused(door.sign_in("joiner", groups=["Finance team"], **ANN), 403)
    door.change(ANN["email"], aliases=["joiner@oidc"])
    door.sign_in("joiner", groups=["Finance team"], **ANN)
    assert door.roles() == {ANN["email"]: ["finance"]}
    assert door.sign_in("leaver", groups=["IT"], **ANN).status_code == 403


def test_the_same_subject_at_another_issuer_is_somebody_else(door):
    door.sign_in(groups=["IT"], **ANN)
    door.company.restart(ORCHESTRATOR_OIDC_ISSUER=door.provider.url.replace("localhost", "127.0.0.1"))
    door.sign_in(groups=["Finance team"], email="bob@example.com", email_verified=True)
    assert door.roles() == {ANN["email"]: ["auditor", "operator"], "bob@example.com": ["finance"]}


def test_a_stranger_in_no_group_gets_in_only_if_everybody_does(door):
    assert "none of your groups" in door.refused(door.sign_in(groups=["Choir"], **ANN), 403)
    assert door.roles() == {}
    door.company.restart(ORCHESTRATOR_OIDC_ROLES='{"*": []}')
    assert (door.sign_in(**ANN).status_code, door.roles()) == (303, {ANN["email"]: []})


def test_a_disabled_user_and_a_service_stay_out(door):
    door.sign_in(groups=["IT"], **ANN)
    door.change(ANN["email"], disabled=True)
    assert door.browser.get("/dashboard").status_code == 303
    assert "disabled" in door.refused(door.sign_in(groups=["Finance team"], **ANN), 403)
    assert door.roles() == {ANN["email"]: ["auditor", "operator"]}
    door.company.user("bot", "admin", kind="service", email="bot@example.com")
    assert "only people" in door.refused(door.sign_in("s2", email="bot@example.com", email_verified=True), 403)


@pytest.mark.parametrize(
    ("name", "claims"),
    [
        ("realm_access.roles", {"realm_access": {"roles": ["Finance team", {"odd": 1}]}}),
        ("https://example.com/groups", {"https://example.com/groups": ["Finance team"]}),
    ],
)
def test_the_groups_claim_may_be_nested_or_a_url(door, name, claims):
    door.company.restart(ORCHESTRATOR_OIDC_GROUPS_CLAIM=name)
    door.sign_in(**claims, **ANN)
    assert door.roles() == {ANN["email"]: ["finance"]}


def test_what_the_id_token_lacks_is_asked_for(door):
    door.provider.changes["/userinfo"] = lambda claims: claims | ANN | {"groups": ["Finance team"]}
    door.sign_in()
    assert door.roles() == {ANN["email"]: ["finance"]}


def test_a_list_of_groups_too_long_to_send_strips_nobody(door):
    door.sign_in(groups=["Finance team"], **ANN)
    assert "more groups" in door.refused(door.sign_in(_claim_names={"groups": "src1"}, **ANN), 403)
    assert door.roles() == {ANN["email"]: ["finance"]}


@pytest.mark.parametrize("method", ["client_secret_post", "none"])
def test_a_client_may_send_its_secret_in_the_body_or_have_none(door, method):
    door.company.restart(**door.provider.register(door.company.engine.settings.public_url, method))
    only = {"token_endpoint_auth_methods_supported": [method]}
    door.provider.changes["/.well-known/openid-configuration"] = lambda metadata: metadata | only
    assert door.sign_in(groups=["IT"], **ANN).status_code == 303


def test_an_attempt_is_bound_to_its_browser_and_is_used_once(door, caplog):
    caplog.set_level(logging.INFO, "orchestrator")
    door.provider.account("s1", groups=["IT"], **ANN)
    own, door.browser = door.company.client(), door.company.client()
    first, second, _ = door.leave(own, "/dashboard/runs"), door.leave(own), door.leave(door.browser)
    back = door.authorize(first, "s1")
    assert "another browser" in door.refused(door.browser.get(back), 401)
    assert own.get(back).headers["location"] == "/dashboard/runs"
    assert own.get(back).status_code == 401
    assert own.get(door.authorize(second, "s1")).status_code == 303
    assert not any(query(back)["code"] in each.message for each in caplog.records if "orchestrator" in each.name)


@pytest.mark.parametrize(("name", "cause"), [("nonce", "nonce"), ("code_challenge", "invalid_grant")])
def test_a_code_for_another_attempt_is_refused(door, name, cause):
    door.provider.account("s1", groups=["IT"], **ANN)
    door.browser = door.company.client()
    url = door.leave(door.browser)
    back = door.authorize(url.replace(query(url)[name], "A" * 43), "s1")
    assert cause in door.refused(door.browser.get(back), 401)


def _other_key(keys):
    return {"keys": [RSAKey.generate_key(2048).as_dict(private=False) | {"kid": keys["keys"][0]["kid"]}]}


@pytest.mark.parametrize(
    ("path", "change", "status", "cause"),
    [
        ("/jwks", _other_key, 401, "bad_signature"),
        ("/token", lambda token: {"access_token": "a", "token_type": "Bearer"}, 401, "no ID token"),
        ("/token", lambda token: ({"error": "invalid_client"}, 401), 401, "invalid_client"),
        ("/token", lambda token: ("Sorry", 502), 503, "answered 502"),
        ("/userinfo", lambda claims: {"sub": "s2", **ANN, "groups": ["IT"]}, 401, "does not match"),
    ],
)
def test_an_unsound_answer_signs_nobody_in(door, path, change, status, cause):
    door.company.person("ann")
    door.provider.changes[path] = change
    assert cause in door.refused(door.sign_in(**ANN), status)


@pytest.mark.parametrize(
    ("claims", "cause"),
    [({"iss": "https://login.example.org"}, "iss"), ({"aud": "another-app"}, "aud"), ({"exp": 1}, "expired")],
)
def test_an_id_token_for_another_issuer_audience_or_time_is_refused(door, claims, cause):
    door.company.person("ann")
    door.provider.changes["/token"] = lambda token: door.provider.altered(token, **claims)
    assert re.search(rf"not accepted \([^)]*\b{cause}\b", door.refused(door.sign_in(**ANN), 401))


def test_the_provider_must_be_the_issuer_that_was_set(door):
    def start(issuer):
        door.provider.changes["/.well-known/openid-configuration"] = lambda metadata: metadata | {"issuer": issuer}
        return door.company.http.get("/dashboard/oidc/start")

    assert "ORCHESTRATOR_OIDC_ISSUER is not the" in start("https://login.example.org").text
    assert [start(each).status_code for each in (None, "", f"{door.provider.url}/")] == [503, 503, 303]


def test_new_signing_keys_are_trusted_at_once(door):
    door.company.person("ann")
    assert door.sign_in(**ANN).status_code == 303
    door.provider.rotate_keys()
    assert door.sign_in(**ANN).status_code == 303


def test_saying_no_at_the_provider_is_a_clear_page(door):
    door.browser = door.company.client()
    state = query(door.leave(door.browser))["state"]
    refusal = {"state": state, "error": "access_denied", "error_description": "Not\nassigned"}
    back = door.browser.get("/dashboard/oidc/callback", params=refusal)
    assert "did not sign you in (access_denied: Not assigned)" in door.refused(back, 401)


def test_sign_in_leads_to_no_other_site(door):
    for target in ("https://example.org/dashboard", "//example.org", "/\\example.org", "/dashboard/" + "x" * 5000):
        assert door.sign_in(next=target, groups=["IT"], **ANN).headers["location"] == "/dashboard"


def test_sign_in_begins_at_the_public_address(door):
    moved = door.company.http.get("https://internal.example.com/dashboard/oidc/start").headers["location"]
    assert moved.startswith("https://approvals.example.com/dashboard/oidc/start?")
    behind_a_proxy = door.company.http.get(moved.replace("approvals.", "internal."))
    assert behind_a_proxy.headers["location"].startswith(door.provider.url)


def test_a_provider_that_is_down_is_a_clear_page(door, monkeypatch):
    def page(issuer):
        door.company.restart(ORCHESTRATOR_OIDC_ISSUER=issuer)
        response = door.company.http.get("/dashboard/oidc/start")
        assert response.status_code == 503 and "API key" in response.text
        return response.text

    with closed_port() as address:
        assert "could not be reached" in page(f"http://{address}")
    with HttpService() as service:
        service.replies = [Reply(500), Reply(200, "<html>"), Reply(200, [])]
        assert "answered 500" in page(service.url)
        assert "was not OpenID Connect" in page(service.url) and "was not OpenID Connect" in page(service.url)
        monkeypatch.setattr(oidc_provider, "PATIENCE_SECONDS", 0.1)
        with service.hanging():
            assert "did not answer" in page(service.url)


SOUND = {"ISSUER": "https://login.example.com", "CLIENT_ID": "console"}


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"CLIENT_SECRET": "S3CRET"}, "needs both ORCHESTRATOR_OIDC_ISSUER"),
        (SOUND | {"ISSUER": "http://login.example.com"}, "OIDC_ISSUER: must be"),
        (SOUND | {"ISSUER": "login.example.com"}, "OIDC_ISSUER: must be"),
        (SOUND | {"ROLES": "IT=admin"}, "OIDC_ROLES: must be JSON"),
        (SOUND | {"ROLES": '{"IT": [1]}'}, "OIDC_ROLES: must be JSON"),
        (SOUND | {"ROLES": '{"IT": "admin "}'}, "cannot be a role's name"),
        (SOUND, "needs ORCHESTRATOR_PUBLIC_URL"),
    ],
)
def test_settings_are_checked_at_start_up(company, monkeypatch, variables, cause):
    for name, value in variables.items():
        monkeypatch.setenv(f"ORCHESTRATOR_OIDC_{name}", value)
    engine = company.engine
    engine.settings = type(engine.settings)()
    with pytest.raises(SetupError, match=cause):
        serving.application(engine, dev=False)


def test_with_no_provider_there_is_only_the_key(company):
    assert "oidc" not in company.http.get("/dashboard/sign-in").text
    assert company.http.get("/dashboard/oidc/start").status_code == 404


def test_the_documented_settings_load(monkeypatch):
    [script] = blocks("docs/sign-in.md", "sh")
    for word in shlex.split(script):
        if word != "export":
            monkeypatch.setenv(*word.split("=", 1))
    assert OidcSettings.load().roles_of(["Finance team"]) == {"finance"}
    monkeypatch.setenv("ORCHESTRATOR_OIDC_ISSUER", " https://login.example.com/.well-known/openid-configuration\n")
    assert OidcSettings.load().oidc_issuer == "https://login.example.com"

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
from orchestrator.errors import SetupError
from support.docs import example
from support.outside.services import HttpService, Reply, closed_port
from support.outside.sign_in_flow import SignInFlow

ANN = {"email": "ann@example.com", "email_verified": True}


@pytest.fixture
def flow(company, provider):
    return SignInFlow(company, provider)


def query(url):
    return dict(parse_qsl(urlsplit(url).query))


def test_groups_give_roles_and_take_them_away(on_each_database, provider):
    flow, name = SignInFlow(on_each_database, provider), ANN["email"]
    arrived = flow.sign_in(next="/dashboard?mine=", groups=["Finance team", "IT", "Choir"], **ANN)
    assert arrived.headers["location"] == "/dashboard?mine="
    assert name in flow.browser.get("/dashboard").text
    flow.change(name, roles=[*flow.roles()[name], "legal"])
    flow.sign_in(groups=["IT"], **ANN), flow.sign_in(groups=["IT"], **ANN)
    # A provider leaves the claim out when the last group has gone, and an address may change.
    assert flow.sign_in(email="renamed@example.com", email_verified=True).status_code == 303
    assert flow.roles() == {name: ["legal"]}
    assert flow.audited() == [
        ("user_added", "oidc:s1", []),
        ("identity_linked", "oidc:s1", None),
        ("user_changed", "oidc:s1", ["auditor", "finance", "operator"]),
        ("user_changed", "oidc:s1", ["auditor", "operator", "legal"]),
        ("user_changed", "oidc:s1", ["legal"]),
    ]


def test_the_only_admin_who_leaves_the_group_keeps_the_role_but_is_not_let_in(company, provider):
    flow, name = SignInFlow(company, provider, ORCHESTRATOR_OIDC_ROLES='{"Platform": "admin"}'), ANN["email"]
    flow.sign_in(groups=["Platform"], **ANN)
    flow.change("admin", disabled=True)
    assert "only enabled admin" in flow.refused(flow.sign_in(groups=[], **ANN), 403)
    assert flow.roles() == {name: ["admin"]}
    flow.sign_in("s2", groups=["Platform"], email="bob@example.com", email_verified=True)
    assert flow.sign_in(groups=[], **ANN).status_code == 303
    assert flow.roles() == {name: [], "bob@example.com": ["admin"]}


@pytest.mark.parametrize("verified", [True, "true"])
def test_a_verified_email_finds_an_existing_user(flow, verified):
    flow.company.person("ann", "approver")
    assert flow.sign_in(email="Ann@Example.com", email_verified=verified).status_code == 303
    assert flow.roles() == {"ann": ["approver"]}


@pytest.mark.parametrize(
    "claims",
    [
        {"email": "kim@example.com"},
        {"email": "kim@example.com", "email_verified": False},
        {"email": "kim@example.com", "email_verified": "false"},
        {"email": "\N{KELVIN SIGN}im@example.com", "email_verified": True},
    ],
)
def test_an_unverified_email_matches_nobody_until_an_admin_says_so(flow, claims):
    flow.company.person("kim", "admin")
    assert "alias s1@oidc" in flow.refused(flow.sign_in(groups=["IT"], **claims), 403)
    assert (flow.roles(), flow.audited()) == ({"kim": ["admin"]}, [])
    flow.change("kim", aliases=["s1@oidc"])
    assert flow.sign_in("S1", **claims).status_code == 403
    assert flow.sign_in(**claims).status_code == 303


def test_a_newcomer_cannot_take_a_name_or_address_that_a_gate_may_ask_for(flow):
    flow.sign_in(preferred_username="cfo", email="cfo@example.com", groups="Finance team")
    [_, newcomer] = users.listed(flow.company.engine, flow.company.admin).items
    assert newcomer.name.startswith("cfo-") and (newcomer.email, newcomer.roles) == (None, ["finance"])


def test_an_address_that_passed_to_another_account_does_not_sign_it_in(flow):
    flow.sign_in("leaver", groups=["IT"], **ANN)
    assert "another account" in flow.refused(flow.sign_in("joiner", groups=["Finance team"], **ANN), 403)
    flow.change(ANN["email"], aliases=["joiner@oidc"])
    flow.sign_in("joiner", groups=["Finance team"], **ANN)
    assert flow.roles() == {ANN["email"]: ["finance"]}
    assert flow.sign_in("leaver", groups=["IT"], **ANN).status_code == 403


def test_the_same_subject_at_another_issuer_is_somebody_else(flow):
    flow.sign_in(groups=["IT"], **ANN)
    flow.company.restart(ORCHESTRATOR_OIDC_ISSUER=flow.provider.url.replace("localhost", "127.0.0.1"))
    flow.sign_in(groups=["Finance team"], email="bob@example.com", email_verified=True)
    assert flow.roles() == {ANN["email"]: ["auditor", "operator"], "bob@example.com": ["finance"]}


def test_a_stranger_in_no_group_gets_in_only_if_everybody_does(flow):
    assert "none of your groups" in flow.refused(flow.sign_in(groups=["Choir"], **ANN), 403)
    assert flow.roles() == {}
    flow.company.restart(ORCHESTRATOR_OIDC_ROLES='{"*": []}')
    assert (flow.sign_in(**ANN).status_code, flow.roles()) == (303, {ANN["email"]: []})


def test_a_disabled_user_and_a_service_stay_out(flow):
    flow.sign_in(groups=["IT"], **ANN)
    flow.change(ANN["email"], disabled=True)
    assert flow.browser.get("/dashboard").status_code == 303
    assert "disabled" in flow.refused(flow.sign_in(groups=["Finance team"], **ANN), 403)
    assert flow.roles() == {ANN["email"]: ["auditor", "operator"]}
    flow.company.user("bot", "admin", kind="service", email="bot@example.com")
    assert "only people" in flow.refused(flow.sign_in("s2", email="bot@example.com", email_verified=True), 403)


@pytest.mark.parametrize(
    ("name", "claims"),
    [
        ("realm_access.roles", {"realm_access": {"roles": ["Finance team", {"odd": 1}]}}),
        ("https://example.com/groups", {"https://example.com/groups": ["Finance team"]}),
    ],
)
def test_the_groups_claim_may_be_nested_or_a_url(flow, name, claims):
    flow.company.restart(ORCHESTRATOR_OIDC_GROUPS_CLAIM=name)
    flow.sign_in(**claims, **ANN)
    assert flow.roles() == {ANN["email"]: ["finance"]}


def test_claims_missing_from_the_id_token_are_read_from_userinfo(flow):
    flow.provider.changes["/userinfo"] = lambda claims: claims | ANN | {"groups": ["Finance team"]}
    flow.sign_in()
    assert flow.roles() == {ANN["email"]: ["finance"]}


def test_a_list_of_groups_too_long_to_send_removes_no_role(flow):
    flow.sign_in(groups=["Finance team"], **ANN)
    assert "more groups" in flow.refused(flow.sign_in(_claim_names={"groups": "src1"}, **ANN), 403)
    assert flow.roles() == {ANN["email"]: ["finance"]}


@pytest.mark.parametrize("method", ["client_secret_post", "none"])
def test_a_client_may_send_its_secret_in_the_body_or_have_none(flow, method):
    flow.company.restart(**flow.provider.register(flow.company.engine.settings.public_url, method))
    only = {"token_endpoint_auth_methods_supported": [method]}
    flow.provider.changes["/.well-known/openid-configuration"] = lambda metadata: metadata | only
    assert flow.sign_in(groups=["IT"], **ANN).status_code == 303


def test_an_attempt_is_bound_to_its_browser_and_is_used_once(flow, caplog):
    caplog.set_level(logging.INFO, "orchestrator")
    flow.provider.account("s1", groups=["IT"], **ANN)
    own, flow.browser = flow.company.client(), flow.company.client()
    first, second, _ = flow.start(own, "/dashboard/runs"), flow.start(own), flow.start(flow.browser)
    back = flow.authorize(first, "s1")
    assert "another browser" in flow.refused(flow.browser.get(back), 401)
    assert own.get(back).headers["location"] == "/dashboard/runs"
    assert own.get(back).status_code == 401
    assert own.get(flow.authorize(second, "s1")).status_code == 303
    assert not any(query(back)["code"] in each.message for each in caplog.records if "orchestrator" in each.name)


@pytest.mark.parametrize(("name", "cause"), [("nonce", "nonce"), ("code_challenge", "invalid_grant")])
def test_a_code_for_another_attempt_is_refused(flow, name, cause):
    flow.provider.account("s1", groups=["IT"], **ANN)
    flow.browser = flow.company.client()
    url = flow.start(flow.browser)
    back = flow.authorize(url.replace(query(url)[name], "A" * 43), "s1")
    assert cause in flow.refused(flow.browser.get(back), 401)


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
def test_an_invalid_answer_signs_nobody_in(flow, path, change, status, cause):
    flow.company.person("ann")
    flow.provider.changes[path] = change
    assert cause in flow.refused(flow.sign_in(**ANN), status)


@pytest.mark.parametrize(
    ("claims", "cause"),
    [({"iss": "https://login.example.org"}, "iss"), ({"aud": "another-app"}, "aud"), ({"exp": 1}, "expired")],
)
def test_an_id_token_for_another_issuer_audience_or_time_is_refused(flow, claims, cause):
    flow.company.person("ann")
    flow.provider.changes["/token"] = lambda token: flow.provider.altered(token, **claims)
    assert re.search(rf"not accepted \([^)]*\b{cause}\b", flow.refused(flow.sign_in(**ANN), 401))


def test_the_provider_must_be_the_issuer_that_was_set(flow):
    def start(issuer):
        flow.provider.changes["/.well-known/openid-configuration"] = lambda metadata: metadata | {"issuer": issuer}
        return flow.company.http.get("/dashboard/oidc/start")

    assert "ORCHESTRATOR_OIDC_ISSUER is not the" in start("https://login.example.org").text
    assert [start(each).status_code for each in (None, "", f"{flow.provider.url}/")] == [503, 503, 303]


def test_new_signing_keys_are_trusted_at_once(flow):
    flow.company.person("ann")
    assert flow.sign_in(**ANN).status_code == 303
    flow.provider.rotate_keys()
    assert flow.sign_in(**ANN).status_code == 303


def test_saying_no_at_the_provider_shows_a_clear_page(flow):
    flow.browser = flow.company.client()
    state = query(flow.start(flow.browser))["state"]
    refusal = {"state": state, "error": "access_denied", "error_description": "Not\nassigned"}
    back = flow.browser.get("/dashboard/oidc/callback", params=refusal)
    assert "did not sign you in (access_denied: Not assigned)" in flow.refused(back, 401)


def test_sign_in_leads_to_no_other_site(flow):
    for target in ("https://example.org/dashboard", "//example.org", "/\\example.org", "/dashboard/" + "x" * 5000):
        assert flow.sign_in(next=target, groups=["IT"], **ANN).headers["location"] == "/dashboard"


def test_sign_in_begins_at_the_public_address(flow):
    moved = flow.company.http.get("https://internal.example.com/dashboard/oidc/start").headers["location"]
    assert moved.startswith("https://approvals.example.com/dashboard/oidc/start?")
    behind_a_proxy = flow.company.http.get(moved.replace("approvals.", "internal."))
    assert behind_a_proxy.headers["location"].startswith(flow.provider.url)


def test_a_provider_that_is_down_shows_a_clear_page(flow, monkeypatch):
    def page(issuer):
        flow.company.restart(ORCHESTRATOR_OIDC_ISSUER=issuer)
        response = flow.company.http.get("/dashboard/oidc/start")
        assert response.status_code == 503 and "API key" in response.text
        return response.text

    with closed_port() as address:
        assert "could not be reached" in page(f"http://{address}")
    with HttpService() as service:
        service.replies = [Reply(500), Reply(200, "<html>"), Reply(200, [])]
        assert "answered 500" in page(service.url)
        assert "was not OpenID Connect" in page(service.url) and "was not OpenID Connect" in page(service.url)
        monkeypatch.setattr(oidc_provider, "TIMEOUT_SECONDS", 0.1)
        with service.hanging():
            assert "did not answer" in page(service.url)


VALID = {"ISSUER": "https://login.example.com", "CLIENT_ID": "console"}


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"CLIENT_SECRET": "S3CRET"}, "needs both ORCHESTRATOR_OIDC_ISSUER"),
        (VALID | {"ISSUER": "http://login.example.com"}, "OIDC_ISSUER: must be"),
        (VALID | {"ISSUER": "login.example.com"}, "OIDC_ISSUER: must be"),
        (VALID | {"ROLES": "IT=admin"}, "OIDC_ROLES: must be JSON"),
        (VALID | {"ROLES": '{"IT": [1]}'}, "OIDC_ROLES: must be JSON"),
        (VALID | {"ROLES": '{"IT": "admin "}'}, "cannot be a role's name"),
        (VALID | {"TRUSTED_EMAIL_CLAIM": "upn"}, "needs ORCHESTRATOR_OIDC_TENANT"),
        (VALID | {"TENANT": "common"}, "OIDC_TENANT: must be"),
        (VALID | {"ALLOWED_DOMAINS": "https://example.com"}, "OIDC_ALLOWED_DOMAINS: must be"),
        (VALID, "needs ORCHESTRATOR_PUBLIC_URL"),
    ],
)
def test_settings_are_checked_at_start_up(company, monkeypatch, variables, cause):
    for name, value in variables.items():
        monkeypatch.setenv(f"ORCHESTRATOR_OIDC_{name}", value)
    engine = company.engine
    engine.settings = type(engine.settings)()
    with pytest.raises(SetupError, match=cause):
        serving.application(engine, dev=False)


def test_with_no_provider_only_api_keys_sign_in(company):
    assert "oidc" not in company.http.get("/dashboard/sign-in").text
    assert company.http.get("/dashboard/oidc/start").status_code == 404


def test_the_documented_settings_load(monkeypatch):
    script = example("sign-in-settings")
    for word in shlex.split(script):
        if word != "export":
            monkeypatch.setenv(*word.split("=", 1))
    assert OidcSettings.load().roles_of(["Finance team"]) == {"finance"}
    monkeypatch.setenv("ORCHESTRATOR_OIDC_ISSUER", " https://login.example.com/.well-known/openid-configuration\n")
    assert OidcSettings.load().oidc_issuer == "https://login.example.com"

"""Each recipe in docs/guides/people.md, against a loopback provider that sends that vendor's claims."""

import shlex

import pytest
from joserfc import jwt
from joserfc.jwk import RSAKey

from support.docs import examples
from support.outside.sign_in_flow import SignInFlow

TENANT = "0a1b2c3d-1111-2222-3333-444455556666"
OTHER_TENANT = "9f8e7d6c-1111-2222-3333-444455556666"
ANN = "ann@example.com"
RECIPES = examples("sign-in-with-entra", "sign-in-with-google", "sign-in-with-keycloak", "sign-in-with-okta")


@pytest.fixture
def recipe(company, provider):
    def recipe(host, **more):
        [script] = [each for each in RECIPES if host in each]
        variables = dict(word.split("=", 1) for word in shlex.split(script) if word != "export")
        flow = SignInFlow(company, provider)
        company.restart(**variables | {"ORCHESTRATOR_OIDC_ISSUER": provider.url} | more)
        return flow

    return recipe


class TestEntra:
    MEMBER = {"ver": "2.0", "tid": TENANT, "oid": "7c1d", "preferred_username": ANN, "roles": ["Finance"]}  # noqa: RUF012

    @pytest.fixture
    def entra(self, recipe, provider):
        # Its UserInfo endpoint gives names and the address, and never says whether that is verified.
        provider.changes["/userinfo"] = lambda claims: {k: v for k, v in claims.items() if k in ("sub", "email")}
        return lambda **more: recipe("microsoftonline", **more)

    def test_xms_edov_finds_an_existing_user_and_admits_a_new_one(self, entra):
        flow = entra()
        flow.company.person("ann")
        flow.sign_in(**self.MEMBER, email=ANN, xms_edov=True)
        flow.sign_in(
            "s2", **self.MEMBER | {"preferred_username": "bo@example.com"}, email="bo@example.com", xms_edov=True
        )
        assert flow.roles() == {"ann": ["finance"], "bo@example.com": ["finance"]}

    @pytest.mark.parametrize(
        "claims", [{}, {"email": ANN}, {"email": ANN, "xms_edov": False}, {"preferred_username": "a.lee@corp.example"}]
    )
    def test_without_a_verified_address_no_second_user_is_made(self, entra, claims):
        flow = entra()
        flow.company.person("ann", "approver")
        assert "alias s1@oidc" in flow.refused(flow.sign_in(**self.MEMBER | claims), 403)
        assert flow.roles() == {"ann": ["approver"]}

    @pytest.mark.parametrize(
        ("claims", "status"),
        [
            ({}, 303),
            ({"email": "ann.lee@example.com", "xms_edov": True}, 303),
            ({"tid": OTHER_TENANT}, 403),
            ({"idp": f"https://sts.windows.net/{OTHER_TENANT}/"}, 403),
            ({"acct": 1}, 403),
        ],
    )
    def test_the_trusted_claim_counts_only_for_the_tenants_members(self, entra, claims, status):
        flow = entra(ORCHESTRATOR_OIDC_TRUSTED_EMAIL_CLAIM="preferred_username")
        flow.company.person("ann")
        assert flow.sign_in(**self.MEMBER | claims).status_code == status
        assert list(flow.roles()) == ["ann"]


class TestGoogle:
    def test_only_the_workspace_domain_is_admitted(self, recipe, caplog):
        flow = recipe("accounts.google.com")
        flow.company.person("ann")
        for claims in ({"email": "eve@gmail.com"}, {"email": ANN}, {"email": "e@example.org", "hd": "example.org"}):
            assert "company's domains" in flow.refused(flow.sign_in(email_verified=True, **claims), 403)
        flow.sign_in(email="bo@example.com", email_verified=True, hd="example.com")
        assert set(flow.roles()) == {"ann", "bo@example.com"} and "admits every account" not in caplog.text

    def test_a_star_without_domains_is_warned_of(self, recipe, caplog):
        recipe("accounts.google.com", ORCHESTRATOR_OIDC_ALLOWED_DOMAINS="")
        assert "admits every account" in caplog.text


class TestKeycloak:
    @pytest.mark.parametrize(
        ("changed", "admitted"),
        [({}, True), ({"azp": "another-app"}, False), ({"sub": "s2"}, False), ({"signer": "stranger"}, False)],
    )
    def test_realm_roles_come_from_an_access_token_issued_for_this_sign_in(self, recipe, provider, changed, admitted):
        def with_access_token(token):
            identity = jwt.decode(token["id_token"], provider._keys)
            audience = identity.claims["aud"]
            claims = {"iss": provider.url, "sub": "s1", "aud": "account", "typ": "Bearer"} | changed
            claims.setdefault("azp", audience[0] if isinstance(audience, list) else audience)
            claims["realm_access"] = {"roles": ["default-roles-company", "offline_access", "finance"]}
            key = RSAKey.generate_key(2048) if "signer" in changed else provider._keys
            access_token = jwt.encode(identity.header, claims, key)
            provider._holders[access_token] = provider._holders[token["access_token"]]
            without_hash = {name: value for name, value in identity.claims.items() if name != "at_hash"}
            id_token = jwt.encode(identity.header, without_hash, provider._keys)
            return token | {"access_token": access_token, "id_token": id_token}

        flow = recipe("keycloak.example.com")
        provider.changes["/token"] = with_access_token
        response = flow.sign_in(typ="ID", preferred_username="ann", email=ANN, email_verified=True)
        assert (response.status_code, flow.roles()) == ((303, {ANN: ["finance"]}) if admitted else (403, {}))

    def test_a_username_that_names_an_existing_user_gets_no_second_one(self, recipe):
        flow = recipe("keycloak.example.com")
        flow.company.user("ann", "approver")
        claims = {"email": ANN, "email_verified": True, "realm_access": {"roles": ["finance"]}}
        assert "may be a user here already" in flow.refused(flow.sign_in(preferred_username="ann", **claims), 403)
        assert flow.roles() == {"ann": ["approver"]}


class TestOkta:
    def sign_in(self, flow, groups):
        flow.provider.changes["/userinfo"] = lambda claims: claims | {"email_verified": True, "groups": groups}
        return flow.sign_in("00u1ab", ver=1, amr=["pwd"], idp="00o1cd", preferred_username=ANN, email=ANN)

    def test_groups_and_verification_come_from_userinfo(self, recipe):
        flow = recipe("okta.com")
        flow.company.person("ann")
        self.sign_in(flow, ["Everyone", "Finance team"])
        assert flow.roles() == {"ann": ["finance"]}
        assert "profile+groups" in flow.start(flow.browser)

    def test_a_refusal_logs_the_groups_that_arrived(self, recipe, caplog):
        flow = recipe("okta.com")
        flow.refused(self.sign_in(flow, ["Everyone", "Finance\nteam"]), 403)
        assert "in the claim 'groups': ['Everyone', 'Finance\\nteam']" in caplog.text

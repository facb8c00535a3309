"""The exchange with an OpenID provider: the authorization code flow, with PKCE, a state and a nonce."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client.errors import MismatchingIssuerError
from authlib.integrations.starlette_client import StarletteIntegration, StarletteOAuth2App
from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import KeySet

from orchestrator.alerts.outgoing_http import tls_context
from orchestrator.console.auth import oidc_claims
from orchestrator.console.auth.oidc_claims import Claims
from orchestrator.console.auth.oidc_settings import DISCOVERY, OidcSettings
from orchestrator_client.errors import Unauthenticated, Unavailable

TIMEOUT_SECONDS = 10.0
_SIGNATURES = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)]


@dataclass(frozen=True)
class Attempt:
    """What the browser keeps while it is at the provider."""

    state: str
    nonce: str
    code_verifier: str


@dataclass(frozen=True)
class Answers:
    """What the provider said about the account that signed in."""

    issuer: str
    id_token: Claims
    userinfo: Claims
    groups: list[str]


async def begin(settings: OidcSettings, callback: str) -> tuple[str, Attempt]:
    """Returns the provider's address for this attempt."""
    async with _provider(settings) as provider:
        made = await provider.create_authorization_url(callback)
    return made["url"], Attempt(made["state"], made["nonce"], made["code_verifier"])


async def finish(settings: OidcSettings, callback: str, attempt: Attempt, code: str) -> Answers:
    async with _provider(settings) as provider:
        token = await provider.fetch_access_token(callback, code=code, code_verifier=attempt.code_verifier)
        claims = token["userinfo"] = await provider.parse_id_token(token, nonce=attempt.nonce)
        if claims is None:
            raise Unauthenticated("The provider sent no ID token. An admin should check that it speaks OpenID Connect.")
        groups = oidc_claims.groups(settings, claims)
        userinfo: Claims = {}
        # Some providers, such as Okta, keep the ID token small and give the rest at the UserInfo endpoint.
        incomplete = (settings.oidc_roles and groups is None) or not oidc_claims.says_if_verified(claims)
        if incomplete and "userinfo_endpoint" in provider.server_metadata:
            userinfo = await provider.userinfo(token=token)
            groups = groups or oidc_claims.groups(settings, userinfo) or groups
        if settings.oidc_roles and groups is None and oidc_claims.groups(settings, userinfo) is None:
            groups = oidc_claims.groups(settings, await _access_token_claims(provider, token["access_token"], claims))
        return Answers(provider.server_metadata["issuer"], claims, userinfo, groups or [])


async def _access_token_claims(provider: StarletteOAuth2App, access_token: str, id_token: Claims) -> Claims:
    """Keycloak lists roles only here. Empty unless the provider signed the token for this account and this client."""
    keys = await provider.fetch_jwk_set()
    try:
        claims = jwt.decode(access_token, KeySet.import_key_set(keys), algorithms=_SIGNATURES).claims
    # Other providers' access tokens are opaque, or are signed for another service.
    except (JoseError, ValueError):
        return {}
    expected = {"iss": id_token["iss"], "sub": id_token["sub"], "azp": provider.client_id}
    return claims if all(claims.get(name) == value for name, value in expected.items()) else {}


@asynccontextmanager
async def _provider(settings: OidcSettings) -> AsyncIterator[StarletteOAuth2App]:
    """Runs discovery every time, so that nobody is sent to a provider that is down and no withdrawn key is trusted."""
    secret = settings.oidc_client_secret.get_secret_value().strip() if settings.oidc_client_secret else None
    provider = StarletteOAuth2App(
        StarletteIntegration("oidc"),
        client_id=settings.oidc_client_id,
        client_secret=secret,
        server_metadata_url=f"{settings.oidc_issuer}{DISCOVERY}",
        client_kwargs={
            "scope": settings.oidc_scopes,
            "code_challenge_method": "S256",
            "verify": tls_context(),
            "timeout": None,
        },
    )
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            methods = (await provider.load_server_metadata()).get("token_endpoint_auth_methods_supported") or []
            if secret and "client_secret_post" in methods and "client_secret_basic" not in methods:
                provider.client_kwargs["token_endpoint_auth_method"] = "client_secret_post"
            yield provider
    except TimeoutError:
        raise _unavailable(f"it did not answer within {TIMEOUT_SECONDS:g} seconds") from None
    except httpx2.HTTPStatusError as error:
        raise _unavailable(f"it answered {error.response.status_code} at {error.request.url.path}") from None
    except httpx2.HTTPError as error:
        raise _unavailable(f"it could not be reached: {type(error).__name__}") from None
    except MismatchingIssuerError:
        raise _unavailable(f"ORCHESTRATOR_OIDC_ISSUER is not the `issuer` that it gives at {DISCOVERY}") from None
    except (AuthlibBaseError, JoseError) as error:
        cause = f"{error.error}: {error.description}".removesuffix(": ")[:300]
        raise Unauthenticated(f"Sign-in was not accepted ({cause}). Try again, and then ask an admin.") from None
    # Authlib does not check the shape of the provider's answers, so a malformed one raises any of these.
    except (ValueError, TypeError, KeyError, AttributeError, RuntimeError):
        raise _unavailable(
            "its answer was not OpenID Connect; an admin should check ORCHESTRATOR_OIDC_ISSUER"
        ) from None


def _unavailable(cause: str) -> Unavailable:
    return Unavailable(f"Your company's sign-in is not available ({cause}). Try again shortly, or use an API key.")

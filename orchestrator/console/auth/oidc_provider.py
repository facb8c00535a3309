"""The exchange with an OpenID provider: the authorization code flow, with PKCE, a state and a nonce."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client.errors import MismatchingIssuerError
from authlib.integrations.starlette_client import StarletteIntegration, StarletteOAuth2App
from joserfc.errors import JoseError

from orchestrator.alerts.outgoing_http import tls_context
from orchestrator.console.auth.oidc_settings import DISCOVERY, OidcSettings
from orchestrator.engine.identity.provider_users import Visitor
from orchestrator_client.errors import Forbidden, Unauthenticated, Unavailable

PATIENCE_SECONDS = 10.0
_LONGEST_SUBJECT = 255


@dataclass(frozen=True)
class Attempt:
    """What the browser keeps while it is at the provider."""

    state: str
    nonce: str
    code_verifier: str


async def begin(settings: OidcSettings, callback: str) -> tuple[str, Attempt]:
    """Returns the provider's address for this attempt."""
    async with _provider(settings) as provider:
        made = await provider.create_authorization_url(callback)
    return made["url"], Attempt(made["state"], made["nonce"], made["code_verifier"])


async def finish(settings: OidcSettings, callback: str, attempt: Attempt, code: str) -> Visitor:
    async with _provider(settings) as provider:
        token = await provider.fetch_access_token(callback, code=code, code_verifier=attempt.code_verifier)
        claims = token["userinfo"] = await provider.parse_id_token(token, nonce=attempt.nonce)
        if claims is None:
            raise Unauthenticated("The provider sent no ID token. An admin should check that it speaks OpenID Connect.")
        lacks_groups = settings.oidc_roles and _claim(claims, settings.oidc_groups_claim) is None
        # Some providers keep their ID tokens small, and tell the rest only when asked.
        asks = (lacks_groups or "email_verified" not in claims) and "userinfo_endpoint" in provider.server_metadata
        more = await provider.userinfo(token=token) if asks else {}
        return _visitor(settings, provider.server_metadata["issuer"], claims, more)


@asynccontextmanager
async def _provider(settings: OidcSettings) -> AsyncIterator[StarletteOAuth2App]:
    """It is discovered anew each time, so that nobody is sent to one that is down and no withdrawn key is trusted."""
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
        async with asyncio.timeout(PATIENCE_SECONDS):
            methods = (await provider.load_server_metadata()).get("token_endpoint_auth_methods_supported") or []
            if secret and "client_secret_post" in methods and "client_secret_basic" not in methods:
                provider.client_kwargs["token_endpoint_auth_method"] = "client_secret_post"
            yield provider
    except TimeoutError:
        raise _down(f"it did not answer within {PATIENCE_SECONDS:g} seconds") from None
    except httpx2.HTTPStatusError as error:
        raise _down(f"it answered {error.response.status_code} at {error.request.url.path}") from None
    except httpx2.HTTPError as error:
        raise _down(f"it could not be reached: {type(error).__name__}") from None
    except MismatchingIssuerError:
        raise _down(f"ORCHESTRATOR_OIDC_ISSUER is not the `issuer` that it gives at {DISCOVERY}") from None
    except (AuthlibBaseError, JoseError) as error:
        cause = f"{error.error}: {error.description}".removesuffix(": ")[:300]
        raise Unauthenticated(f"Sign-in was not accepted ({cause}). Try again, and then ask an admin.") from None
    # Authlib takes the shape of the provider's answers on trust.
    except (ValueError, TypeError, KeyError, AttributeError, RuntimeError):
        raise _down("its answer was not OpenID Connect; an admin should check ORCHESTRATOR_OIDC_ISSUER") from None


def _down(cause: str) -> Unavailable:
    return Unavailable(f"Your company's sign-in is not available ({cause}). Try again shortly, or use an API key.")


def _visitor(settings: OidcSettings, issuer: str, claims: Mapping[str, Any], more: Mapping[str, Any]) -> Visitor:
    subject, name = _text(claims["sub"]), settings.oidc_groups_claim
    if not subject or len(subject) > _LONGEST_SUBJECT:
        raise Unauthenticated(f"The provider's `sub` claim must be text of at most {_LONGEST_SUBJECT} characters.")
    groups = _claim(claims, name) or _claim(more, name) or []
    # Microsoft Entra ID leaves out a long list. Taking it for an empty one would strip the person of their roles.
    if settings.oidc_roles and not groups and name in claims.get("_claim_names", ()):
        raise Forbidden("You are in more groups than your provider will list. An admin should have it send fewer.")
    # An address, and the word that it is verified, count only together.
    mail = more if "email" in more and "email_verified" not in claims else claims
    return Visitor(
        issuer,
        subject,
        email=_text(mail.get("email")),
        # Amazon Cognito says it in text.
        email_verified=mail.get("email_verified") is True or mail.get("email_verified") == "true",
        username=_text(claims.get("preferred_username") or more.get("preferred_username")),
        roles=settings.roles_of(groups if isinstance(groups, list) else [groups]),
    )


def _claim(claims: Any, name: str) -> Any:
    """By its whole name, which may be a URL, or else by a path such as `realm_access.roles`."""
    if not isinstance(claims, Mapping):
        return None
    first, dot, rest = name.partition(".")
    return _claim(claims.get(first), rest) if dot and name not in claims else claims.get(name)


def _text(value: object) -> str | None:
    return value if isinstance(value, str) and value else None

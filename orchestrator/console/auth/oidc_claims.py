"""Reads an account from a provider's claims: who it is, which addresses can be trusted, and its groups."""

from collections.abc import Mapping
from typing import Any

from orchestrator.console.auth.oidc_settings import OidcSettings
from orchestrator.engine.identity.provider_users import Account
from orchestrator_client.errors import Forbidden, Unauthenticated

Claims = Mapping[str, Any]

_LONGEST_SUBJECT = 255
# Claims that may hold the name or address of a user whom we already have.
_NAME_CLAIMS = ("email", "preferred_username", "upn", "unique_name")


def account(settings: OidcSettings, issuer: str, id_token: Claims, userinfo: Claims, groups: list[str]) -> Account:
    subject = _text(id_token["sub"])
    if not subject or len(subject) > _LONGEST_SUBJECT:
        raise Unauthenticated(f"The provider's `sub` claim must be text of at most {_LONGEST_SUBJECT} characters.")
    _check_organisation(settings, id_token)
    # Microsoft Entra leaves out a long list. Reading that as an empty list would take away the user's roles.
    if settings.oidc_roles and not groups and settings.oidc_groups_claim in id_token.get("_claim_names", ()):
        raise Forbidden("You are in more groups than your provider will list. An admin should have it send fewer.")
    # An address and the claim that verifies it must come from the same answer.
    source = userinfo if "email" in userinfo and not says_if_verified(id_token) else id_token
    email = _text(source.get("email"))
    trusted = [email if _is_verified(source) else None, _address_trusted_by_admin(settings, id_token)]
    names = [_text(claims.get(name)) for claims in (id_token, userinfo) for name in _NAME_CLAIMS]
    return Account(
        issuer,
        subject,
        email=email,
        # Users are looked up in any letter case, and some other letters fold into ASCII ones.
        trusted_emails=tuple(each for each in trusted if each and each.isascii()),
        username=_text(id_token.get("preferred_username") or userinfo.get("preferred_username")),
        other_names=tuple(dict.fromkeys(filter(None, names))),
        roles=settings.roles_of(groups),
        # Entra sends a verified address only if configured to. Without one, a new user may be an existing one.
        needs_trusted_email="tid" in id_token,
    )


def says_if_verified(claims: Claims) -> bool:
    return "email_verified" in claims or "xms_edov" in claims


def groups(settings: OidcSettings, claims: Claims) -> list[str] | None:
    """None if the groups claim is missing."""
    found = _claim(claims, settings.oidc_groups_claim)
    if found is None:
        return None
    return [each for each in (found if isinstance(found, list) else [found]) if isinstance(each, str)]


def _check_organisation(settings: OidcSettings, id_token: Claims) -> None:
    # Not the email's domain, since a personal Google account can be opened with a company address.
    if settings.oidc_allowed_domains and str(id_token.get("hd", "")).lower() not in settings.oidc_allowed_domains:
        raise Forbidden("That account is not in one of your company's domains. Sign in with your work account.")
    if settings.oidc_tenant and str(id_token.get("tid", "")).lower() != settings.oidc_tenant:
        raise Forbidden("That account is not in your company's tenant. Sign in with your work account.")


def _is_verified(claims: Claims) -> bool:
    """Microsoft Entra sends `xms_edov` instead of `email_verified`. Some providers send either as text."""
    flag = claims.get("email_verified", claims.get("xms_edov"))
    return flag is True or flag in ("true", "1")


def _address_trusted_by_admin(settings: OidcSettings, id_token: Claims) -> str | None:
    """Only for the tenant's own members, because another organisation chooses a guest's names."""
    if settings.oidc_trusted_email_claim is None:
        return None
    address = _text(_claim(id_token, settings.oidc_trusted_email_claim)) or ""
    signed_in_elsewhere = "idp" in id_token and str(settings.oidc_tenant) not in str(id_token["idp"]).lower()
    is_guest = signed_in_elsewhere or id_token.get("acct") in (1, "1") or "#EXT#" in address.upper()
    return address if "@" in address and not is_guest else None


def _claim(claims: Any, name: str) -> Any:
    """By its whole name, which may be a URL, or else by a path such as `realm_access.roles`."""
    if not isinstance(claims, Mapping):
        return None
    first, dot, rest = name.partition(".")
    return _claim(claims.get(first), rest) if dot and name not in claims else claims.get(name)


def _text(value: object) -> str | None:
    return value if isinstance(value, str) and value else None

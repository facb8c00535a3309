"""Which sign-in provider is set, read from the environment and checked at start-up."""

from collections.abc import Collection
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, SecretStr, model_validator
from pydantic_settings import NoDecode

from orchestrator.settings import Environment
from orchestrator_client import limits, values
from orchestrator_client.loopback import LOOPBACK

DISCOVERY = "/.well-known/openid-configuration"
EVERYBODY = "*"


def _issuer(text: str) -> str:
    text = text.strip().removesuffix(DISCOVERY).rstrip("/")
    try:
        url = urlsplit(text)
        safe = url.scheme == "https" or (url.scheme == "http" and url.hostname in LOOPBACK)
        sound = safe and url.hostname and url.port != 0 and not (url.query or url.fragment or url.username)
    except ValueError:
        sound = False
    if not sound or " " in text or not text.isprintable():
        raise ValueError("must be the provider's issuer, such as https://login.example.com; http:// only on loopback")
    return text


def _roles(given: object) -> dict[str, list[str]]:
    fault = ValueError('must be JSON that maps groups to roles, such as {"Finance team": ["finance"], "IT": "admin"}')
    try:
        groups = values.parse(given) if isinstance(given, str) else given
    except values.NotJson:
        raise fault from None
    if not isinstance(groups, dict):
        raise fault
    mapping = {group: roles if isinstance(roles, list) else [roles] for group, roles in groups.items()}
    for role in (role for roles in mapping.values() for role in roles):
        if not isinstance(role, str):
            raise fault
        if not (0 < len(role) <= limits.NAME_CHARACTERS and role.isprintable() and role == role.strip()):
            raise ValueError(f"{role[:80]!r} cannot be a role's name; it is empty, too long or has a space at one end")
    return mapping


def _scopes(text: str) -> str:
    return " ".join(dict.fromkeys(["openid", *text.replace(",", " ").split()]))


class OidcSettings(Environment):
    oidc_issuer: Annotated[str, AfterValidator(_issuer)] | None = None
    oidc_client_id: Annotated[str, AfterValidator(str.strip)] | None = None
    oidc_client_secret: SecretStr | None = None
    oidc_scopes: Annotated[str, AfterValidator(_scopes)] = "openid email profile"
    oidc_groups_claim: Annotated[str, AfterValidator(str.strip)] = "groups"
    oidc_roles: Annotated[dict[str, list[str]], NoDecode, BeforeValidator(_roles)] = {}  # noqa: RUF012

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.model_fields_set and not (self.oidc_issuer and self.oidc_client_id):
            raise ValueError("Company sign-in needs both ORCHESTRATOR_OIDC_ISSUER and ORCHESTRATOR_OIDC_CLIENT_ID")
        return self

    def roles_of(self, groups: Collection[str]) -> frozenset[str] | None:
        """None if no group is mapped."""
        mapped = [roles for group, roles in self.oidc_roles.items() if group == EVERYBODY or group in groups]
        return frozenset(role for roles in mapped for role in roles) if mapped else None

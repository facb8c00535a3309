"""Which sign-in provider is set, read from the environment and checked at start-up."""

import re
from collections.abc import Collection
from typing import Annotated, Self
from urllib.parse import urlsplit
from uuid import UUID

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator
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
        valid = safe and url.hostname and url.port != 0 and not (url.query or url.fragment or url.username)
    except ValueError:
        valid = False
    if not valid or " " in text or not text.isprintable():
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


def _domains(given: object) -> list[str]:
    domains = [each.removeprefix("@") for each in str(given).lower().replace(",", " ").split()]
    if not domains or not all(re.fullmatch(r"[a-z0-9-]+(\.[a-z0-9-]+)+", each) for each in domains):
        raise ValueError("must be domains with commas between them, such as example.com, example.org")
    return domains


def _tenant(text: str) -> str:
    try:
        return str(UUID(text.strip()))
    except ValueError:
        raise ValueError("must be the Directory (tenant) ID, which is a GUID and not a domain name") from None


class OidcSettings(Environment):
    oidc_issuer: Annotated[str, AfterValidator(_issuer)] | None = None
    oidc_client_id: Annotated[str, AfterValidator(str.strip)] | None = None
    oidc_client_secret: SecretStr | None = None
    oidc_scopes: Annotated[str, AfterValidator(_scopes)] = "openid email profile"
    oidc_groups_claim: Annotated[str, AfterValidator(str.strip)] = "groups"
    oidc_roles: Annotated[dict[str, list[str]], NoDecode, BeforeValidator(_roles)] = {}  # noqa: RUF012
    oidc_allowed_domains: Annotated[list[str], NoDecode, BeforeValidator(_domains)] = Field([], validate_default=False)
    oidc_tenant: Annotated[str, AfterValidator(_tenant)] | None = None
    oidc_trusted_email_claim: Annotated[str, AfterValidator(str.strip)] | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.model_fields_set and not (self.oidc_issuer and self.oidc_client_id):
            raise ValueError("Company sign-in needs both ORCHESTRATOR_OIDC_ISSUER and ORCHESTRATOR_OIDC_CLIENT_ID")
        if self.oidc_trusted_email_claim and not self.oidc_tenant:
            raise ValueError("ORCHESTRATOR_OIDC_TRUSTED_EMAIL_CLAIM needs ORCHESTRATOR_OIDC_TENANT, the one to trust")
        return self

    @property
    def admits_any_account(self) -> bool:
        return EVERYBODY in self.oidc_roles and not (self.oidc_allowed_domains or self.oidc_tenant)

    def roles_of(self, groups: Collection[str]) -> frozenset[str] | None:
        """None if no group is mapped."""
        mapped = [roles for group, roles in self.oidc_roles.items() if group == EVERYBODY or group in groups]
        return frozenset(role for roles in mapped for role in roles) if mapped else None

"""Settings, read from the environment. Every process of a fleet takes the same ones."""

import json
import re
from typing import Annotated, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from orchestrator_client.durations import PositiveSeconds
from orchestrator_client.errors import SetupError

PREFIX = "ORCHESTRATOR_"
DEV_URL = "http://127.0.0.1:8000"
SHORTEST_SIGNING_KEY = 32
# 32 bytes in base64url.
_PUBLIC_KEY = "[A-Za-z0-9_-]{42}[AEIMQUYcgkosw048]"


class Environment(BaseSettings):
    """A group of settings. A field with no alias is `ORCHESTRATOR_` and its name in capitals."""

    model_config = SettingsConfigDict(env_prefix=PREFIX, env_ignore_empty=True, populate_by_name=True)

    @classmethod
    def load(cls) -> Self:
        try:
            return cls()
        except ValidationError as error:
            # Only names and causes: the values may be secrets.
            faults = [f"{_variable(each['loc'])}{each['msg'].removeprefix('Value error, ')}" for each in error.errors()]
            raise SetupError("\n".join(faults)) from None


def _variable(location: tuple[str | int, ...]) -> str:
    if not location:
        return ""
    name = str(location[0])
    return f"{name if name.isupper() else PREFIX + name.upper()}: " + "".join(
        f"{part}: " for part in location[1:2] if isinstance(part, str)
    )


class TransportOptions(BaseModel):
    """Celery's `broker_transport_options`. These three name a queue's keys on Redis; others pass through unchecked."""

    model_config = ConfigDict(extra="allow", strict=True)

    sep: Annotated[str, Field(min_length=1)] | None = None
    global_keyprefix: str | None = None
    priority_steps: Annotated[list[int], Field(min_length=1, max_length=256)] | None = None


def _from_json(value: object) -> object:
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError:
        raise ValueError('It must be a JSON object, with double quotes, such as {"sep": ":"}') from None


def _public_keys(value: object) -> object:
    kids = value.replace(",", " ").split() if isinstance(value, str) else value
    if isinstance(kids, list) and not all(re.fullmatch(_PUBLIC_KEY, kid) for kid in kids):
        raise ValueError("It takes each old key's `kid`, as `orchestrator audit keys` prints it, and no secret")
    return kids


def _approvers(value: object) -> object:
    """A setting that cannot be read stops the process, since it must not turn the rule off."""
    if not isinstance(value, str):
        return value
    named = [[part.strip() for part in each.partition(":")] for each in value.split(",") if each.strip()]
    if not named or any(
        kind not in ("role", "user") or not name or re.search(r"[{};]|\b(role|user):", name) for kind, _, name in named
    ):
        raise ValueError("It must list approvers, separated by commas, such as role:security,user:ann")
    return ["".join(each) for each in named]


class Settings(Environment):
    database_url: SecretStr | None = None
    database_timeout_seconds: PositiveSeconds = 10
    database_prepared_statements: bool = True
    broker_url: SecretStr | None = None
    broker_transport_options: Annotated[TransportOptions, NoDecode, BeforeValidator(_from_json)] = TransportOptions()
    signing_key: Annotated[SecretStr, Field(min_length=SHORTEST_SIGNING_KEY)] | None = None
    receipt_key: Annotated[SecretStr, Field(min_length=SHORTEST_SIGNING_KEY)] | None = None
    retired_keys: Annotated[list[str], NoDecode, BeforeValidator(_public_keys)] = []
    imports: str = ""
    lease_seconds: PositiveSeconds = 30
    tick_seconds: PositiveSeconds = 1
    public_url: str = DEV_URL
    change_approvers: Annotated[list[str], NoDecode, BeforeValidator(_approvers)] = []

    @property
    def modules(self) -> list[str]:
        return [name.strip() for name in self.imports.split(",") if name.strip()]

    def required(self, name: str) -> str:
        """A setting that a fleet cannot do without."""
        value: SecretStr | None = getattr(self, name)
        if value is None:
            raise SetupError(
                f"{PREFIX}{name.upper()} is not set, and a fleet needs it. "
                "To run on one machine with no setup, use `orchestrator dev`."
            )
        return value.get_secret_value()

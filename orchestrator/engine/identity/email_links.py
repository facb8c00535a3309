"""Signed links, each of which lets one person decide one stage of one activation until it expires."""

import hashlib
from dataclasses import dataclass

from itsdangerous import BadData, URLSafeSerializer

from orchestrator.core.gates.gate_stage import GateStage
from orchestrator.core.users import ASKED, User, user_tag
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity.access import Caller
from orchestrator.store.gates import gate_endings
from orchestrator.store.identity.users import find_user
from orchestrator_client import values
from orchestrator_client.errors import Unauthenticated

PATH = "/dashboard/decide"


@dataclass(frozen=True)
class Link:
    gate_stage: GateStage
    name: str
    # A digest of the address that it was sent to.
    mailbox: str
    issued_at: float
    expires_at: int


def to_run(engine: Engine, run_id: str) -> str:
    return f"{engine.settings.public_url.rstrip('/')}/dashboard/runs/{run_id}"


def to_decide(engine: Engine, gate_stage: GateStage, user: User, now: float, seconds: float) -> str:
    said = [gate_stage.run_id, gate_stage.number, gate_stage.stage, user.name, _mailbox(user), now, int(now + seconds)]
    # The last part keeps a mail program from taking a final `-` or `_` for punctuation.
    return f"{engine.settings.public_url.rstrip('/')}{PATH}/{_signer(engine).dumps(said)}/review"


def to_files(engine: Engine, link: Link) -> str:
    """Where the link's page gets its files. A PDF can learn its own address, so this token decides nothing."""
    gate_stage = link.gate_stage
    said = [gate_stage.run_id, gate_stage.number, gate_stage.stage, link.name, link.mailbox, link.issued_at]
    return f"{PATH}/{_signer(engine, for_files=True).dumps([*said, link.expires_at])}/files"


def read(engine: Engine, token: str, *, for_files: bool = False) -> Link:
    """The contents of a link that we signed, whether or not it is still valid."""
    try:
        run_id, number, stage, *rest = _signer(engine, for_files=for_files).loads(values.storable(token))
    except BadData:
        raise Unauthenticated("This link is not valid. Part of it may have been lost in copying.") from None
    return Link(GateStage(run_id, number, stage), *rest)


def holder(engine: Engine, link: Link) -> Caller:
    if engine.now() >= link.expires_at:
        raise Unauthenticated("This link has expired. Use the one in a later reminder, or sign in to decide.")
    with engine.database.connect() as connection:
        user = find_user(connection, link.name)
        # Enabling a user again must not hand their old links back to whoever took them.
        ended = gate_endings.user_disabled_since(connection, link.name, link.issued_at)
    if user is None or user.disabled or ended or _mailbox(user) != link.mailbox:
        raise Unauthenticated("This link no longer works, as its user was disabled or has a new email address.")
    return Caller(user, f"email-link:{user.email}", ASKED)


def _mailbox(user: User) -> str:
    return values.digest(user_tag(user.email or ""))[:8]


def _signer(engine: Engine, *, for_files: bool = False) -> URLSafeSerializer:
    key = engine.settings.required("signing_key")
    salt = "email-link-files" if for_files else "email-link"
    return URLSafeSerializer(key, salt=salt, signer_kwargs={"digest_method": hashlib.sha256})

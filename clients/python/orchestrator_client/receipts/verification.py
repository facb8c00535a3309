"""Checks a receipt, with no server."""

import time
from collections.abc import Iterable, Iterator, Mapping
from datetime import timedelta
from typing import Any

from Cryptodome.Signature import eddsa
from pydantic import ValidationError

from orchestrator_client import durations
from orchestrator_client.asking import encoding
from orchestrator_client.errors import InvalidReceipt, InvalidRequest
from orchestrator_client.receipts import digests, key_sets, tokens
from orchestrator_client.receipts.claims import Receipt
from orchestrator_client.values import JsonObject, NotJson

_CLOCK_MARGIN_SECONDS = 300
_PASSED_BY = {"waiver": "a waiver", "machine": "a machine", "timeout": "a timeout", "policy": "its policy alone"}


def verify(
    token: str | None,
    keys: key_sets.KeySource,
    *,
    workflow: str | None = None,
    gate: str | None = None,
    approvers: Iterable[str] = (),
    values: Mapping[str, Any] | None = None,
    subject: Mapping[str, Any] | None = None,
    prompt: str | None = None,
    max_age: float | str | timedelta | None = None,
) -> Receipt:
    """Returns the claims if the signature holds, people approved and all that is given matches.

    Otherwise it raises InvalidReceipt. `keys` is a server's `/.well-known/jwks.json`: its address, a file or its JSON.
    `gate` is a node's id. Give it if the workflow has several gates, since each one has its own receipt.
    With `prompt`, it must be the receipt of a request that was first asked in exactly those words.
    """
    names = [_user_name(each) for each in ([approvers] if isinstance(approvers, str) else approvers)]
    oldest = None if max_age is None else _seconds(max_age)
    wanted, about = _as_json("values", values or {}), None if subject is None else _as_json("subject", subject)
    receipt = _signed_claims((token or "").strip(), key_sets.load(keys))
    if reason := next(_objections(receipt, workflow, gate, names, wanted, about, prompt, oldest), None):
        raise _refusal(reason)
    return receipt


def _signed_claims(token: str, keys: tokens.PublicKeys) -> Receipt:
    if not token:
        raise _refusal("none was given")
    try:
        return Receipt.model_validate(tokens.read(token, keys, tokens.RECEIPT, _signature_holds))
    except tokens.BadToken as fault:
        raise _refusal(str(fault)) from None
    except ValidationError:
        raise _refusal("its claims are not those of a receipt") from None


def _signature_holds(key: bytes, message: bytes, signature: bytes) -> bool:
    try:
        eddsa.new(eddsa.import_public_key(key), "rfc8032").verify(message, signature)
    except ValueError:
        return False
    return True


def _objections(
    receipt: Receipt,
    workflow: str | None,
    gate: str | None,
    approvers: list[str],
    values: Mapping[str, Any],
    subject: Mapping[str, Any] | None,
    prompt: str | None,
    max_age: float | None,
) -> Iterator[str]:
    if not receipt.approved:
        yield f"the gate was not approved; its outcome is '{receipt.outcome}'"
    if receipt.by != "people":
        yield f"the gate was passed by {_PASSED_BY[receipt.by]}, not by people"
    if workflow is not None and receipt.workflow_id != workflow:
        actual = f"the workflow '{receipt.workflow_id}'" if receipt.workflow_id else "a request"
        yield f"it is for {actual}, not for '{workflow}'"
    if gate is not None and receipt.node_id != gate:
        yield f"it is for the gate '{receipt.node_id}', not for '{gate}'"
    if receipt.workflow_id is None and not approvers:
        yield "it is for a request, whose maker chose the policy; name an approver who must have voted"
    voters = {vote.actor for vote in receipt.votes}
    yield from (f"it has no vote by '{name}'" for name in approvers if name not in voters)
    for key, value in values.items():
        if key not in receipt.values_sha256:
            yield f"'{key}' is not among the signed values"
        elif receipt.values_sha256[key] != digests.sha256(value):
            yield f"another value was signed for '{key}'"
    if subject is not None and receipt.subject_sha256 != digests.sha256(subject):
        yield "another subject was signed" if receipt.subject_sha256 else "it has no subject"
    if prompt is not None and receipt.prompt_sha256 != digests.sha256(prompt):
        yield "that prompt was not signed"
    if max_age is not None and time.time() - receipt.iat > max_age:
        yield f"it is older than {durations.in_words(max_age)}"
    if max_age is not None and receipt.iat - time.time() > _CLOCK_MARGIN_SECONDS:
        yield "it is dated in the future, so its age is unknown"


def _as_json(name: str, given: object) -> JsonObject:
    """Converts it to JSON in the same way as `ask`, so that the digests match."""
    try:
        encoded = encoding.encode(given)
    except NotJson as fault:
        raise InvalidRequest(f"{name}: {fault}") from None
    if not isinstance(encoded, dict):
        raise InvalidRequest(f"{name} must be an object, with keys")
    return encoded


def _user_name(approver: str) -> str:
    if approver.startswith("role:"):
        raise InvalidRequest(f"A receipt names users and not their roles, so '{approver}' cannot be checked")
    return approver.removeprefix("user:")


def _seconds(age: float | str | timedelta) -> float:
    try:
        return durations.parse(age.total_seconds() if isinstance(age, timedelta) else age)
    except ValueError:
        raise InvalidRequest(f"The greatest age must be seconds, or text such as 30m or 2d, not {age!r}") from None


def _refusal(reason: str) -> InvalidReceipt:
    return InvalidReceipt(f"The receipt is refused: {reason}")

"""Signs the receipts of gates that a process without the key decided.

Anybody who can write to the database could have stored such claims. So the receipt says that it was signed late, and
one that `verify` would accept is also entered in the audit trail.
"""

import logging
from dataclasses import replace

from orchestrator.core.gates.records import Receipt
from orchestrator.core.run import Actor, activation_id
from orchestrator.engine.engine import Engine
from orchestrator.store import rows
from orchestrator.store.audit import receipts
from orchestrator_client.receipts import claims, tokens
from orchestrator_client.values import JsonObject

log = logging.getLogger(__name__)

_SIGNER = Actor("system:receipts")
_RECEIPTS_AT_ONCE = 100
_CLOCK_MARGIN_SECONDS = 60


def sign(engine: Engine, run_id: str | None = None) -> int:
    """Signs one batch of waiting receipts, of that run or of any. Returns the size of the batch."""
    if not engine.keyring.can_sign:
        return 0
    with engine.database.connect() as connection:
        waiting = receipts.unsigned(connection, run_id, _RECEIPTS_AT_ONCE)
    if not waiting:
        return 0
    now = engine.now()
    with engine.database.transaction() as connection:
        for of_run, seq, body in sorted(waiting):
            try:
                receipt = rows.RECEIPT.load(body)
                said = _checked_claims(engine, of_run, receipt, now)
            except ValueError:
                log.error("The stored receipt %s of run %s is damaged, and is not signed", seq, of_run)
                receipts.settle(connection, of_run, seq, Receipt(seq, 0, "", None, None))
                continue
            signed = replace(receipt, token=engine.keyring.sign(said, tokens.RECEIPT), claims=None)
            if receipts.settle(connection, of_run, seq, signed) and said["approved"] and said["by"] == "people":
                engine.audit(connection, now, "receipt_signed_late", _SIGNER, run_id=of_run, activation_id=said["jti"])
    return len(waiting)


def _checked_claims(engine: Engine, run_id: str, receipt: Receipt, now: float) -> JsonObject:
    """The stored claims without any unknown ones. Raises ValueError if they are of another gate or from the future."""
    stored = {name: value for name, value in (receipt.claims or {}).items() if name in claims.Receipt.model_fields}
    said = stored | {"iss": engine.settings.public_url, "signed_late_at": int(now)}
    read = claims.Receipt.model_validate(said)
    if (read.run_id, read.jti) != (run_id, activation_id(run_id, receipt.number)):
        raise ValueError("It is of another gate")
    if not read.iat <= now + _CLOCK_MARGIN_SECONDS:
        raise ValueError("It is from the future")
    return said

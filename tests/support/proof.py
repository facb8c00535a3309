"""Benches with and without the key, and what tests of receipts and seals do with them."""

import copy

import jwt

from orchestrator.engine.commands import sealing
from orchestrator.engine.engine import Engine
from orchestrator.engine.queries.audit import receipts, sealed_trail
from orchestrator.proof import verification
from orchestrator.settings import Settings

KEY = "a secret that is long enough for signing"


def with_settings(bench, **settings):
    """Another process on the bench's database, broker and clock."""
    other = copy.copy(bench)
    other.engine = Engine(bench.engine.database, bench.broker, Settings(**settings), clock=lambda: bench.now)
    return other


def tokens(bench, run_id):
    return [each.token for each in receipts.of_run(bench.engine, bench.admin, run_id).items]


def decoded(token, key_set):
    """By PyJWT, which the product does not use."""
    key = jwt.PyJWKSet.from_dict(key_set)[jwt.get_unverified_header(token)["kid"]].key
    return jwt.decode(token, key, ["EdDSA"], options={"verify_iat": False})  # The bench's clock is its own.


def claims(bench, run_id):
    return [decoded(token, bench.engine.keyring.key_set()) for token in tokens(bench, run_id)]


def seal(bench):
    return sealing.seal_all(bench.engine)


def verify_trail(bench, checkpoint=None):
    with bench.engine.database.snapshot() as connection:
        return verification.verify(sealed_trail.items(connection), bench.engine.keyring.trusted, checkpoint)

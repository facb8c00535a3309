"""`verify` refuses all but a receipt of people's approval, and says why. PyJWT signs the tokens here."""

import hashlib
import json
import time
from decimal import Decimal

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from jwt.algorithms import OKPAlgorithm

from orchestrator_client import verify
from orchestrator_client.errors import InvalidReceipt, InvalidRequest, SetupError
from support.outside.services import HttpService, Reply

KEY, STRANGER = Ed25519PrivateKey.generate(), Ed25519PrivateKey.generate()
KEYS = {"keys": [{"kty": "RSA", "kid": "other"}, OKPAlgorithm.to_jwk(KEY.public_key(), as_dict=True) | {"kid": "ours"}]}


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def token(key=KEY, algorithm="EdDSA", headers=None, **changes):
    claims = {
        "iss": "https://example.com",
        "iat": int(time.time()) - 100,
        "jti": "r-1",
        "run_id": "r",
        "workflow_id": "pay",
        "workflow_version": 1,
        "definition_sha256": "0",
        "node_id": "review",
        "approved": True,
        "outcome": "approved",
        "by": "people",
        "subject_sha256": sha256('{"id":1,"type":"t"}'),
        "votes": [{"actor": "ann", "on_behalf_of": "fay", "stage": 0, "at": "2027-01-01T00:00:00Z"}],
        "values_sha256": {"n": sha256("1"), "price": sha256('"1.50"'), "id": sha256('{"$int":"9007199254740993"}')},
    }
    return jwt.encode(claims | changes, key, algorithm, {"kid": "ours"} if headers is None else headers)


def test_a_receipt_passes_with_all_that_it_signed():
    values = {"n": 1.0, "price": Decimal("1.50"), "id": 2**53 + 1}
    wanted = {"workflow": "pay", "approvers": ["user:ann"], "subject": {"type": "t", "id": 1}, "max_age": "1h"}
    assert verify(f" {token()}\r\n", KEYS, values=values, **wanted).jti == "r-1"


@pytest.mark.parametrize(
    ("given", "wanted", "why"),
    [
        (token(approved=False, outcome="rejected"), {}, "was not approved"),
        (token(by="timeout"), {}, "passed by a timeout"),
        (token(), {"workflow": "other"}, "for the workflow 'pay'"),
        (token(), {"workflow": ""}, "for the workflow 'pay'"),
        (token(workflow_id=None), {}, "name an approver"),
        (token(workflow_id=None), {"workflow": "pay", "approvers": ["ann"]}, "for a request"),
        (token(), {"approvers": ["ann", "fay"]}, "no vote by 'fay'"),
        (token(), {"values": {"n": True}}, "another value was signed for 'n'"),
        (token(), {"values": {"id": 2**53}}, "another value was signed for 'id'"),
        (token(), {"values": {"absent": None}}, "'absent' is not among"),
        (token(), {"subject": {}}, "another subject"),
        (token(subject_sha256=None), {"subject": {"type": "t"}}, "has no subject"),
        (token(prompt_sha256=sha256('"Pay?"')), {"prompt": "Delete?"}, "that prompt was not signed"),
        (token(), {"prompt": "Pay?"}, "that prompt was not signed"),
        (token(), {"max_age": 60}, "older than 1m"),
        (token(), {"max_age": 0}, "older than 0s"),
        (token(iat=int(time.time()) + 86_400), {"max_age": 60}, "dated in the future"),
        (token(None, "none"), {}, "algorithm is 'none'"),
        (token(KEY.public_key().public_bytes_raw(), "HS256"), {}, "algorithm is 'HS256'"),
        (token(headers={"kid": "unknown"}), {}, "names the key 'unknown'"),
        (token(headers={}), {}, "names no key"),
        (token(STRANGER), {}, "signature does not hold"),
        (token(STRANGER, headers={"kid": "ours", "jwk": OKPAlgorithm.to_jwk(STRANGER.public_key())}), {}, "not hold"),
        (token().rpartition(".")[0] + ".", {}, "signature does not hold"),
        (token(headers={"kid": "ours", "typ": "seal"}), {}, "another type"),
        (token(approved="false"), {}, "not those of a receipt"),
        *((bad, {}, "not a signed token") for bad in ("a.b.c", "é", "W10.W10.", token() + "=", token() + ".x")),
        (None, {}, "none was given"),
    ],
    ids=lambda each: each if isinstance(each, str) and len(each) < 40 else "",
)
def test_any_other_is_refused_with_the_reason(given, wanted, why):
    with pytest.raises(InvalidReceipt, match=why):
        verify(given, KEYS, **wanted)


@pytest.mark.parametrize("wanted", [{"approvers": ["role:finance"]}, {"max_age": "soon"}, {"values": {"n": object()}}])
def test_what_cannot_be_checked_is_refused(wanted):
    with pytest.raises(InvalidRequest):
        verify(token(), KEYS, **wanted)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_keys_may_be_a_file_as_any_shell_saves_it(tmp_path, encoding):
    (tmp_path / "keys.json").write_text(json.dumps(KEYS), encoding=encoding)
    assert verify(token(), tmp_path / "keys.json").approved


@pytest.mark.parametrize(
    "text",
    ["", "<html>", "[]", '{"keys": []}', '{"keys": [1]}', '{"keys": [{"crv": "Ed25519", "kid": "a", "x": "AA"}]}'],
)
def test_a_bad_key_file_is_named(tmp_path, text):
    (tmp_path / "keys.json").write_text(text)
    with pytest.raises(SetupError, match=r"keys\.json is not a set of Ed25519 public keys"):
        verify(token(), tmp_path / "keys.json")
    with pytest.raises(SetupError, match="Cannot read the keys"):
        verify(token(), tmp_path / "absent.json")


def test_keys_on_this_machine_are_not_fetched_through_a_proxy(monkeypatch):
    with HttpService() as server, HttpService() as proxy:
        server.default = Reply(200, json.dumps(KEYS))
        for name, value in {"http_proxy": proxy.url, "no_proxy": "", "NO_PROXY": ""}.items():
            monkeypatch.setenv(name, value)
        assert (verify(token(), server.url).jti, proxy.requests) == ("r-1", [])

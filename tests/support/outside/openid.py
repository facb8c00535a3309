"""An OpenID provider on loopback. Authlib's server speaks the protocol, and demands PKCE and a nonce."""

import secrets
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from types import SimpleNamespace

import flask
import httpx2
from authlib.integrations.flask_oauth2 import AuthorizationServer
from authlib.oauth2.rfc6749 import AuthorizationCodeGrant, ClientMixin
from authlib.oauth2.rfc7636 import CodeChallenge
from authlib.oidc.core import AuthorizationCodeMixin, AuthorizationSessionMixin, OpenIDCode, UserInfo
from joserfc import jwt
from joserfc.jwk import KeySet, RSAKey
from werkzeug.serving import make_server

from support.waiting import PATIENCE

_PAGE = """<form method="post"><input name="sub" placeholder="sub">
<button>Authorize</button><button name="deny">Deny</button></form>"""


@dataclass
class _Client(ClientMixin):
    id: str
    secret: str
    callback: str
    method: str

    def get_client_id(self):
        return self.id

    def get_allowed_scope(self, scope):
        return scope

    def check_redirect_uri(self, redirect_uri):
        return redirect_uri == self.callback

    def check_client_secret(self, client_secret):
        return client_secret == self.secret

    def check_endpoint_auth_method(self, method, endpoint):
        return method == self.method

    def check_response_type(self, response_type):
        return response_type == "code"

    def check_grant_type(self, grant_type):
        return grant_type == "authorization_code"


class _Code(SimpleNamespace, AuthorizationCodeMixin):
    def get_redirect_uri(self):
        return self.redirect_uri

    def get_scope(self):
        return self.scope

    def get_nonce(self):
        return self.nonce

    def get_auth_time(self):
        return None


@dataclass
class _SignedIn(AuthorizationSessionMixin):
    user: dict | None

    def get_user(self):
        return self.user

    def get_interaction_time(self, request, interaction):
        return int(time.time())


class _Grant(AuthorizationCodeGrant):
    TOKEN_ENDPOINT_AUTH_METHODS = ("client_secret_basic", "client_secret_post", "none")

    def save_authorization_code(self, code, request):
        self.server.codes[code] = _Code(**request.payload.data, code=code, user=request.user)

    def query_authorization_code(self, code, client):
        found = self.server.codes.get(code)
        return found if found and found.client_id == client.id else None

    def delete_authorization_code(self, authorization_code):
        del self.server.codes[authorization_code.code]

    def authenticate_user(self, authorization_code):
        return authorization_code.user


class _IdToken(OpenIDCode):
    def exists_nonce(self, nonce, request):
        return False

    def get_client_claims(self, client):
        return {"iss": flask.request.host_url.rstrip("/")}

    def generate_user_info(self, user, scope, claims):
        return UserInfo(user)


class _Pkce(CodeChallenge):
    SUPPORTED_CODE_CHALLENGE_METHOD = ("S256",)

    def is_code_challenge_required(self, request):
        return True


class Provider(AuthorizationServer):
    """`changes` rewrite its JSON answers, by path."""

    def __init__(self):
        self.app = flask.Flask(__name__)
        super().__init__(self.app)
        self.changes, self.codes, self._clients, self._accounts, self._holders = {}, {}, {}, {}, {}
        self.rotate_keys()
        self.register_grant(_Grant, [_IdToken(require_nonce=True), _Pkce()])
        self.app.get("/.well-known/openid-configuration")(self._metadata)
        self.app.route("/authorize", methods=["GET", "POST"])(self._authorize)
        self.app.post("/token")(self.create_token_response)
        self.app.get("/jwks", endpoint="jwks")(lambda: self._keys.as_dict(private=False))
        self.app.get("/userinfo", endpoint="userinfo")(lambda: self._holders[flask.request.authorization.token])
        self.app.after_request(self._rewrite)

    def rotate_keys(self):
        self._keys = KeySet([RSAKey.generate_key(2048, auto_kid=True)])

    def altered(self, token, **claims):
        """The token endpoint's answer, with other claims in its ID token and a sound signature."""
        decoded = jwt.decode(token["id_token"], self._keys)
        return token | {"id_token": jwt.encode(decoded.header, decoded.claims | claims, self._keys)}

    def account(self, subject, **claims):
        self._accounts[subject] = claims | {"sub": subject}

    def register(self, url, method="client_secret_basic"):
        """The variables of a new client."""
        client = _Client(secrets.token_hex(8), secrets.token_hex(16), f"{url}/dashboard/oidc/callback", method)
        self._clients[client.id] = client
        return {
            "ORCHESTRATOR_OIDC_ISSUER": self.url,
            "ORCHESTRATOR_OIDC_CLIENT_ID": client.id,
            "ORCHESTRATOR_OIDC_CLIENT_SECRET": "" if method == "none" else client.secret,
            "ORCHESTRATOR_OIDC_ROLES": '{"Finance team": "finance", "IT": ["operator", "auditor"]}',
        }

    def query_client(self, client_id):
        return self._clients.get(client_id)

    def save_token(self, token, request):
        self._holders[token["access_token"]] = request.user

    def resolve_jwks(self, *_):
        return self._keys

    def _metadata(self):
        issuer = flask.request.host_url.rstrip("/")
        paths = {"authorization_endpoint": "authorize", "token_endpoint": "token", "userinfo_endpoint": "userinfo"}
        return {"issuer": issuer, "jwks_uri": f"{issuer}/jwks"} | {name: f"{issuer}/{to}" for name, to in paths.items()}

    def _authorize(self):
        if flask.request.method == "GET":
            return _PAGE
        user = None if "deny" in flask.request.form else self._accounts[flask.request.form["sub"]]
        return self.create_authorization_response(
            grant_user=user, grant=self.get_consent_grant(session=_SignedIn(user))
        )

    def _rewrite(self, response):
        change = self.changes.get(flask.request.path)
        return flask.make_response(change(response.json)) if change else response


@contextmanager
def running():
    provider = Provider()
    server = make_server("127.0.0.1", 0, provider.app, threaded=True)
    # Another site than the console's 127.0.0.1, as far as cookies go.
    provider.url = f"http://localhost:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        with httpx2.Client(timeout=PATIENCE, trust_env=False) as provider.http:
            yield provider
    finally:
        server.shutdown()
        server.server_close()

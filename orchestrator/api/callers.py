"""Who a request comes from."""

from urllib.parse import urlsplit

from starlette.requests import Request

from orchestrator.engine.identity import access
from orchestrator.engine.identity.access import Caller
from orchestrator_client.errors import Forbidden, Unauthenticated
from orchestrator_client.loopback import LOOPBACK

LOCAL_USER = "local"
LOCAL_AGENT = "local-agent"

_PROXY_HEADERS = ("forwarded", "via", "x-real-ip", "cf-connecting-ip", "true-client-ip")


def identify(request: Request, tokenless: str = LOCAL_USER) -> Caller:
    """Reads the database, so it belongs on a thread. Under `dev`, a request with no token is the user `tokenless`."""
    engine = request.app.state.engine
    if "authorization" in request.headers:
        scheme, _, token = request.headers["authorization"].partition(" ")
        if scheme.lower() == "bearer":
            return access.authenticate(engine, token.strip())
    elif request.app.state.dev:
        require_local(request)
        return access.acting_as(engine, tokenless)
    raise Unauthenticated("Send an API key as `Authorization: Bearer <token>`. `orchestrator key create` makes one.")


def require_local(request: Request) -> None:
    """Neither a web page nor a tunnel may use what `dev` grants to whoever sits at this machine."""
    headers = request.headers
    host = headers.get("host", "")
    try:
        on_loopback = urlsplit(f"//{host}").hostname in LOOPBACK
    except ValueError:
        on_loopback = False
    proxied = any(name in _PROXY_HEADERS or name.startswith("x-forwarded-") for name in headers)
    if not on_loopback or proxied or headers.get("origin", f"http://{host}") != f"http://{host}":
        raise Forbidden(
            "Without a key, `dev` answers only requests from this machine, with no foreign Host or Origin "
            "and through no proxy. Send an API key."
        )

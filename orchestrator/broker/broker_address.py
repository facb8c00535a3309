"""Reads ORCHESTRATOR_BROKER_URL, and the TLS options in it."""

import ssl
from dataclasses import dataclass
from typing import Any
from urllib.parse import SplitResult, parse_qsl, urlencode, urlsplit

from orchestrator_client.errors import SetupError

_SCHEMES = ("redis", "rediss", "amqp", "amqps", "pyamqp", "memory")
# Named as in a rediss:// URL. py-amqp takes them without the prefix.
_AMQP_TLS_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")


@dataclass(frozen=True)
class BrokerAddress:
    scheme: str
    url: str
    # Celery's `broker_use_ssl`.
    amqp_tls: dict[str, Any] | None = None


def parse(url: str) -> BrokerAddress:
    scheme = url.partition("://")[0]
    if scheme not in _SCHEMES:
        raise SetupError("ORCHESTRATOR_BROKER_URL must start with redis://, rediss://, amqp:// or amqps://")
    parts = _split(url)
    query = dict(parse_qsl(parts.query))
    if scheme == "amqps":
        # py-amqp checks the certificate's host name only if it is given one.
        tls: dict[str, Any] = {"cert_reqs": ssl.CERT_REQUIRED, "server_hostname": parts.hostname or "localhost"}
        tls |= {name.removeprefix("ssl_"): query.pop(name) for name in _AMQP_TLS_FILES if name in query}
        if any(name.startswith("ssl") for name in query):  # kombu would put it in the place of all the above.
            raise SetupError(
                f"In ORCHESTRATOR_BROKER_URL, the TLS options of amqps:// are {', '.join(_AMQP_TLS_FILES)}"
            )
        return BrokerAddress(scheme, url.partition("?")[0] + (f"?{urlencode(query)}" if query else ""), tls)
    checked = query.get("ssl_cert_reqs") in ("required", "CERT_REQUIRED")
    if scheme == "rediss" and checked and "ssl_check_hostname" not in query:
        url += "&ssl_check_hostname=true"  # Before version 6, redis-py does not check it by default.
    return BrokerAddress(scheme, url)


def _split(url: str) -> SplitResult:
    """kombu would take part of an unescaped password for a port or a path, and quote it in its error."""
    try:
        parts = urlsplit(url)
        if parts.port != 0 and "@" not in parts.path + parts.query + parts.fragment:
            return parts
    except ValueError:
        pass
    raise SetupError(
        "ORCHESTRATOR_BROKER_URL is not a URL such as redis://:password@host:6379/0. "
        "In a password, write / as %2F, # as %23, ? as %3F and [ as %5B."
    )

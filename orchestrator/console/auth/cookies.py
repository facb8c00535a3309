"""Signed cookies, which scripts cannot read and other sites cannot send with a form."""

import hashlib
from dataclasses import dataclass

from fastapi import Request, Response
from itsdangerous import BadData, URLSafeTimedSerializer

from orchestrator_client.values import Json


@dataclass(frozen=True)
class SignedCookie:
    name: str
    seconds: int

    def read(self, request: Request) -> Json:
        """None if it is missing, expired or not ours."""
        try:
            return self._signer(request).loads(request.cookies.get(self._full_name(request), ""), max_age=self.seconds)
        except BadData:
            return None

    def write(self, request: Request, response: Response, value: Json) -> None:
        self._set(request, response, self._signer(request).dumps(value), self.seconds)

    def clear(self, request: Request, response: Response) -> None:
        self._set(request, response, "", 0)

    def _set(self, request: Request, response: Response, text: str, seconds: int) -> None:
        name = self._full_name(request)
        response.set_cookie(name, text, max_age=seconds, secure=_over_https(request), httponly=True, samesite="lax")

    def _full_name(self, request: Request) -> str:
        """The prefix keeps a neighbouring subdomain from planting a cookie of this name."""
        return f"{'__Host-' if _over_https(request) else ''}orchestrator_{self.name}"

    def _signer(self, request: Request) -> URLSafeTimedSerializer:
        key = request.app.state.engine.settings.required("signing_key")
        return URLSafeTimedSerializer(key, f"cookie:{self.name}", signer_kwargs={"digest_method": hashlib.sha256})


def _over_https(request: Request) -> bool:
    """Also checks the public address, since a proxy that terminates TLS may not pass the scheme on."""
    return request.url.scheme == "https" or request.app.state.engine.settings.public_url.lower().startswith("https:")

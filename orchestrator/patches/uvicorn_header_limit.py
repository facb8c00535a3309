"""Uvicorn's fast HTTP parser, with the limit on a request's line and headers that only its slow one has.

Without a limit, anybody could fill the server's memory before showing a key. Uvicorn has no option for it, so this
overrides the protocol's callbacks.
"""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

HEAD_BYTES = 64 * 1024


class LimitedHttp(HttpToolsProtocol):
    # Received since the last head ended or the last piece of a body came, so trailers count too.
    _head_bytes = 0

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response("The request's line and headers are too large.")

    def on_headers_complete(self) -> None:
        self._head_bytes = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

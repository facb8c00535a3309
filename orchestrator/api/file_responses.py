"""Serves a stored file so that it cannot run script on our origin."""

import unicodedata
from urllib.parse import quote

from fastapi.responses import StreamingResponse

from orchestrator.engine.engine import Engine
from orchestrator.engine.files import downloads, uploads
from orchestrator.store.files.contents import File

_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    # An erased file must not live on in a cache.
    "Cache-Control": "no-store",
}
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src 'self'; frame-ancestors 'self'; sandbox"
# Some browsers do not start their PDF viewer in a sandbox. The viewer runs a PDF's scripts in an origin of its own.
_PDF_POLICY = "default-src 'none'; style-src 'unsafe-inline'; object-src 'self'; frame-ancestors 'self'"


def of(engine: Engine, file: File, *, save: bool = False) -> StreamingResponse:
    """Only a PDF or a raster image is shown by the browser, and not even those with `save`."""
    disposition = "attachment" if save or file.media_type == uploads.DOWNLOAD else "inline"
    # Characters that reorder text could disguise the name's ending.
    name = "".join("_" if unicodedata.category(each) == "Cf" else each for each in file.name)
    headers = _HEADERS | {
        "Content-Disposition": f"{disposition}; filename*=UTF-8''{quote(name, safe='')}",
        "Content-Length": str(file.size),
        "Content-Security-Policy": _PDF_POLICY if file.media_type == uploads.PDF else _POLICY,
    }
    return StreamingResponse(downloads.chunks(engine, file), headers=headers, media_type=file.media_type)

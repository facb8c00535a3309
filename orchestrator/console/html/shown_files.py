"""Filters with which templates link to files, and show PDFs and images in place."""

from contextvars import ContextVar
from urllib.parse import quote

from fastapi import Request

from orchestrator.engine.files import downloads, uploads
from orchestrator_client import files
from orchestrator_client.values import Json, JsonObject

# In one value. The rest are links.
_MOST_PREVIEWS = 6

# The request whose page is being rendered. Imported macros cannot see it otherwise.
current_request: ContextVar[Request] = ContextVar("current_request")


def address(file: JsonObject) -> str:
    """A page that has no session, such as that of a link in an email, sets `files_at` to a route of its own."""
    files_at = getattr(current_request.get().state, "files_at", "/dashboard/files")
    return f"{files_at}/{quote(file[files.KEY], safe='')}"


def previews(value: Json) -> list[tuple[JsonObject, str]]:
    """The files in a value that a browser can show, each with `pdf` or `image`."""
    found = {each[files.KEY]: each for each in files.mentioned(value) if files.is_file(each)}
    if not found:
        return []
    stored = downloads.described(current_request.get().app.state.engine, found)
    kinds = [
        (file, stored[key].media_type) for key, file in found.items() if key in stored and stored[key].value == file
    ]
    shown = [(file, "pdf" if kind == uploads.PDF else "image") for file, kind in kinds if kind != uploads.DOWNLOAD]
    return shown[:_MOST_PREVIEWS]

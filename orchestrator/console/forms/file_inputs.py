"""Stores the files that come with a form, and puts their objects in the form's text.

A file input `NAME-file`, or `NAME-files` for several, fills the hidden field `NAME`. From then on the file is text like
any other field's, so it survives a refusal and the confirmation of an edit without being chosen again.
"""

import hashlib
from collections import defaultdict

from fastapi import Request
from starlette.datastructures import FormData, UploadFile

from orchestrator.engine.engine import Engine
from orchestrator.engine.files import uploads
from orchestrator.engine.identity.access import Caller
from orchestrator_client import files, limits, values
from orchestrator_client.errors import InvalidRequest
from orchestrator_client.values import JsonObject

MOST_FILES = 100


def may_be_large(request: Request) -> bool:
    """Whether the body may be past the limit for forms without files."""
    multipart = request.headers.get("content-type", "").startswith("multipart/form-data")
    return multipart and int(request.headers.get("content-length", limits.FORM_BYTES)) > limits.BODY_BYTES


def chosen(sent: FormData) -> list[tuple[str, UploadFile]]:
    """A browser also sends the inputs in which nothing was chosen."""
    return [(name, each) for name, each in sent.multi_items() if isinstance(each, UploadFile) and each.filename]


def stored(engine: Engine, caller: Caller, sent: FormData, address: str) -> dict[str, str]:
    """The text for each field that got a file. A second copy of the form gets the same text."""
    key = values.digest([address, str(sent.get("once")), str(sent.get("activation_id"))])
    for name, each in chosen(sent):
        if not name.endswith(("-file", "-files")):
            raise InvalidRequest("The form has a file in a field that takes none")
        files.check_size(each.size or 0)
    by_input: dict[str, list[JsonObject]] = defaultdict(list)
    for name, each in chosen(sent):
        by_input[name].append(_stored(engine, caller, each, key))
    return {
        name.rpartition("-")[0]: values.dumps(issued if name.endswith("-files") else issued[0])
        for name, issued in by_input.items()
    }


def _stored(engine: Engine, caller: Caller, sent: UploadFile, key: str) -> JsonObject:
    name, sha256 = sent.filename or "", hashlib.file_digest(sent.file, "sha256").hexdigest()  # type: ignore[call-overload]
    # A repeated form reuses its first upload. Once the gate has closed, its sender may no longer be allowed to upload.
    if earlier := uploads.earlier_copy(engine, uploads.retry_key(caller.user.name, key, name, sha256)):
        return earlier
    sent.file.seek(0)
    return uploads.begin(engine, caller, name, key).read_from(sent.file)

"""Serves the files that the console's pages link to."""

from fastapi import Response

from orchestrator.api import file_responses
from orchestrator.console import routing
from orchestrator.console.routing import Visit
from orchestrator.engine.files import downloads

router = routing.router("/files")


@router.get("/{file_id}")
def file_contents(visit: Visit, file_id: str, save: bool = False) -> Response:
    return file_responses.of(visit.engine, downloads.find_anywhere(visit.engine, visit.caller, file_id), save=save)

"""Files kept in memory, for `orchestrator.testing`. Every run of a sandbox may use every file that it issued."""

import hashlib
import io
from typing import BinaryIO

from orchestrator.core.step_errors import after_work
from orchestrator.engine.files import admission
from orchestrator.tools.step import StepError
from orchestrator_client import files, limits, values
from orchestrator_client.errors import InvalidRequest
from orchestrator_client.values import Json, JsonObject


class MemoryFiles:
    def __init__(self) -> None:
        # By a digest of the object that was issued.
        self._contents: dict[str, bytes] = {}

    def save(self, name: str, source: BinaryIO) -> JsonObject:
        data = source.read(limits.FILE_BYTES + 1)
        files.check_size(len(data))
        file = {
            files.KEY: f"file_{len(self._contents) + 1:032x}",
            "name": files.checked_name(name),
            "size": len(data),
            "sha256": hashlib.sha256(data).hexdigest(),
        }
        self._contents[values.digest(file)] = data
        return file

    def open(self, file: JsonObject) -> BinaryIO | None:
        data = self._contents.get(values.digest(file))
        return None if data is None else io.BytesIO(data)

    def check(self, given: Json) -> None:
        if refusal := self._refusal(files.mentioned(given)):
            raise InvalidRequest(refusal)

    def check_output(self, output: Json) -> None:
        if refusal := self._refusal(files.claimed(output)):
            raise StepError(after_work(f"The step's output is refused. {refusal}"), permanent=True)

    def _refusal(self, wanted: list[JsonObject]) -> str | None:
        return next((admission.refusal(each) for each in wanted if values.digest(each) not in self._contents), None)

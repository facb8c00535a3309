"""Implements a tool's `ctx.open_file` and `ctx.save_file` on a worker."""

from dataclasses import dataclass
from typing import BinaryIO

from orchestrator.engine.engine import Engine
from orchestrator.engine.files import downloads
from orchestrator.engine.files.uploads import Upload
from orchestrator.store.files import holders
from orchestrator_client import files
from orchestrator_client.values import JsonObject


@dataclass(frozen=True)
class StepFiles:
    engine: Engine
    run_id: str

    def open(self, file: JsonObject) -> BinaryIO | None:
        found = downloads.held_by(self.engine, self.run_id, [file[files.KEY]]).get(file[files.KEY])
        return downloads.opened(self.engine, found) if found and found.value == file else None

    def save(self, name: str, source: BinaryIO) -> JsonObject:
        """The run holds it at once, so that erasing the run removes it. It still expires unless a step returns it."""
        file = Upload(self.engine, name, uploaded_by=None).read_from(source)
        with self.engine.database.transaction() as connection:
            holders.add(connection, self.run_id, [file[files.KEY]])
        return file

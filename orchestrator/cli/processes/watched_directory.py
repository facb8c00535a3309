"""`dev --watch`: applies a directory's workflow files as they are saved."""

import threading
import time
from contextlib import suppress
from pathlib import Path

from orchestrator.cli import output
from orchestrator.cli.commands.workflows import report_saved
from orchestrator.definition.reading import files
from orchestrator.engine.commands import workflows
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity.access import Caller
from orchestrator_client.errors import OrchestratorError, SetupError, Unavailable

_POLL_SECONDS = 0.2
_SUFFIXES = (".yaml", ".yml", ".json")

Stamps = dict[Path, tuple[int, int, int]]


class WatchedDirectory:
    def __init__(self, directory: Path) -> None:
        if not directory.is_dir():
            raise SetupError(f"--watch takes a directory of workflow files, and {directory} is not one")
        self._directory = directory
        self._applied: Stamps = {}
        self._ids: dict[Path, str] = {}

    def start(self, engine: Engine) -> None:
        """Returns once the files that are there now have been applied."""
        output.say(f"\nWatching {self._directory} for workflow files.")
        self._apply_changed(engine, self._stamps())
        threading.Thread(target=self._follow, args=[engine], name="watch", daemon=True).start()

    def _follow(self, engine: Engine) -> None:
        before: Stamps = {}
        while True:
            time.sleep(_POLL_SECONDS)
            now = self._stamps()
            self._ids = {file: workflow_id for file, workflow_id in self._ids.items() if file in now}
            # A file that is still changing may be half written.
            self._apply_changed(engine, {file: stamp for file, stamp in now.items() if before.get(file) == stamp})
            before = now

    def _apply_changed(self, engine: Engine, stamps: Stamps) -> None:
        for file, stamp in stamps.items():
            if self._applied.get(file) != stamp:
                try:
                    self._apply(engine, file)
                except Unavailable:
                    continue  # The next look tries again.
                except OrchestratorError as error:
                    output.say(error.message, err=True)
                self._applied[file] = stamp

    def _apply(self, engine: Engine, file: Path) -> None:
        checked = files.check_file(file)
        saved = workflows.save(engine, Caller.system("watch"), files.load(file))
        report_saved(file, saved, checked.warnings)
        self._ids[file] = saved.id
        for twin in (other for other, each in self._ids.items() if each == saved.id and other != file):
            output.say(f"warning: {file} replaces {twin}, which has the same id; give one another `id`", err=True)

    def _stamps(self) -> Stamps:
        stamps = {}
        # Editors keep their drafts in hidden files, and `workflow schema` is often saved beside the workflows.
        for file in sorted(self._directory.glob("[!.]*")):
            if file.suffix.lower() in _SUFFIXES and not file.name.endswith(".schema.json"):
                with suppress(OSError):  # Editors save by removing and renaming.
                    found = file.stat()
                    if file.is_file():
                        stamps[file] = (found.st_ctime_ns, found.st_size, found.st_ino)
        return stamps

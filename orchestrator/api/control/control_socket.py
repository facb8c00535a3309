"""The control protocol on a Unix socket, one message a line. Whoever can open the socket may use every method."""

import asyncio
import os
import socket
import stat
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import pydantic_core

from orchestrator.api.body_limit import too_large
from orchestrator.api.control import jsonrpc
from orchestrator_client import limits
from orchestrator_client.errors import SetupError
from orchestrator_client.values import Json

_BACKLOG = 2048
# Past this, a connection's further lines stay unread until one of its waits has ended.
_WAITS_PER_CONNECTION = 1_000
# How much of an oversized line is searched for the request's id.
_ID_SEARCH_BYTES = 4096


class ControlSocket:
    def __init__(self, path: Path) -> None:
        """Binds at once, so that a path in use is reported before anything else starts."""
        self._path, self._listener = path.absolute(), socket.socket(socket.AF_UNIX)
        try:
            _remove_stale_socket(path)
            self._listener.bind(str(path))
            path.chmod(0o600)  # Nobody can connect before `listen`.
            self._listener.listen(_BACKLOG)
            self._file = path.lstat()
        except (OSError, _PathInUse) as error:
            self._listener.close()
            cause = "its directory does not exist" if isinstance(error, FileNotFoundError) else error.args[-1]
            raise SetupError(
                f"Cannot serve the control protocol on {path}: {cause}. Choose another path with --control-socket."
            ) from None

    @asynccontextmanager
    async def serving(self, call: jsonrpc.Call) -> AsyncIterator[None]:
        connections: set[asyncio.Task[None]] = set()

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            task = asyncio.create_task(_Connection(reader, writer, call).serve())
            connections.add(task)
            task.add_done_callback(connections.discard)

        server = await asyncio.start_unix_server(accept, sock=self._listener, limit=limits.BODY_BYTES, backlog=_BACKLOG)
        try:
            yield
        finally:
            server.close()
            self.close()
            for task in connections:
                task.cancel()
            await asyncio.gather(*connections, return_exceptions=True)

    def close(self) -> None:
        with suppress(OSError):
            if os.path.samestat(self._file, self._path.lstat()):
                self._path.unlink()
        self._listener.close()


class _PathInUse(Exception):
    pass


def _remove_stale_socket(path: Path) -> None:
    """Removes the socket that a killed server left behind, and nothing else."""
    if not os.path.lexists(path):
        return
    if not stat.S_ISSOCK(path.lstat().st_mode):
        raise _PathInUse("something is there that is not a socket")
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        try:
            with suppress(BlockingIOError):  # A live server with a full backlog raises this.
                probe.connect(str(path))
        except ConnectionRefusedError:
            path.unlink()
            return
    raise _PathInUse("another server is listening there")


class _Connection:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, call: jsonrpc.Call) -> None:
        self._reader, self._writer, self._call = reader, writer, call
        self._waits: set[asyncio.Task[None]] = set()

    async def serve(self) -> None:
        try:
            with suppress(OSError):
                while not self._reader.at_eof():
                    if (line := await self._next_line()).strip():
                        await self._dispatch(jsonrpc.read(line))
                # A client such as `echo ... | socat` closes its sending side, but still reads our replies.
                while self._waits and not self._writer.is_closing():
                    os.write(self._writer.get_extra_info("socket").fileno(), b"")  # Fails once the client has gone.
                    await asyncio.wait(self._waits, timeout=1)
        finally:
            for task in self._waits:
                task.cancel()
            self._writer.close()

    async def _next_line(self) -> bytes:
        """A line past the limit is refused at once and discarded as it arrives. It is returned as empty."""
        refused = False
        while True:
            try:
                line = await self._reader.readuntil()
            except asyncio.IncompleteReadError as last:
                line = last.partial
            except asyncio.LimitOverrunError as overrun:
                beginning = (await self._reader.readexactly(overrun.consumed))[:_ID_SEARCH_BYTES]
                if not refused:
                    await self._send(jsonrpc.refuse_unread(beginning, too_large("The line")))
                refused = True
                continue
            return b"" if refused else line

    async def _dispatch(self, message: Json) -> None:
        if not jsonrpc.waits(message):
            await self._answer(message)
            return
        task = asyncio.create_task(self._answer(message))
        self._waits.add(task)
        task.add_done_callback(self._waits.discard)
        if len(self._waits) > _WAITS_PER_CONNECTION:
            await asyncio.wait(self._waits, return_when=asyncio.FIRST_COMPLETED)

    async def _answer(self, message: Json) -> None:
        if reply := await jsonrpc.answer(message, self._call):
            await self._send(reply)

    async def _send(self, reply: Json) -> None:
        if not self._writer.is_closing():
            with suppress(ConnectionError):
                self._writer.write(pydantic_core.to_json(reply) + b"\n")
                await self._writer.drain()

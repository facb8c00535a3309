"""What may stand between a fleet and its PostgreSQL, on loopback."""

import shutil
import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit

import psycopg

from support.engines import missing
from support.servers.fleets import server_home
from support.servers.processes import Process, free_port


def _on_port(url, port):
    return url.replace(f":{urlsplit(url).port}/", f":{port}/")


class StallingProxy:
    """After `stall`, the connections that were open stay open and forward nothing. New ones work."""

    def __init__(self, url):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._target, self._stalls = ("127.0.0.1", urlsplit(url).port), 0
        self.url = _on_port(url, self._listener.getsockname()[1])
        # While this is set, new connections are silent too.
        self.silent = False

    def stall(self):
        self._stalls += 1

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        opened = None if self.silent else self._stalls
        with suppress(OSError), client, socket.create_connection(self._target) as server:
            for each in (client, server):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            answers = threading.Thread(target=self._forward, args=[server, client, opened], daemon=True)
            answers.start()
            self._forward(client, server, opened)
            with suppress(OSError):
                server.shutdown(socket.SHUT_RDWR)
            answers.join()

    def _forward(self, source, target, opened):
        with suppress(OSError):
            while data := source.recv(65_536):
                if opened == self._stalls:
                    target.sendall(data)
        if opened == self._stalls:
            with suppress(OSError):
                target.shutdown(socket.SHUT_RDWR)


class PgBouncer(Process):
    """In transaction mode, with so few server connections that clients must share them."""

    def __init__(self, stack, url):
        program = shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer") or missing("pgbouncer")
        (home, owner), port = server_home(stack, "postgres"), free_port()
        self.url = _on_port(url, port)
        (home / "users").write_text('"postgres" ""\n')
        (home / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={urlsplit(url).port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = trust\nauth_file = {home / 'users'}\npool_mode = transaction\ndefault_pool_size = 3\n"
        )
        super().__init__([program, home / "pgbouncer.ini"], home / "pgbouncer.log", **owner)

    def ready(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self.url, connect_timeout=2):
            return True

"""A fleet of real processes, on a PostgreSQL and a broker that it starts itself, so that tests may kill them."""

import atexit
import functools
import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path

import kombu
import psutil
import psycopg

from orchestrator.core.users import User
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity import api_keys, users
from orchestrator.engine.identity.access import Caller
from orchestrator.settings import Settings
from orchestrator.store import schema
from orchestrator.store.database import Database
from support import warm_start
from support.engines import HeldBroker, missing
from support.servers.processes import FAST, PROGRAM, AnnouncingProcess, Process, Server, free_port

_ERLANG_FLAGS = [
    "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
    "+sbwt none +sbwtdcpu none +sbwtdio none",  # Idle schedulers sleep. By default they spin.
    "+S 1:1 +SDcpu 1:1 +SDio 2 +P 32768 +Q 4096",  # Few threads and small tables, for a quicker start.
]


def server_home(stack, owner):
    """A directory for a server, and how to run it. PostgreSQL refuses to run as root."""
    home = Path(tempfile.mkdtemp(prefix="orchestrator-test-"))
    stack.callback(shutil.rmtree, home, ignore_errors=True)
    if owner is None or os.geteuid() != 0:
        return home, {}
    shutil.chown(home, owner, owner)
    return home, {"user": owner, "group": owner, "extra_groups": []}


@functools.cache
def _empty_cluster(initdb):
    """A data directory that is made once, since copying it is many times quicker than `initdb`."""
    stack = ExitStack()
    atexit.register(stack.close)
    home, owner = server_home(stack, "postgres")
    options = ["-D", home / "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync"]
    subprocess.run([initdb, *options], check=True, capture_output=True, cwd=home, **owner)
    return home / "data"


class Postgres(Process):
    def __init__(self, stack):
        found = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)]
        initdb = Path(next(filter(None, found), None) or missing("PostgreSQL's initdb")).resolve()
        home, owner = server_home(stack, "postgres")
        subprocess.run(["cp", "-a", _empty_cluster(initdb), home], check=True)
        port = free_port()
        self.url = f"postgresql://postgres@127.0.0.1:{port}/postgres"
        argv = [initdb.with_name("postgres"), "-D", home / "data", "-h", "127.0.0.1", "-p", port, "-k", ""]
        argv += ["-c", "fsync=off"]  # What a killed server wrote is still in the system's cache.
        super().__init__(argv, home / "postgres.log", **owner)

    def ready(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self.url, connect_timeout=2):
            return True

    def kill(self):
        """SIGQUIT is a crash too, and takes along the backends, which have left the group."""
        self.signal(signal.SIGCONT)
        self.signal(signal.SIGQUIT)
        self.popen.wait()


class _Broker(Process):
    def ready(self):
        with suppress(Exception), kombu.Connection(self.url, connect_timeout=2) as connection:
            connection.ensure_connection(max_retries=0).channel().queue_declare("probe")
            return True


class Redis(_Broker):
    """It keeps nothing on disk, so a restart wipes it."""

    def __init__(self, stack):
        program, port = shutil.which("redis-server") or missing("redis-server"), free_port()
        self.url = f"redis://127.0.0.1:{port}/0"
        argv = [program, "--bind", "127.0.0.1", "--port", port, "--save", "", "--appendonly", "no"]
        super().__init__(argv, server_home(stack, None)[0] / "redis.log")


class RabbitMQ(_Broker):
    """Each start has a new data directory, so a restart wipes it too."""

    def __init__(self, stack, config=""):
        # Debian's /usr/sbin wrapper would switch to the system's user and files.
        found = [*Path("/usr/lib/rabbitmq/bin").glob("rabbitmq-server"), shutil.which("rabbitmq-server")]
        program = next(filter(None, found), None) or missing("rabbitmq-server")
        self.home, port = server_home(stack, None)[0], free_port()
        self.url = f"amqp://guest:guest@127.0.0.1:{port}//"
        (self.home / "plugins").write_text("[].")
        (self.home / "rabbitmq.config").write_text(f"[{{rabbit, [{config}]}}].")
        self.port_mapper = Process(
            [shutil.which("epmd") or missing("epmd"), "-port", free_port(), "-address", "127.0.0.1"],
            self.home / "epmd.log",
        )
        stack.enter_context(self.port_mapper)
        env = {
            "HOME": str(self.home),
            "ERL_EPMD_PORT": self.port_mapper.argv[2],
            "RABBITMQ_NODENAME": f"test{port}@localhost",
            "RABBITMQ_NODE_IP_ADDRESS": "127.0.0.1",
            "RABBITMQ_NODE_PORT": str(port),
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_LOGS": "-",
            "RABBITMQ_LOG_BASE": str(self.home),
            "RABBITMQ_CONFIG_FILE": str(self.home / "rabbitmq.config"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.home / "plugins"),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": " ".join(_ERLANG_FLAGS),
        }
        super().__init__([program], self.home / "rabbitmq.log", env)

    def control(self, *args):
        """`rabbitmqctl`, on this server."""
        program = Path(self.argv[0]).with_name("rabbitmqctl")
        subprocess.run([program, *args], env=self.options["env"], check=True, capture_output=True)

    def start(self):
        self.options["env"]["RABBITMQ_MNESIA_BASE"] = tempfile.mkdtemp(dir=self.home)
        return super().start()


class _Worker(Process):
    def ready(self):
        """It forks its pool once it has accepted its settings and the schema."""
        with suppress(psutil.Error):
            return self.alive and bool(psutil.Process(self.pid).children())


class _Beat(AnnouncingProcess):
    announcement = "Beat is running"


class Fleet:
    """`api` is `serve`, called as an admin, and `engine` reads its database. Everything ends with the `with` block."""

    def __init__(self, directory, broker="redis", *, env=None):
        """`broker` is a name, or a function that makes the server from an ExitStack."""
        self.directory, self._broker_kind, self._settings = Path(directory), broker, env or {}
        self._stack = ExitStack()
        self.processes = []

    def __enter__(self):
        with ExitStack() as stack:
            make_broker = {"redis": Redis, "rabbitmq": RabbitMQ}.get(self._broker_kind, self._broker_kind)
            self.broker = stack.enter_context(make_broker(stack))
            self.postgres = stack.enter_context(Postgres(stack))
            self.env = FAST | {
                "ORCHESTRATOR_DATABASE_URL": self.postgres.url,
                "ORCHESTRATOR_BROKER_URL": self.broker.url,
                "ORCHESTRATOR_SIGNING_KEY": uuid.uuid4().hex,
                "ORCHESTRATOR_LEASE_SECONDS": "3",
                **self._settings,
            }
            self.engine = Engine(Database(self.postgres.url), HeldBroker(), Settings())
            stack.callback(self.engine.database.close)
            self.api = stack.enter_context(Server(self.directory, "serve", env=self.env, token=self._bootstrap()))
            self.env = self.api.env
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def spawn(self, *args, env=None, kind=Process):
        """Starts `orchestrator ARGS`, and does not wait for it."""
        log = self.directory / f"{args[0]}-{len(self.processes)}.log"
        self.processes.append(self._stack.enter_context(kind([PROGRAM, *args], log, self.env | (env or {}))))
        return self.processes[-1]

    def worker(self, *flags, env=None):
        """Starts a prefork worker, and waits for its pool."""
        return self.spawn("worker", *flags, env=env, kind=_Worker)

    def beat(self, env=None):
        return self.spawn("beat", env=env, kind=_Beat)

    def team_worker(self):
        """Starts a worker of `witness_app`, on the queue `team`. It needs `witness.environment`."""
        argv = [warm_start.programs() / "celery", "-A", "support.witness_app", "worker", "-Q", "team", "--pool", "solo"]
        process = Process([*argv, "--without-mingle", "--without-gossip"], self.directory / "team.log", self.env)
        self.processes.append(self._stack.enter_context(process))
        return process

    def logs(self):
        return "\n".join(f"--- {each.log.name}\n{each.output()[-3000:]}" for each in [self.api, *self.processes])

    def _bootstrap(self):
        root = Caller.system("test")
        try:
            schema.upgrade(self.engine.database)
            users.add(self.engine, root, User("admin", ("admin",)))
            return api_keys.create(self.engine, root, "admin").token
        finally:
            self.engine.database.close()  # So that it holds no connection that a restart would break.

"""Commands that start processes and look after a fleet."""

import signal
from pathlib import Path
from typing import Annotated, Literal

import typer

from orchestrator.cli.options import AsJson
from orchestrator.cli.processes import data_directory

Port = Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on.")]
ControlSocket = Annotated[Path | None, typer.Option(help="Serve the control protocol on this Unix socket.")]


def dev(
    port: Port = 8000,
    data_dir: Annotated[Path, typer.Option(help="Where runs are kept.")] = data_directory.DEFAULT,
    control_socket: ControlSocket = None,
    examples: Annotated[bool, typer.Option("--examples", help="Load the example workflows and users.")] = False,
    watch: Annotated[Path | None, typer.Option(help="Apply this directory's workflows as they are saved.")] = None,
) -> None:
    """Run everything in one process, on SQLite, with nothing else to install."""
    from orchestrator.cli.processes import dev

    dev.run(port, data_dir, control_socket, examples, watch)


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Port = 8000,
    control_socket: ControlSocket = None,
) -> None:
    """Serve a fleet's API and console."""
    from orchestrator.cli.processes import fleet

    fleet.serve(host, port, control_socket)


def worker(
    queues: Annotated[str, typer.Option(help="The queues to serve, separated by commas.")] = "orchestrator",
    concurrency: Annotated[int | None, typer.Option(min=1, help="Steps at once. Default: one for each core.")] = None,
    pool: Annotated[
        Literal["prefork", "solo"],
        typer.Option(help="solo runs steps in the worker's one process, and cannot stop them."),
    ] = "prefork",
    prefetch: Annotated[int, typer.Option(min=1, help="Messages to hold for each slot.")] = 1,
    handoff: Annotated[bool, typer.Option(help="Run a step's successor without a trip through the broker.")] = True,
    events: Annotated[bool, typer.Option(help="Send the task events that Flower shows.")] = True,
) -> None:
    """Run a fleet's work nodes."""
    from orchestrator.cli.processes import fleet

    names = [name.strip() for name in queues.split(",") if name.strip()]
    fleet.worker(names, concurrency, pool, prefetch, handoff, events)


def beat() -> None:
    """Run a fleet's timers, alerts and recovery. Several may run."""
    from orchestrator.cli.processes import fleet

    fleet.beat()


def triggers() -> None:
    """Start runs from other services' broker messages. Several may run."""
    from orchestrator.cli.processes import fleet
    from orchestrator.workers.triggers import Consumer

    consumer = Consumer(fleet.ready_engine())
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: consumer.stopping.set())
    consumer.run()


def flower(
    port: Annotated[int, typer.Option(min=1, max=65535, envvar="FLOWER_PORT", help="The port to listen on.")] = 5555,
    host: Annotated[
        str, typer.Option(envvar="FLOWER_ADDRESS", help="The address to listen on. Any but loopback needs a sign-in.")
    ] = "127.0.0.1",
) -> None:
    """Watch a fleet's workers and tasks in Flower."""
    from orchestrator.cli.processes import flower

    flower.run(host, port)


def doctor(
    as_json: AsJson = False,
    alive: Annotated[
        Literal["worker", "beat", "triggers"] | None,
        typer.Option(help="Check only that this process is at work, as a container's health check."),
    ] = None,
) -> None:
    """Check a fleet, and name the remedy for each fault."""
    from orchestrator.cli import doctor

    if not doctor.report(doctor.examine(alive), as_json=as_json):
        raise typer.Exit(1)


def upgrade() -> None:
    """Migrate the schema to this release's."""
    from orchestrator.cli.processes import fleet

    fleet.upgrade()

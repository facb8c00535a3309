"""What `dev` does for a newcomer: loads the examples, and says what to try."""

from contextlib import suppress
from pathlib import Path

from orchestrator import examples
from orchestrator.cli.output import command
from orchestrator.definition.reading import files
from orchestrator.engine.commands import schedules, workflows
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity import users
from orchestrator.engine.identity.access import Caller
from orchestrator.settings import DEV_URL
from orchestrator.store.definitions.workflows import versions
from orchestrator_client.errors import Conflict

_LOADER = Caller.system("examples")


def load_examples(engine: Engine) -> None:
    """A user who exists, and a workflow that somebody else has saved since, stay as they are."""
    for user in examples.USERS:
        with suppress(Conflict):
            users.add(engine, _LOADER, user)
    for file in examples.FILES:
        document = files.load(file)
        with engine.database.connect() as connection:
            saved = versions(connection, document["id"])
        if not saved or saved[0].created_by == _LOADER.user.name:
            workflows.save(engine, _LOADER, document)
        # The examples' schedules start paused. A schedule that has been unpaused since stays so.
        for schedule in [] if saved else schedules.listed(engine, _LOADER, document["id"]).items:
            schedules.set_paused(engine, _LOADER, schedule.workflow_id, schedule.name, paused=True)


def greeting(url: str, data_dir: Path, *, with_examples: bool) -> str:
    lines = [
        f"Orchestrator is listening on {url}, with its data in {data_dir}. Ctrl-C stops it.",
        f"The console is at {url}/dashboard",
        "",
        "Try this in another terminal, in this directory:",
        *([f"  export ORCHESTRATOR_URL={url}"] if url != DEV_URL else []),
    ]
    if not with_examples:
        lines += [
            f"  {command('workflow', 'list')}",
            "",
            f"Save a workflow with `{command('workflow', 'apply', 'FILE')}`, or start `dev` with --examples.",
        ]
        return "\n".join(lines)
    ticket, refund = '{"ticket": "Charged twice for March"}', '{"amount": 250, "country": "DE"}'
    key = command("key", "create", "lead", "--data-dir", data_dir)
    lines += [
        f"  {command('workflow', 'list')}",
        f"  {command('run', 'start', 'support-triage', '--input', ticket, '--wait')}",
        "",
        "With no key, you are the admin `local`. A refund asks other people, so act as one of them:",
        f"  {command('run', 'start', 'refund', '--input', refund)}",
        f"  export ORCHESTRATOR_API_KEY=$({key})",
        f"  {command('approvals', '--mine')}",
        "  unset ORCHESTRATOR_API_KEY",
        "",
        f"The example users are {', '.join(user.name for user in examples.USERS)}.",
        "Put any of them in the place of `lead`. Their keys sign in to the console too.",
    ]
    return "\n".join(lines)

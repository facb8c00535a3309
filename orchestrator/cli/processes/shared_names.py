"""Warns of users whom an upgrade left with the same name, email or alias."""

from orchestrator.cli import output
from orchestrator.store.database import Database
from orchestrator.store.identity import users


def warn(database: Database) -> None:
    with database.connect() as connection:
        shared = users.shared_identities(connection)
    for identity, names in shared.items():
        # Two spellings of one name may look the same, and only their escapes tell them apart.
        spelt = " and ".join(f"'{name}'" if name.isascii() else f"'{name}' ({name!a})" for name in names)
        output.say(f"Warning: the users {spelt} share '{identity}', written in different Unicode forms.", err=True)
    if shared:
        output.say(
            "They keep working, but a gate that asks or bars one by that name asks or bars both. "
            "Use `orchestrator user change` to give one another email or alias, or disable one.",
            err=True,
        )

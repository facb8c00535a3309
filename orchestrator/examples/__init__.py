"""Workflows that ship with the package, and the users whom they ask. `orchestrator dev --examples` loads both."""

from pathlib import Path

from orchestrator.core.users import User

FILES = sorted(Path(__file__).parent.glob("*.yaml"))

USERS = [
    User("lead", ("team-lead",)),
    User("finance-1", ("finance",)),
    User("finance-2", ("finance",)),
    User("legal", ("legal",)),
    User("treasurer", ("treasury",)),
    User("maintainer", ("maintainer",)),
    User("ci", ("adapter",), "service"),
]

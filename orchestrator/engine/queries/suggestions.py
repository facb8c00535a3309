"""Names and roles to offer in a field, so that nobody has to remember how one is spelt."""

from collections.abc import Iterator

from sqlalchemy import Connection

from orchestrator.core.users import ROLES, role_tag
from orchestrator.definition.checks import call_faults
from orchestrator.definition.model.graph import Graph
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity.access import Caller
from orchestrator.store.definitions import workflows
from orchestrator.store.identity import user_search
from orchestrator_client.language import templates

_MOST_NAMES = 1_000
_MOST_WORKFLOWS = 200


def user_names(engine: Engine, caller: Caller) -> list[str]:
    """Everybody's for an admin or an auditor. Anybody else is offered only those who share a role with them."""
    tags = None if caller.has("manage") or caller.has("audit") else [role_tag(role) for role in caller.user.roles]
    with engine.database.connect() as connection:
        return user_search.names(connection, tags, _MOST_NAMES)


def roles(engine: Engine, caller: Caller) -> list[str]:
    """The built-in ones, and then those that a user holds or a gate names."""
    caller.require("manage")
    with engine.database.connect() as connection:
        found = set(user_search.roles(connection, _MOST_NAMES))
        for _, graph in newest_graphs(engine, connection):
            found |= {name for kind, name in named_by(graph) if kind == "role"} | set(graph.workflow.visible_to or ())
    return [*ROLES, *sorted(found - ROLES.keys())]


def newest_graphs(engine: Engine, connection: Connection) -> Iterator[tuple[str, Graph]]:
    for each in workflows.page(connection, [], "", _MOST_WORKFLOWS):
        yield each.id, engine.graph(connection, each.id, each.version)


def named_by(graph: Graph) -> set[tuple[str, str]]:
    """The users and roles that its gates, and those of the workflows inside it, name outright: by type and name."""
    approvers = [
        approver
        for policy in graph.policies.values()
        for stage in policy.stages
        for approver in (*stage.approvers, *stage.fallback_approvers, *getattr(policy.config, "fallback_approvers", ()))
    ]
    own: set[tuple[str, str]] = {(each.type, each.value) for each in approvers if not any(templates.paths(each.value))}
    return own.union(*(named_by(inner) for _, inner in call_faults.inline_graphs(graph)))

"""Builds workflows that start others, and finds a run's relatives."""

from contextlib import contextmanager
from unittest import mock

from orchestrator.engine import command_delivery
from orchestrator.engine.queries.runs import run_queries
from support.flows import line, node


def inline(*nodes, edges=(), **fields):
    """The nodes one after another, and any further edges."""
    return {"nodes": list(nodes), "edges": [*line(*(each["id"] for each in nodes)), *edges], **fields}


def call(workflow, node_id="call", **config):
    return node(node_id, "workflow", workflow=workflow, **config)


def each(workflow, node_id="each", items="{things}", **config):
    return node(node_id, "for_each", workflow=workflow, items=items, **config)


def cleaned_by(workflow, **fields):
    """Fields for a document, since `finally` cannot be a keyword argument."""
    return {"finally": workflow, **fields}


def children(bench, run_id):
    """Their ids, oldest first."""
    found = run_queries.runs(bench.engine, bench.admin, parent_id=run_id, limit=1000).items
    return [child.id for child in reversed(found)]


def child(bench, run_id):
    [only] = children(bench, run_id)
    return only


@contextmanager
def commands_lost():
    """As if each process died between its commit and carrying out its commands."""
    with mock.patch.object(command_delivery, "carry_out", lambda *_: 0):
        yield

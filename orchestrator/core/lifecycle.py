"""Commands on a whole run: start, cancel, resume, repair and replace."""

from dataclasses import dataclass, field

from orchestrator.core import input_checks, live_steps, titles
from orchestrator.core.families import clean_up, concurrency, resuming, signed_values
from orchestrator.core.families.records import Family
from orchestrator.core.gates.values import edits
from orchestrator.core.graph import edges, work
from orchestrator.core.run import Actor, Join, Step
from orchestrator.core.turn import Turn
from orchestrator.definition import change_requests, inputs
from orchestrator.definition.model.graph import Graph
from orchestrator.definition.model.nodes import WorkConfig
from orchestrator_client import values
from orchestrator_client.errors import Conflict, EvaluationError, InvalidRequest
from orchestrator_client.language import templates
from orchestrator_client.values import Json, JsonObject


def start(turn: Turn, input: JsonObject, by: Actor) -> None:
    workflow = turn.graph.workflow
    state = inputs.first_state(turn.graph, input)
    clean_up.check_exists(turn)
    line = concurrency.line_of(turn, state)
    _write(turn, state)
    if turn.graph.calls or workflow.finally_ or line:
        family = turn.run.family = turn.run.family or Family()
        family.line, family.held = line, line is not None
    turn.run.detoured = False
    turn.records.input.update(input)
    titles.fill(turn, {})
    requested_by = {"requested_by": turn.run.requested_by} if turn.run.requested_by else {}
    turn.emit("run_started", None, by, workflow_id=turn.run.workflow_id, version=turn.run.version, **requested_by)
    turn.ready.extend((node_id, Join()) for node_id in turn.graph.roots)


def replacement_key(graph: Graph, input: JsonObject) -> str | None:
    """A digest of the filled `replace_waiting`. A new run replaces earlier ones that have the same digest."""
    template = graph.workflow.replace_waiting
    if template is None:
        return None
    try:
        inserts = templates.resolve(template, graph.defaults | input)
        return values.digest(values.as_text(templates.fill(template, inserts)))
    except EvaluationError as error:
        raise InvalidRequest(f"The workflow's replace_waiting cannot be filled from this input: {error}") from None


def replace(turn: Turn, successor_id: str) -> None:
    """`advance` cancels a replaced run as soon as it has an open gate, which may be now, or after a resume."""
    if turn.run.status not in ("success", "cancelled"):
        turn.run.replaced_by = successor_id


def cancel(turn: Turn, by: Actor, reason: str | None) -> None:
    if turn.run.ended:
        raise Conflict(f"The run has already ended ({turn.run.status}), so it cannot be cancelled")
    live_steps.cancel_run(turn, by, **({"reason": reason} if reason else {}))


def resume(turn: Turn, by: Actor) -> None:
    _check_failed(turn)
    reopen(turn, by)


def reopen(turn: Turn, by: Actor, *, every_child: bool = True) -> None:
    """Undoes a run's failure. A run with a family is held, and `advance` lets it go on once it may."""
    run, family = turn.run, turn.run.family
    if family and family.refused:
        start(turn, dict(turn.state), by)
        family.refused = False
    run.status, run.error, run.error_code, run.finished_at = "pending", None, None, None
    run.outcome, run.failed_nodes = None, set()
    turn.emit("run_resumed", None, by)
    if family:
        family.held, family.end_handled, family.resumes_every_child = True, False, every_child
        family.awaits_parent = family.parent is not None and family.parent.node_id is not None  # Not a clean-up.
    else:
        find_ready_nodes(turn)


def find_ready_nodes(turn: Turn) -> None:
    """Works out again which nodes can start, after a resume or a hold."""
    executing = {each.node_id for each in live_steps.all_work(turn) if not each.withdrawn}
    turn.under_way = bool(executing)
    turn.ready.clear()
    edges.recount(turn, turn.graph.nodes.keys() - turn.records.exits.keys() - executing)


@dataclass(frozen=True)
class Repair:
    reason: str
    state: JsonObject = field(default_factory=dict)
    # The failed work node that is to count as done, and its output.
    node_id: str | None = None
    output: Json = None


def repair(turn: Turn, fix: Repair, by: Actor) -> None:
    """Corrects a failed run and resumes it."""
    _check_failed(turn)
    if turn.run.is_request:
        raise Conflict("A request cannot be repaired, since its prompt may name the old values; make a new request")
    inputs.check_not_forged(turn.graph, fix.state)
    input_checks.check_spelling(turn, fix.state, turn.state)
    produced = {} if fix.node_id is None else _given_output(turn, fix.node_id, fix.output)
    updates = fix.state | produced
    _check_decides_nothing(turn, updates)
    input_checks.check_fits_input_schema(turn, updates, {})
    # The given output may add keys, as a real output would. It may not add a key that the step itself reads.
    lacked = produced.keys() & turn.graph.reads(fix.node_id) if fix.node_id else set()
    edits.check_supplies_nothing_unsigned(turn, fix.state.keys() | lacked)
    _write(turn, updates)
    marked = {} if fix.node_id is None else {"node_id": fix.node_id, "output": fix.output}
    turn.emit("run_repaired", None, by, reason=fix.reason, state=fix.state, **marked)
    if fix.node_id is not None:
        done = turn.activate(fix.node_id, edges.delivered(turn, fix.node_id).trail)
        turn.steps.append(Step(done.number, done.node_id, "success", None, fix.output, None, 0, turn.now, turn.now))
        turn.emit("step_succeeded", done, by, attempts=0)
        work.go_on_after_success(turn, done, fix.output, {})
    resume(turn, by)


def _given_output(turn: Turn, node_id: str, output: Json) -> JsonObject:
    failed_work = sorted(each for each in turn.run.failed_nodes if _can_be_marked_done(turn, each))
    if node_id not in failed_work:
        choices = f"choose from: {', '.join(failed_work)}" if failed_work else "this run has none"
        raise InvalidRequest(f"Only a failed work step can be marked as done, and '{node_id}' is not one; {choices}")
    try:
        return work.state_updates(turn, node_id, output)
    except EvaluationError as error:
        raise InvalidRequest(str(error)) from None


def _can_be_marked_done(turn: Turn, node_id: str) -> bool:
    """False if a loop has since cleared one of its inputs, because that input may be a gate that must ask again."""
    inputs_are_in = edges.delivered(turn, node_id).arrived == len(turn.graph.inputs[node_id])
    return isinstance(turn.graph.nodes[node_id].config, WorkConfig) and inputs_are_in


def _check_decides_nothing(turn: Turn, updates: JsonObject) -> None:
    """A repair may fix a gate that could not open. It may not change other gates' signers, or drop their stages."""
    edits.check_unsigned(turn, updates, any_gate=True)
    run, changing = turn.run, turn.differing(updates)
    if turn.graph.calls:
        signed_values.check_not_passed_on(turn, updates)
        for node_id in sorted(turn.graph.calls.keys() - run.failed_nodes):
            if reaching := signed_values.choosing_signers(turn, node_id, changing & turn.state.keys()):
                raise InvalidRequest(f"A repair cannot change '{min(reaching)}', which says who decides in '{node_id}'")
    for node_id, policy in turn.graph.policies.items():
        if node_id in run.interrupted_gates:
            fixed = policy.signer_keys | policy.when_keys
        else:
            fixed = frozenset(
                key for key in policy.signer_keys if node_id not in run.failed_nodes and key in turn.state
            )
        if reaching := changing & fixed:
            raise InvalidRequest(
                f"A repair cannot change '{min(reaching)}', which says who decides gate '{node_id}', or by when"
            )


def _check_failed(turn: Turn) -> None:
    if turn.run.status != "failed":
        raise Conflict(f"Only a failed run can be resumed, and this one is {turn.run.status}")
    if change_requests.is_change(turn.run.workflow_id):
        raise Conflict(
            "The request for an administrative change cannot be resumed or repaired; ask for the change again"
        )
    if turn.run.parks_task:
        raise Conflict("This run's Celery task ends with it, so an approval would now run nothing; send the task again")
    if turn.run.family:
        resuming.check(turn)


def _write(turn: Turn, updates: JsonObject) -> None:
    input_checks.check_room(turn, updates)
    turn.write_state(updates)

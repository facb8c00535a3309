"""A workflow's gates, in the file that bridges of the control protocol load."""

from orchestrator.definition.document import check
from orchestrator.definition.model.policy import Policy
from orchestrator_client.values import Json, JsonObject


def bridge_template(document: Json) -> JsonObject:
    """Lists every node, with no gates where it is not one. Raises InvalidWorkflow."""
    graph = check(document).graph
    gates = {node_id: [_gate(node_id, policy)] for node_id, policy in graph.policies.items()}
    return {"nodes": [{"id": node_id, "gates": gates.get(node_id, [])} for node_id in graph.nodes]}


def _gate(node_id: str, policy: Policy) -> JsonObject:
    config = policy.config
    return {
        "id": policy.gate_id(node_id),
        "name": config.prompt,
        "type": "external" if policy.external else "human",
        "required": True,
        "subject_type": config.subject_kind,
        "subject_binding": config.model_dump(include={"subject_binding"})["subject_binding"],
        "allowed_outcomes": policy.approving_outcomes,
    }

"""How the `workflow_id` of a request is told from that of a saved workflow."""

# A digest of the request's policy follows it. No saved workflow's id has a colon.
REQUEST_PREFIX = "request:"


def is_request(workflow_id: str) -> bool:
    return workflow_id.startswith(REQUEST_PREFIX)

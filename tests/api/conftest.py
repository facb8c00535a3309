import uuid

import pytest


@pytest.fixture
def name():
    """For a workflow, user or role that no other test on the shared server has."""
    return f"n{uuid.uuid4().hex[:12]}"


@pytest.fixture
def save(dev, name):
    """Saves a document under the test's own id, and returns that."""
    return lambda document: dev.call("POST", "/api/workflows", document | {"id": name})["id"]


@pytest.fixture
def refused():
    """Checks a response's status and code, and returns its message."""

    def check(response, status, code):
        assert (response.status_code, response.json()["error"]["code"]) == (status, code), response.text[:500]
        return response.json()["error"]["message"]

    return check

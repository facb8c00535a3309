"""A task's message as text to park on the server, and as a message again."""

import hashlib
import hmac
import os
from datetime import UTC, datetime
from typing import Any

from kombu.utils import json as kombu_json

from orchestrator_client.celery_tasks.protocol import DueTask
from orchestrator_client.errors import InvalidRequest, SetupError

# Names the request of a message that was sent again. It only makes the worker ask the server, and grants nothing.
RUN_HEADER = "orchestrator_run"


def dump(task: Any) -> str:
    """Always JSON, whatever the app's serializer: a pickle that came back from the server could run any code."""
    request = task.request
    options = dict(task.signature_from_request().options, argsrepr=request.get("argsrepr"))
    options |= {"kwargsrepr": request.get("kwargsrepr")}
    # The server keeps to `expires`. RabbitMQ would drop an expired message unseen, and leave its result pending.
    for name in ("expires", "redelivered", "retries"):
        options.pop(name, None)
    try:
        text = kombu_json.dumps({"args": request.args, "kwargs": request.kwargs, "options": options})
    except (TypeError, ValueError) as error:
        raise InvalidRequest(
            f"{task.name} cannot wait for approval, as Celery's JSON cannot hold it: {error}"
        ) from None
    return f"{_signature(task.name, text)}:{text}"


def send(task: Any, due: DueTask) -> None:
    signature, _, text = due.message.partition(":")
    if (expected := _signature(task.name, text)) and not hmac.compare_digest(signature.encode(), expected.encode()):
        raise SetupError("It was not parked by a worker with this ORCHESTRATOR_TASK_SECRET")
    message = kombu_json.loads(text)
    options = message["options"] | {"retries": due.retries}
    options["headers"] = (options.get("headers") or {}) | {RUN_HEADER: due.run_id}
    task.apply_async(message["args"], message["kwargs"], **options)


def resent_run(request: Any) -> str | None:
    run_id = (request.headers or {}).get(RUN_HEADER)
    return run_id if isinstance(run_id, str) else None


def timestamp(moment: str | datetime | None) -> float | None:
    """Celery's times are in UTC if they have no zone."""
    if isinstance(moment, str):
        moment = datetime.fromisoformat(moment)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment else None


def _signature(name: str, text: str) -> str:
    secret = os.environ.get("ORCHESTRATOR_TASK_SECRET")
    return hmac.new(secret.encode(), f"{name}\n{text}".encode(), hashlib.sha256).hexdigest() if secret else ""

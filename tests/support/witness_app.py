"""A team's own Celery app, whose one task notes that it ran as the `witness` tool does."""

import json
import os
from types import SimpleNamespace

from celery import Celery

from support import witness

app = Celery("witness", broker=os.environ["ORCHESTRATOR_BROKER_URL"])
app.conf.update(
    broker_connection_max_retries=None,
    broker_channel_error_retry=True,
    # With emulated acknowledgements, Redis could deliver an attempt twice, which the judge would blame on us.
    broker_transport_options=json.loads(os.environ.get("ORCHESTRATOR_BROKER_TRANSPORT_OPTIONS", "{}"))
    | {"ack_emulation": False},
)


@app.task(name="witness.task", bind=True)
def task(self, key):
    step = self.request.callbacks[0]["kwargs"]["step"]
    return witness.witness(SimpleNamespace(**step, idempotency_key=key))

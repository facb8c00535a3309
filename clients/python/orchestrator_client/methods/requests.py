"""The client's methods for asking for approval and waiting for the answer."""

import logging
import math
import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, ClassVar, Unpack

from orchestrator_client.answers import Answer
from orchestrator_client.asking import fields as request_fields
from orchestrator_client.asking.fields import RequestFields
from orchestrator_client.asking.proposal import Proposal
from orchestrator_client.blocking import call
from orchestrator_client.errors import InvalidRequest, OrchestratorError, Unavailable
from orchestrator_client.methods.runs import run_route
from orchestrator_client.transport import MayHaveArrived, Transport, segment
from orchestrator_client.values import JsonObject, NotJson, storable

log = logging.getLogger("orchestrator")

# Short enough for proxies, which commonly give up on a silent connection after a minute.
_LONGEST_POLL_SECONDS = 25
_RECONNECT_SECONDS = 0.5
_RESTART_SECONDS = 60
_WAITS_SHOWN = 20


class RequestMethods(Transport):
    # Set by `orchestrator.testing`, to answer a request's body in place of the server.
    _stand_in: ClassVar[Callable[[JsonObject], Answer] | None] = None
    _outage_logged = False
    _waits = 0

    @call
    async def ask(
        self,
        prompt: str | None = None,
        *,
        values: Mapping[str, Any] | None = None,
        workflow: str | None = None,
        idempotency_key: str | None = None,
        wait: bool = True,
        timeout: float | None = None,
        **fields: Unpack[RequestFields],
    ) -> Answer:
        """Asks for approval, and returns the answer, which is true only if it is approved.

        With `workflow`, a saved workflow gives the prompt and the policy. After `timeout` seconds it raises
        TimeoutError, and the request stays open. Asking again with the same `idempotency_key` joins that request.
        """
        proposal = _proposal(values)
        body = request_body(prompt, workflow, request_fields.as_json(prompt, workflow, fields), proposal)
        answer = await self._make_request(body, idempotency_key, timeout)
        if wait:
            answer = await self._wait_for(answer, timeout)
        elif not answer.outcome:
            with suppress(Unavailable):  # The request was made, so the caller must get its id.
                answer = await self._answer_within(answer.run_id, 0)
        return _restored(answer, proposal)

    @call
    async def answer(
        self, run_id: str, *, values: Mapping[str, Any] | None = None, wait: bool = True, timeout: float | None = None
    ) -> Answer:
        """Waits for a run's answer as `ask` does. Its values are JSON, unless the original `values` are given."""
        proposal = _proposal(values)
        run_id = storable(run_id)  # Or a malformed id would fail a poll that other runs share.
        answer = await (self._final_answer(run_id, timeout) if wait else self._answer_within(run_id, 0))
        return _restored(answer, proposal)

    async def _make_request(
        self, body: JsonObject, idempotency_key: str | None, timeout: float | None = None
    ) -> Answer:
        if RequestMethods._stand_in:
            return RequestMethods._stand_in(body)
        route = "/api/requests"
        if "workflow" in body:
            route = f"/api/workflows/{segment(body['workflow'])}/runs"
            body = {"input": body["values"], "requested_by": body.get("requested_by")}
        key, give_up_at = idempotency_key or uuid.uuid4().hex, 0.0
        while True:
            try:
                run = await self.request("POST", route, body, idempotency_key=key)
                return Answer.pending(run["id"], f"{self.url}/dashboard/runs/{run['id']}")
            except Unavailable as error:
                # The server may have stored the request before it stopped, and somebody must then wait for it.
                if isinstance(error, MayHaveArrived) and not give_up_at:
                    give_up_at = time.monotonic() + min(_RESTART_SECONDS, math.inf if timeout is None else timeout)
                if time.monotonic() >= give_up_at:
                    raise
                await self._connection.sleep(_RECONNECT_SECONDS)

    async def _wait_for(self, asked: Answer, timeout: float | None) -> Answer:
        if asked.outcome:
            return asked
        # With no logging set up only warnings are shown, and a first script would seem to hang.
        self._waits += 1
        level = logging.INFO if log.hasHandlers() or self._waits > _WAITS_SHOWN else logging.WARNING
        log.log(level, "Waiting for approval at %s", asked.url)
        return await self._final_answer(asked.run_id, timeout)

    async def _final_answer(self, run_id: str, timeout: float | None) -> Answer:
        """Outlasts any outage of the server."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while True:
            try:
                answer = await self._next_answer(run_id, max(0, deadline - time.monotonic()))
                self._outage_logged = False
                if answer.outcome:
                    return answer
            except OrchestratorError as error:
                if error.code not in ("unavailable", "internal"):
                    raise
                if not self._outage_logged:
                    log.warning("Still waiting for an answer, and will keep trying. %s", error)
                self._outage_logged = True
                await self._connection.sleep(min(_RECONNECT_SECONDS, max(0, deadline - time.monotonic())))
            if time.monotonic() >= deadline:
                raise TimeoutError(f"Run {run_id} has no answer after {timeout:g} s, and stays open")

    async def _next_answer(self, run_id: str, seconds: float) -> Answer:
        """Returns after that long at the latest. `AsyncClient` has its own, which shares connections."""
        return await self._answer_within(run_id, min(seconds, self._poll_seconds))

    async def _answer_within(self, run_id: str, seconds: float) -> Answer:
        found = await self.request("GET", f"{run_route(run_id)}/answer", params={"wait": round(seconds, 3)})
        return Answer.model_validate(found)

    @property
    def _poll_seconds(self) -> float:
        return min(_LONGEST_POLL_SECONDS, float(self._connection.options["timeout"].read) / 2)


def request_body(prompt: str | None, workflow: str | None, fields: JsonObject, proposal: Proposal) -> JsonObject:
    if workflow is not None:
        return fields | {"workflow": workflow, "values": proposal.sent}
    form = proposal.form(fields.get("form"), fields.get("editable", ()))
    return fields | {"prompt": prompt, "values": proposal.sent} | ({"form": form} if form else {})


def _proposal(values: Mapping[str, Any] | None) -> Proposal:
    if not isinstance(values, Mapping | None):
        raise InvalidRequest(f"values must be a dict, not a {type(values).__name__}")
    try:
        return Proposal(values or {})
    except NotJson as fault:
        raise InvalidRequest(f"A value cannot be sent. {fault}") from None


def _restored(answer: Answer, proposal: Proposal) -> Answer:
    if answer.values is not None:
        answer.values = proposal.restored(answer.values)
    return answer

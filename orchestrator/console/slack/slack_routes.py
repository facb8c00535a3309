"""Receives presses and dialogs from Slack, and answers within its three seconds whatever else is slow."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from urllib.parse import parse_qs

from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from starlette.background import BackgroundTask

from orchestrator.alerts.channels import slack_app
from orchestrator.alerts.delivery.slack_messages import Button
from orchestrator.alerts.failures import DeliveryError
from orchestrator.alerts.settings import AlertSettings
from orchestrator.console.slack import slack_answers, slack_dialogs
from orchestrator.engine.engine import Engine
from orchestrator_client import values
from orchestrator_client.errors import InvalidRequest, Unauthenticated
from orchestrator_client.values import JsonObject

log = logging.getLogger(__name__)

ROUTE = "/slack/interactions"
# How long a response waits for the database. The rest of Slack's three seconds is left for the network.
PATIENCE_SECONDS = 1.5
# The pause before a late result is shown, so that our own "still working" response cannot overwrite it.
ANSWER_SECONDS = 1.0

_SLOW = "This is taking longer than usual. The result will appear here."


def install(app: FastAPI) -> None:
    settings = AlertSettings.load()
    if settings.slack_signing_secret:
        app.add_api_route(ROUTE, _App(app.state.engine, settings).receive, methods=["POST"], include_in_schema=False)


class _App:
    def __init__(self, engine: Engine, settings: AlertSettings) -> None:
        from slack_sdk.signature import SignatureVerifier  # Slow to import, and only needed with Slack's buttons.

        assert settings.slack_signing_secret
        self.engine, self.settings = engine, settings
        # It refuses a signature that is more than five minutes old.
        self.verifier = SignatureVerifier(settings.slack_signing_secret.get_secret_value())

    async def receive(self, request: Request) -> Response:
        body = await request.body()
        if not self.verifier.is_valid_request(body, request.headers):
            raise Unauthenticated(
                "Slack's signature is wrong or too old; check ORCHESTRATOR_SLACK_SIGNING_SECRET and the server's clock"
            )
        try:
            answer = self._route(values.parse(parse_qs(body.decode())["payload"][0]))
        except (ValueError, LookupError, TypeError):
            raise InvalidRequest("That is not a press of one of our buttons, nor one of our dialogs") from None
        return await answer

    def _route(self, payload: JsonObject) -> Awaitable[Response]:
        member = payload["user"]["id"]
        if payload["type"] == "view_submission":
            view = payload["view"]
            return self._submit(member, Button.load(view["private_metadata"]), view, slack_dialogs.read(view))
        button = Button.load(payload["actions"][0]["value"])
        if button.needs_dialog:
            return self._open(member, button, payload["trigger_id"], payload["response_url"])
        return self._press(member, button, payload["response_url"])

    async def _press(self, member: str, button: Button, response_url: str) -> Response:
        deciding = asyncio.create_task(run_in_threadpool(slack_answers.press, self.engine, member, button))

        async def send_result() -> None:
            await slack_app.reply_privately(response_url, await deciding)

        # Waits a little, so that the decision is normally committed before the press is acknowledged.
        await asyncio.wait([deciding], timeout=PATIENCE_SECONDS)
        return Response(background=_after_response(send_result))

    async def _open(self, member: str, button: Button, trigger: str, response_url: str) -> Response:
        async def show() -> None:
            try:
                # Slack's trigger expires in three seconds, so open an empty dialog first and fill it afterwards.
                opened = await slack_app.call(
                    self.settings, "views.open", trigger_id=trigger, view=slack_dialogs.text_dialog("Loading…")
                )
                view = await run_in_threadpool(slack_answers.dialog, self.engine, member, button)
                await slack_app.call(self.settings, "views.update", view_id=opened["view"]["id"], view=view)
            except DeliveryError:
                await slack_app.reply_privately(
                    response_url, "The dialog could not be shown. Press again, or use the console."
                )
                raise

        return Response(background=_after_response(show))

    async def _submit(self, member: str, button: Button, view: JsonObject, typed: dict[str, str]) -> Response:
        deciding = asyncio.create_task(
            run_in_threadpool(slack_answers.submit, self.engine, member, button, view, typed)
        )

        async def show() -> None:
            await asyncio.sleep(ANSWER_SECONDS)
            await slack_app.call(self.settings, "views.update", view_id=view["id"], view=await deciding)

        await asyncio.wait([deciding], timeout=PATIENCE_SECONDS)
        if deciding.done():
            return JSONResponse({"response_action": "update", "view": deciding.result()})
        waiting = slack_dialogs.with_notice(view, _SLOW, "slow")
        return JSONResponse({"response_action": "update", "view": waiting}, background=_after_response(show))


def _after_response(work: Callable[[], Awaitable[None]]) -> BackgroundTask:
    async def logged() -> None:
        try:
            await work()
        except DeliveryError as error:
            log.warning("A member of Slack was not shown our answer: %s", error)

    return BackgroundTask(logged)

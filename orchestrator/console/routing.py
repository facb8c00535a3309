"""What every page shares: the caller is identified first, a form must carry its token, and a refusal is a page."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.datastructures import FormData
from starlette.exceptions import HTTPException

from orchestrator.api.errors import invalid
from orchestrator.console import reader_zone
from orchestrator.console.auth import sessions
from orchestrator.console.forms import file_inputs
from orchestrator.console.html import rendering
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity import users
from orchestrator.engine.identity.access import Caller
from orchestrator_client import limits
from orchestrator_client.errors import AwaitsApproval, Forbidden, InvalidRequest, OrchestratorError, Unauthenticated

Form = dict[str, str]

_MOST_FIELDS = 10_000
_MOST_TO_ACT_AS = 100


@dataclass(frozen=True)
class _Visit:
    request: Request
    engine: Engine
    # Empty unless the request is a POST. Line ends are `\n`.
    form: Form

    @property
    def caller(self) -> Caller:
        """A public route has none."""
        caller: Caller = self.request.state.caller
        return caller

    def text(self, name: str) -> str:
        return self.form.get(name, "").strip()

    def render(self, template: str, error: OrchestratorError | None = None, /, **context: Any) -> Response:
        """With an error, the page says why, and its forms keep what was typed."""
        if isinstance(error, AwaitsApproval):
            return self.redirect(f"{rendering.ROOT}/changes/{error.run_id}")
        typed = self.form if error else {}
        return rendering.render(
            self.request, template, error.status if error else 200, error=error, typed=typed, **context
        )

    def redirect(self, target: str | None, notice: str | None = None) -> Response:
        return rendering.redirect(self.request, target, notice)


async def _visit(request: Request) -> _Visit:
    return _Visit(request, request.app.state.engine, request.state.form)


Visit = Annotated[_Visit, Depends(_visit)]


def router(
    prefix: str = "",
    *,
    public: bool = False,
    csrf: bool = True,
    uploader: Callable[[Request], Caller] = sessions.identify,
) -> APIRouter:
    """Pages under `/dashboard`. Leave out `csrf` only where the address itself is the secret.

    `uploader` identifies the sender of a form that has files, and raises if there is none.
    """

    class Page(APIRoute):
        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            handle = super().get_route_handler()

            async def guarded(request: Request) -> Response:
                try:
                    if file_inputs.may_be_large(request):
                        await run_in_threadpool(uploader, request)
                    sent = await _form(request) if request.method == "POST" else FormData()
                    texts = ((name, text) for name, text in sent.items() if isinstance(text, str))
                    request.state.form = {name: text.replace("\r\n", "\n") for name, text in texts}
                    if not public and (turned_away := await run_in_threadpool(_admit, request)):
                        return turned_away
                    if csrf and request.method == "POST":
                        sessions.check_csrf(request, request.state.form.get("csrf", ""))
                    if file_inputs.chosen(sent):
                        caller, engine = await run_in_threadpool(uploader, request), request.app.state.engine
                        request.state.form |= await run_in_threadpool(
                            file_inputs.stored, engine, caller, sent, request.url.path
                        )
                    return await handle(request)
                except RequestValidationError as error:
                    return rendering.refusal(request, invalid(error.errors()))
                except OrchestratorError as error:
                    return rendering.refusal(request, error)
                finally:
                    await request.close()  # Removes the temporary copies of a form's files.

            return guarded

    return APIRouter(prefix=rendering.ROOT + prefix, route_class=Page, include_in_schema=False)


def _admit(request: Request) -> Response | None:
    """Identifies the caller. If nobody is signed in, returns the sign-in page or a redirect to it."""
    session = sessions.current(request)
    try:
        request.state.caller = sessions.identify(request)
    except (Unauthenticated, Forbidden) as error:
        if request.method == "POST" or isinstance(error, Forbidden):
            # After signing in they return to the form, which the script fills again.
            back = rendering.safe_next("/" + request.headers.get("referer", "").split("/", 3)[-1])
            return rendering.render(
                request, "sign_in.html", error.status, error=error, next=back, typed=rendering.unsent(request)
            )
        here = request.url.path + (f"?{request.url.query}" if request.url.query else "")
        response = rendering.redirect(
            request, f"{rendering.ROOT}/sign-in?{urlencode({'next': here})}", error.message if session.user else None
        )
        if session.user:
            sessions.end(request, response)
        return response
    if request.method == "GET" and rendering.REFRESH_HEADER not in request.headers:
        reader_zone.remember(request, request.state.caller.user.name)
    if session.proof == "dev":
        everybody = users.listed(request.app.state.engine, Caller.system("dev"), _MOST_TO_ACT_AS).items
        request.state.users_to_act_as = [user for user in everybody if not user.disabled]
    return None


async def _form(request: Request) -> FormData:
    try:
        return await request.form(
            max_files=file_inputs.MOST_FILES, max_fields=_MOST_FIELDS, max_part_size=limits.BODY_BYTES
        )
    except HTTPException as error:
        raise InvalidRequest(f"The form cannot be read: {error.detail}") from None

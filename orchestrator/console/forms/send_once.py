"""Acts on a form once, however often a double click, a reload or a retry sends it.

A form that carries `once` is known by a digest of all that it says. The first copy stores its answer, and later ones
are given that answer. A refused form stores nothing, so it can be sent again.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass

from fastapi import Response

from orchestrator.console.routing import Visit
from orchestrator.store.identity import sent_forms
from orchestrator_client import values
from orchestrator_client.errors import Conflict

_LONGEST_WAIT_SECONDS = 15
_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Done:
    # The page to go to, and what it says.
    target: str
    notice: str


def redirect(visit: Visit, action: Callable[[], Done]) -> Response:
    done, repeated = act(visit, action)
    return visit.redirect(done.target, f"That was done already. {done.notice}" if repeated else done.notice)


def digest(visit: Visit) -> str:
    said = {name: text for name, text in visit.form.items() if name != "csrf"}
    return values.digest([visit.caller.user.name, visit.request.url.path, said])


def act(visit: Visit, action: Callable[[], Done]) -> tuple[Done, bool]:
    """Also returns whether an earlier copy had done it."""
    if not visit.text("once"):
        return action(), False
    database, key = visit.engine.database, digest(visit)
    if earlier := _claim(visit, key):
        return earlier, True
    try:
        done = action()
    except Exception:
        with database.transaction() as connection:
            sent_forms.release(connection, key)
        raise
    with database.transaction() as connection:
        sent_forms.finish(connection, key, values.dumps([done.target, done.notice]))
    return done, False


def _claim(visit: Visit, key: str) -> Done | None:
    """None for the first copy. A later copy waits for the first one's result, as a browser shows the last answer."""
    give_up_at = time.monotonic() + _LONGEST_WAIT_SECONDS
    while time.monotonic() < give_up_at:
        with visit.engine.database.transaction() as connection:
            if sent_forms.claim(connection, key, visit.engine.now()):
                return None
            if answer := sent_forms.answer(connection, key):
                return Done(*values.loads(answer))
        time.sleep(_POLL_SECONDS)
    raise Conflict("This form was sent before, and that has not finished. See whether it worked before you try again")

"""Direct messages with buttons. Each is drawn from its gate as it stands, whenever it is posted or updated."""

from dataclasses import dataclass, replace

from sqlalchemy import Connection

from orchestrator.alerts import wording
from orchestrator.alerts.channels import slack_app, slack_blocks
from orchestrator.alerts.channels.channel_table import SLACK_APP
from orchestrator.alerts.delivery import personal_messages
from orchestrator.alerts.delivery.personal_messages import Ask, Over, Waiting
from orchestrator.alerts.settings import AlertSettings
from orchestrator.engine import notices
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity import email_links, users
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries.reviews import Review
from orchestrator.store import outbox, slack_messages
from orchestrator.store.batch import Row
from orchestrator.store.outbox import Entry
from orchestrator.store.slack_messages import Posted
from orchestrator_client import values
from orchestrator_client.values import JsonObject


@dataclass(frozen=True)
class Button:
    """What a button, and the dialog that it opens, bring back to us."""

    ask: Ask
    approving: bool
    needs_dialog: bool
    # The review's fingerprint, and the preview of an edit if one was shown.
    shown: str
    confirmed: str = ""

    @classmethod
    def of(cls, ask: Ask, review: Review, *, approving: bool) -> "Button":
        gate = review.gate
        form = gate.form if approving else gate.rejection_form
        outcomes = gate.allowed_outcomes if approving else gate.rejection_outcomes
        return cls(ask, approving, bool(form or gate.subject_type or len(outcomes) > 1), review.fingerprint)

    @classmethod
    def load(cls, text: str) -> "Button":
        fields = values.loads(text)
        return cls(**fields | {"ask": Ask(**fields["ask"])})

    def dump(self) -> str:
        return values.dumps(self)


def describe(engine: Engine, found: Waiting, news: list[str]) -> JsonObject:
    review, seat = found.review, found.review.can.seats[0]
    alert = wording.request(found.graph, found.run, review.gate, "", {}, closed=False)
    place = [f"You sign in the place of {seat}."] if seat != review.reviewer else []
    return slack_blocks.message(replace(alert, news=(*news, *place)), email_links.to_run(engine, found.run.id))


def post(engine: Engine, settings: AlertSettings, entry: Entry) -> bool:
    """Returns whether the request still waited for its recipient, and so was sent."""
    payload, name, news = entry.payload, entry.payload["person"], entry.payload["news"]
    ask = Ask(entry.run_id or "", payload["urges"]["gate"], payload["urges"]["stage"])
    found = _standing(engine, ask, name)
    if isinstance(found, Over):
        return False
    content = describe(engine, found, news)
    message = _with_buttons(content, ask, found.review)
    place = slack_app.post(settings, {"channel": payload["address"], **message})
    posted = Posted(ask.run_id, entry.id, ask.number, ask.stage, name, *place, news, content, values.digest(message))
    # The gate may have closed while Slack was answering, when there was no message yet to update.
    check = _update_row(f"{entry.id}-check", posted, payload["kind"], engine.now())
    with engine.database.transaction() as connection:
        if slack_messages.add(connection, posted):
            outbox.replace(connection, {entry.id: [check]})
    return True


def update(engine: Engine, settings: AlertSettings, entry: Entry) -> bool:
    """Returns whether the message had to change."""
    with engine.database.connect() as connection:
        posted = slack_messages.find(connection, entry.run_id or "", entry.payload["update"])
    if posted is None:
        return False
    ask = Ask(posted.run_id, posted.number, posted.stage)
    found = _standing(engine, ask, posted.person)
    if isinstance(found, Over):
        content, final = posted.content, found.final
        message = content | {"blocks": [*content["blocks"], slack_blocks.paragraph(found.why, bold=True)]}
    else:
        content, final = describe(engine, found, posted.news), False
        message = _with_buttons(content, ask, found.review)
    changed = values.digest(message) != posted.shown
    try:
        if changed:
            slack_app.update(settings, posted.conversation, posted.timestamp, message)
    except slack_app.MessageGone:
        final = True
    if changed or final:
        _record(engine, entry, replace(posted, content=content, shown=values.digest(message)), final=final)
    return changed


def updates(connection: Connection, run_id: str, number: int, cause_id: str, kind: str, now: float) -> list[Row]:
    """Outbox rows that bring a gate's messages up to date."""
    found = slack_messages.of_gate(connection, run_id, number)
    return [_update_row(f"{cause_id}-update-{index}", posted, kind, now) for index, posted in enumerate(found)]


def queue_updates(engine: Engine, ask: Ask) -> None:
    """For a vote that leaves its stage open, of which no notice tells."""
    now = engine.now()
    with engine.database.transaction() as connection:
        outbox.add(
            connection,
            updates(connection, ask.run_id, ask.number, f"{ask.run_id}-{engine.new_id(now)}", "gate_voted", now),
        )


def _record(engine: Engine, entry: Entry, posted: Posted, *, final: bool) -> None:
    now = engine.now()
    with engine.database.transaction() as connection:
        if final:
            slack_messages.remove(connection, posted)
        # Another beat has had the last word, and ours may have reached Slack after it. So the message is drawn again.
        elif not slack_messages.change(connection, posted) and slack_messages.add(connection, posted):
            outbox.add(connection, [_update_row(f"{entry.id}-again", posted, entry.payload["kind"], now)])


def _standing(engine: Engine, ask: Ask, name: str) -> Waiting | Over:
    with engine.database.connect() as connection:
        user = users.require_user(connection, name)
    return personal_messages.standing(engine, Caller(user), ask)


def _with_buttons(content: JsonObject, ask: Ask, review: Review) -> JsonObject:
    approve, reject = (Button.of(ask, review, approving=approving) for approving in (True, False))
    question = None if reject.needs_dialog else "A rejection ends this request at once, for everybody."
    buttons = [
        slack_blocks.button("approve", approve.dump()),
        slack_blocks.button("reject", reject.dump(), confirm=question),
    ]
    return content | {"blocks": [*content["blocks"], {"type": "actions", "elements": buttons}]}


def _update_row(row_id: str, posted: Posted, kind: str, now: float) -> Row:
    return notices.row(
        row_id, posted.run_id, SLACK_APP, {"kind": kind, "person": posted.person, "update": posted.id}, now
    )

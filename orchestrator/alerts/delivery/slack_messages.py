"""Direct messages with buttons. Each is built from the gate's current state whenever it is posted or updated."""

from dataclasses import asdict, dataclass, replace

from sqlalchemy import Connection

from orchestrator.alerts import wording
from orchestrator.alerts.channels import slack_app, slack_blocks
from orchestrator.alerts.channels.channel_table import SLACK_APP
from orchestrator.alerts.delivery import personal_messages
from orchestrator.alerts.delivery.personal_messages import Answerable, NotAnswerable
from orchestrator.alerts.settings import AlertSettings
from orchestrator.core.gates.gate_stage import GateStage
from orchestrator.engine import notices
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity import email_links, users
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries.gates.reviews import Review
from orchestrator.store.messages import outbox, slack_messages
from orchestrator.store.messages.outbox import Entry
from orchestrator.store.messages.slack_messages import Posted
from orchestrator.store.runs.batch import Row
from orchestrator_client import values
from orchestrator_client.values import JsonObject

# Buttons that are already in Slack carry this key, so it cannot change.
_STAGE_KEY = "ask"


@dataclass(frozen=True)
class Button:
    """The data stored in a button or its dialog, which Slack sends back when it is used."""

    gate_stage: GateStage
    approving: bool
    needs_dialog: bool
    # The review's fingerprint, and the preview of an edit if one was shown.
    shown: str
    confirmed: str = ""

    @classmethod
    def of(cls, gate_stage: GateStage, review: Review, *, approving: bool) -> "Button":
        gate = review.gate
        form = gate.form if approving else gate.rejection_form
        outcomes = gate.allowed_outcomes if approving else gate.rejection_outcomes
        return cls(gate_stage, approving, bool(form or gate.subject_type or len(outcomes) > 1), review.fingerprint)

    @classmethod
    def load(cls, text: str) -> "Button":
        fields = values.loads(text)
        return cls(GateStage(**fields.pop(_STAGE_KEY)), **fields)

    def dump(self) -> str:
        fields = asdict(self)
        return values.dumps({_STAGE_KEY: fields.pop("gate_stage"), **fields})


def describe(engine: Engine, found: Answerable, news: list[str]) -> JsonObject:
    review, seat = found.review, found.review.can.seats[0]
    alert = wording.request(found.graph, found.run, review.gate, review.facts)
    seat_note = [f"You sign in the place of {seat}."] if seat != review.reviewer else []
    return slack_blocks.message(replace(alert, news=(*news, *seat_note)), email_links.to_run(engine, found.run.id))


def post(engine: Engine, settings: AlertSettings, entry: Entry, member: str) -> bool:
    """Returns whether the request still waited for its recipient, and so was sent."""
    payload, name, news = entry.payload, entry.payload["person"], entry.payload["news"]
    gate_stage = GateStage(entry.run_id or "", payload["urges"]["gate"], payload["urges"]["stage"])
    found = _status_for(engine, gate_stage, name)
    if isinstance(found, NotAnswerable):
        return False
    content = describe(engine, found, news)
    message = _with_buttons(content, gate_stage, found.review)
    location = slack_app.post(settings, {"channel": member, **message})
    posted = Posted(
        gate_stage.run_id,
        entry.id,
        gate_stage.number,
        gate_stage.stage,
        name,
        *location,
        news,
        content,
        values.digest(message),
    )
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
    gate_stage = GateStage(posted.run_id, posted.number, posted.stage)
    found = _status_for(engine, gate_stage, posted.person)
    if isinstance(found, NotAnswerable):
        content, final = posted.content, found.final
        if found.edited and (passed := personal_messages.as_passed(engine, gate_stage)):
            content = slack_blocks.message(passed, email_links.to_run(engine, posted.run_id))
        message = content | {"blocks": [*content["blocks"], slack_blocks.paragraph(found.why, bold=True)]}
    else:
        content, final = describe(engine, found, posted.news), False
        message = _with_buttons(content, gate_stage, found.review)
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


def queue_updates(engine: Engine, gate_stage: GateStage) -> None:
    """Queues updates after a vote that leaves its stage open, since such a vote creates no notice."""
    now = engine.now()
    with engine.database.transaction() as connection:
        outbox.add(
            connection,
            updates(
                connection,
                gate_stage.run_id,
                gate_stage.number,
                f"{gate_stage.run_id}-{engine.new_id(now)}",
                "gate_voted",
                now,
            ),
        )


def _record(engine: Engine, entry: Entry, posted: Posted, *, final: bool) -> None:
    now = engine.now()
    with engine.database.transaction() as connection:
        if final:
            slack_messages.remove(connection, posted)
        # Another beat made the final update, but ours may have reached Slack later and overwritten it. So update again.
        elif not slack_messages.change(connection, posted) and slack_messages.add(connection, posted):
            outbox.add(connection, [_update_row(f"{entry.id}-again", posted, entry.payload["kind"], now)])


def _status_for(engine: Engine, gate_stage: GateStage, name: str) -> Answerable | NotAnswerable:
    with engine.database.connect() as connection:
        user = users.require_user(connection, name)
    return personal_messages.current_status(engine, Caller(user), gate_stage)


def _with_buttons(content: JsonObject, gate_stage: GateStage, review: Review) -> JsonObject:
    approve, reject = (Button.of(gate_stage, review, approving=approving) for approving in (True, False))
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

"""Deciding several requests on one page. Each is signed as its card would sign it, if nobody touched its form."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce
from operator import add

from orchestrator.console.forms import cards, closed_cards, fields, refusals
from orchestrator.console.forms.cards import Card
from orchestrator.console.html.state_labels import PAST_TENSE
from orchestrator.core.run import split_activation_id
from orchestrator.definition.schemas import user_schemas
from orchestrator.display.money import Money
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries.gates import reviews
from orchestrator.engine.queries.gates.reviews import Review
from orchestrator_client import limits, values
from orchestrator_client.errors import InvalidRequest, NotFound, OrchestratorError
from orchestrator_client.values import JsonObject

_LARGEST_REQUEST_BYTES = 100_000


@dataclass(frozen=True)
class Ready:
    card: Card

    @property
    def pick(self) -> str:
        return _pick(self.card.review)

    @property
    def token(self) -> str:
        """Identifies the request as the page showed it. `send` turns it back into a card's form."""
        review = self.card.review
        return ":".join([self.pick, review.fingerprint, review.gate.node_id, review.can.seats[0]])

    @property
    def filled_in(self) -> JsonObject:
        """The form's defaults, which an approval supplies."""
        sent = fields.read(self.card.approval_fields, {})
        return {key: value for key, value in sent.items() if key not in self.card.review.current}


@dataclass(frozen=True)
class LeftOut:
    activation_id: str
    heading: str
    why: str


@dataclass
class Batch:
    ready: list[Ready] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)

    @property
    def needs_reason(self) -> bool:
        return any(each.card.review.gate.subject for each in self.ready)

    @property
    def totals(self) -> list[tuple[str, Money, int]]:
        """For each label and currency that several share: the sum, and how many it is of."""
        amounts: dict[tuple[str, str], list[Money]] = defaultdict(list)
        for fact in (fact for each in self.ready for fact in each.card.review.facts):
            if fact.kind == "money" and fact.money:
                amounts[fact.label, fact.money.currency].append(fact.money)
        return [(label, reduce(add, found), len(found)) for (label, _), found in amounts.items() if len(found) > 1]

    def without(self, unwanted: Ready, next: str) -> list[tuple[str, str]]:
        """The query of the page that lists the others."""
        return [("next", next), *(("pick", each.pick) for each in self.ready if each is not unwanted)]


@dataclass(frozen=True)
class Result:
    total: int
    summary: str
    undecided: list[LeftOut]


def prepare(engine: Engine, caller: Caller, picks: Iterable[str]) -> Batch:
    """A pick is an activation and its stage."""
    batch = Batch()
    for pick in _limited(picks):
        activation = pick.partition(":")[0]
        review = _review(engine, caller, activation)
        if review is None or pick != _pick(review):
            ending = closed_cards.of_key(engine, caller, f"{pick}:1")
            batch.left_out.append(_left_out(activation, review, ending.why if ending else "It has changed"))
        elif why := _obstacle(card := Card(review)):
            batch.left_out.append(_left_out(activation, review, why))
        else:
            batch.ready.append(Ready(card))
    return batch


def send(engine: Engine, caller: Caller, form: Mapping[str, str]) -> Result:
    verdict = form.get("verdict", "")
    tokens = _limited(token for name, token in form.items() if name.startswith("request-"))
    if verdict not in ("approve", "reject") or not tokens:
        raise refusals.no_button()
    decided, repeated, undecided = 0, 0, []
    for token in tokens:
        about = dict(
            zip(("activation_id", "stage", "shown", "node_id", "on_behalf_of"), token.split(":", 4), strict=False)
        )
        activation = about["activation_id"]
        card_form = about | {"verdict": verdict, "reason": form.get("reason", "")}
        try:
            sent = cards.send(engine, caller, split_activation_id(activation)[0], card_form, in_bulk=True)
        except OrchestratorError as error:
            sent = cards.Sent(error=error)
        if sent.done:
            decided, repeated = decided + (not sent.repeated), repeated + sent.repeated
        else:
            why = refusals.for_people(sent.error.message) if sent.error else "Its form would change a value; open it"
            undecided.append(_left_out(activation, sent.card.review if sent.card else None, why))
    past = PAST_TENSE[verdict]
    said = [f"You {past} {_requests(decided)}."] if decided else []
    said += [f"You had already {past} {_requests(repeated)}; nothing counts twice."] if repeated else []
    return Result(len(tokens), " ".join(said), undecided)


def _pick(review: Review) -> str:
    return f"{review.gate.activation_id}:{review.gate.stage}"


def _limited(entries: Iterable[str]) -> list[str]:
    distinct = list(dict.fromkeys(entries))
    if len(distinct) > limits.BULK_DECISIONS:
        raise InvalidRequest(f"At most {limits.BULK_DECISIONS} requests can be decided together; select fewer")
    return distinct


def _review(engine: Engine, caller: Caller, activation: str) -> Review | None:
    with suppress(NotFound):
        return reviews.following(engine, caller, activation)
    return None


def _obstacle(card: Card) -> str | None:
    """Why this request has to be decided by itself."""
    review, gate = card.review, card.review.gate
    if not review.can.seats:
        return review.can.why_not or "It does not wait for you"
    if not gate.allow_bulk:
        return "It must be decided by itself"
    if len(review.approving_outcomes) > 1 or (gate.subject_type and not gate.subject):
        return "It asks you to make a choice, so open it"
    if review.signs_more or values.size([(fact.value, fact.before) for fact in review.facts]) > _LARGEST_REQUEST_BYTES:
        return "It is too long for this page, so open it"
    unanswered = any(each.required and each.value is fields.NOTHING for each in card.approval_fields)
    if unanswered or (gate.form and user_schemas.violations(gate.form, fields.read(card.approval_fields, {}))):
        return "Its form needs your answer, so open it"
    return None


def _left_out(activation: str, review: Review | None, why: str) -> LeftOut:
    run_id = split_activation_id(activation)[0]
    heading = (review.title or review.gate.prompt or review.label) if review else f"Request {run_id[-6:]}"
    return LeftOut(activation, heading, why)


def _requests(count: int) -> str:
    return f"{count} request{'s' if count > 1 else ''}"

"""Slack on loopback, as its API's documentation describes it: the Web API, and members who press buttons."""

import hashlib
import hmac
import itertools
import json
import time
from urllib.parse import urlencode

import jsonschema

from support.outside.services import HttpService, Reply

TOKEN, SECRET = "xoxb-1-T0KEN", "5ec4e75ec4e7"
ROUTE = "/slack/interactions"


def _object(kind, required, **optional):
    fields = ({"type": {"const": kind}} if kind else {}) | required
    return {"type": "object", "required": list(fields), "properties": fields | optional, "additionalProperties": False}


def _text(most, least=1):
    return {"type": "string", "minLength": least, "maxLength": most}


def _list(most, *kinds):
    return {"type": "array", "minItems": 1, "maxItems": most, "items": {"anyOf": list(kinds)}}


def _plain(most):
    return _object("plain_text", {"text": _text(most)}, emoji=_FLAG)


# The part of Block Kit that we use, with its limits. There is no mrkdwn here, so none can be sent.
_FLAG, _ID, _STYLE = {"type": "boolean"}, _text(255), {"enum": ["primary", "danger"]}
_SPANS = _list(
    1000,
    _object("text", {"text": _text(40_000)}, style=_object(None, {}, bold=_FLAG)),
    _object("link", {"url": _text(3000)}, text=_text(3000)),
)
_PARTS = [_object(f"rich_text_{kind}", {"elements": _SPANS}) for kind in ("section", "quote", "preformatted")]
_RICH = _object("rich_text", {"elements": _list(100, *_PARTS)}, block_id=_ID)
_CONFIRM = {"title": _plain(100), "text": _plain(300), "confirm": _plain(30), "deny": _plain(30)}
_BUTTON = _object(
    "button",
    {"text": _plain(75), "action_id": _ID},
    value=_text(2000),
    style=_STYLE,
    confirm=_object(None, _CONFIRM, style=_STYLE),
)
_OPTION = _object(None, {"text": _plain(75), "value": _text(150)})
_ELEMENTS = [
    _object("plain_text_input", {"action_id": _ID}, initial_value=_text(3000), multiline=_FLAG),
    _object("static_select", {"action_id": _ID, "options": _list(100, _OPTION)}, initial_option=_OPTION),
    _object(
        "multi_static_select", {"action_id": _ID, "options": _list(100, _OPTION)}, initial_options=_list(100, _OPTION)
    ),
]
_INPUT = _object(
    "input", {"label": _plain(2000), "element": {"anyOf": _ELEMENTS}}, block_id=_ID, hint=_plain(2000), optional=_FLAG
)
_MESSAGE = jsonschema.Draft202012Validator(_list(50, _RICH, _object("actions", {"elements": _list(25, _BUTTON)})))
_VIEW = jsonschema.Draft202012Validator(
    _object(
        "modal",
        {"title": _plain(24), "blocks": _list(100, _RICH, _INPUT)},
        submit=_plain(24),
        close=_plain(24),
        private_metadata=_text(3000, 0),
    )
)
# Not documented, but reported by those who met it.
_ALL_BLOCKS_CHARACTERS = 13_000


def words(shown):
    """All the text in a message, a view or a block."""
    if isinstance(shown, dict):
        own = shown["text"] if shown.get("type") in ("text", "plain_text", "link") else ""
        return own + "".join(words(each) for each in shown.values())
    return "".join(words(each) for each in shown) if isinstance(shown, list) else ""


def buttons(message):
    actions = [block for block in message["blocks"] if block["type"] == "actions"]
    return {button["action_id"]: button for block in actions for button in block["elements"]}


def inputs(view):
    """By label."""
    return {block["label"]["text"]: block for block in view["blocks"] if block["type"] == "input"}


def signed(body, *, secret=SECRET, age=0):
    stamp = str(int(time.time()) - age)
    digest = hmac.new(secret.encode(), f"v0:{stamp}:{body}".encode(), hashlib.sha256).hexdigest()
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    return {"X-Slack-Request-Timestamp": stamp, "X-Slack-Signature": f"v0={digest}", **form}


class Slack(HttpService):
    """`http` is a client of the server that is the app. `whispers` are the replies that only the presser sees."""

    def __init__(self):
        super().__init__(self._serve)
        self.http = None
        self.messages, self.views, self.whispers = [], {}, []
        self.unknown_members = set()
        self._triggers, self._typed, self._numbers = set(), {}, itertools.count(1)
        self.env = {
            "ORCHESTRATOR_SLACK_BOT_TOKEN": TOKEN,
            "ORCHESTRATOR_SLACK_SIGNING_SECRET": SECRET,
            "ORCHESTRATOR_SLACK_API_URL": f"{self.url}/api",
        }

    def to(self, member):
        return [each for each in self.messages if each["channel"] == f"D{member}"]

    def press(self, member, button, **signing):
        trigger = f"{next(self._numbers)}.trigger"
        self._triggers.add(trigger)
        action = {"type": "button", "action_id": button["action_id"], "value": button["value"], "block_id": "b"}
        fields = {"trigger_id": trigger, "response_url": f"{self.url}/actions/T1/1/secret", "actions": [action]}
        return self._interact("block_actions", member, fields, signing)

    @property
    def view(self):
        """The dialog that was opened last, or None once it has closed."""
        return list(self.views.values())[-1]

    def show_dialog(self, carried, texts):
        """A dialog with a field for each text, by block id."""
        title = {"type": "plain_text", "text": "Dialog"}
        blocks = []
        for name, text in texts.items():
            box = {"type": "plain_text_input", "action_id": "entry"} | ({"initial_value": text} if text else {})
            blocks.append(
                {"type": "input", "block_id": name, "label": title | {"text": name}, "element": box, "optional": True}
            )
        view = {"type": "modal", "title": title, "submit": title, "close": title, "private_metadata": carried}
        self.views[f"V{next(self._numbers)}"] = view | {"blocks": blocks}

    def submit(self, member, typed=None):
        """Types into the dialog, by label, and submits it."""
        view_id, before, fields = list(self.views)[-1], self.view, inputs(self.view)
        assert "submit" in self.view, words(self.view)
        # Slack keeps what was typed for as long as its block keeps its id.
        kept = self._typed.setdefault(view_id, {})
        kept |= {fields[label]["block_id"]: text for label, text in (typed or {}).items()}
        state = {block["block_id"]: _entry(block, kept.get(block["block_id"])) for block in fields.values()}
        response = self._interact(
            "view_submission", member, {"view": self.view | {"id": view_id, "state": {"values": state}}}, {}
        )
        assert response.status_code == 200, response.text
        answer = response.json() if response.content else {"response_action": "clear"}
        assert answer["response_action"] == "clear" or _is_view(answer["view"]), answer
        if self.views[view_id] is before:  # On a busy machine, the result may have overtaken this answer.
            self.views[view_id] = answer.get("view")

    def _interact(self, kind, member, fields, signing):
        who = {"user": {"id": member, "username": "someone", "team_id": "T1"}, "team": {"id": "T1"}, "api_app_id": "A1"}
        body = urlencode({"payload": json.dumps({"type": kind, **who, **fields})})
        return self.http.post(ROUTE, content=body, headers=signed(body, **signing))

    def _serve(self, request):
        if request.path.startswith("/actions/"):
            self.whispers.append(request.json())
            return Reply()
        method = getattr(self, f"_{request.path.removeprefix('/api/').replace('.', '_')}")
        result = method(**request.json()) if request.headers["authorization"] == f"Bearer {TOKEN}" else "invalid_auth"
        return Reply(body={"ok": False, "error": result} if isinstance(result, str) else {"ok": True, **result})

    def _chat_postMessage(self, channel, text, blocks, **options):
        if channel in self.unknown_members:
            return "channel_not_found"
        message = {
            "channel": f"D{channel}",
            "ts": f"1800000000.{next(self._numbers):06}",
            "text": text,
            "blocks": blocks,
        }
        if fault := _fault(message):
            return fault
        self.messages.append(message)
        return {"channel": message["channel"], "ts": message["ts"], "message": message}

    def _chat_update(self, channel, ts, text, blocks, **options):
        found = [each for each in self.messages if (each["channel"], each["ts"]) == (channel, ts)]
        if fault := _fault({"text": text, "blocks": blocks}) if found else "message_not_found":
            return fault
        found[0].update(text=text, blocks=blocks)
        return {"channel": channel, "ts": ts}

    def _views_open(self, trigger_id, view):
        if trigger_id not in self._triggers:
            return "exchanged_trigger_id"
        self._triggers.remove(trigger_id)
        return self._show(f"V{next(self._numbers)}", view)

    def _views_update(self, view_id, view):
        return self._show(view_id, view) if self.views.get(view_id) else "not_found"

    def _show(self, view_id, view):
        if not _is_view(view):
            return "invalid_arguments"
        self.views[view_id] = view
        return {"view": view | {"id": view_id}}


def _fault(message):
    if len(message["text"]) > 4000:
        return "msg_too_long"
    if len(json.dumps(message["blocks"], ensure_ascii=False, separators=",:")) > _ALL_BLOCKS_CHARACTERS:
        return "msg_blocks_too_long"
    return None if _MESSAGE.is_valid(message["blocks"]) else "invalid_blocks"


def _is_view(view):
    ids = [block["block_id"] for block in view["blocks"] if "block_id" in block]
    return _VIEW.is_valid(view) and len(ids) == len(set(ids)) and ("submit" in view or not inputs(view))


def _entry(block, typed):
    element = block["element"]
    if element["type"] == "static_select":
        options = {option["text"]["text"]: option for option in element["options"]}
        key, value = "selected_option", element.get("initial_option") if typed is None else options.get(typed)
    elif element["type"] == "multi_static_select":
        chosen = [option for option in element["options"] if option["text"]["text"] in (typed or ())]
        key, value = "selected_options", element.get("initial_options", []) if typed is None else chosen
    else:
        key, value = "value", (element.get("initial_value") if typed is None else typed) or None
    assert value or block.get("optional"), f"Slack would not submit without {block['label']['text']}"
    return {element["action_id"]: {"type": element["type"], key: value}}

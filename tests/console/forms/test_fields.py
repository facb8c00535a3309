"""A schema's fields, drawn as a form and read back."""

import httpx2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.console.forms import fields
from orchestrator.console.html import rendering
from orchestrator.errors import InvalidRequest
from orchestrator_client import values
from support.surfaces.pages import Page

FORM = rendering._templates.from_string(
    '{% import "parts.html" as parts %}<form action="/">'
    '{% for each in fields %}{{ parts.field(each, {}, "f") }}{% endfor %}<button>Send</button></form>'
)


def sent(schema, current, typed=None):
    made = fields.of(schema, current, "f")
    form = Page(httpx2.Response(200, text=FORM.render(fields=made))).form("Send").filled("Send", typed or {})
    return fields.read(made, {name: text.replace("\r\n", "\n") for name, text in form.items()})


texts = st.text(st.sampled_from("a1 \t\r\n<&\"'é\u2028"), max_size=6)
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts
anything = scalars | st.lists(scalars, max_size=2) | st.dictionaries(texts, scalars, max_size=2)
KINDS = [{"type": each} for each in ("string", "number", "integer", "boolean", "array", ["string", "null"])]
KINDS += [{}, True, {"enum": [1, "1", True, None, "a\r\nb"]}, {"type": "string", "format": "date"}, {"const": 1}]


@settings(max_examples=400)
@given(st.sampled_from(KINDS), anything, st.booleans())
def test_an_untouched_field_never_changes_its_value(kind, value, required):
    read = sent({"properties": {"k": kind}, "required": ["k"] if required else []}, {"k": value})
    assert values.dumps(read) in [values.dumps({"k": value}), *([] if required else ["{}"])]


@pytest.mark.parametrize(
    ("kind", "current", "text", "expected"),
    [
        ({"type": "number"}, 50.0, " 50.00 ", 50.0),
        ({"type": "number"}, 50, "12.5", 12.5),
        ({"type": "integer"}, 1, "9007199254740993", 9007199254740993),
        ({"type": "integer"}, 1, "2.0", 2),
        ({"type": "string"}, "1", "007", "007"),
        ({"type": "string"}, "a\r\nb", "a\nc", "a\nc"),
        ({"type": "string"}, "a", "", ""),
        ({"type": "boolean"}, True, None, False),
        ({"enum": [1, "1"]}, 1, '"1"', "1"),
        ({"type": "array"}, [], "[1, 2]", [1, 2]),
        ({"anyOf": [{"type": "number"}, {"type": "null"}]}, 5, "", None),
        ({"$ref": "#/$defs/money"}, 5, "6", 6),
        ({}, 5, "6", 6),
    ],
)
def test_what_is_typed_gets_the_type_that_the_schema_asks_for(kind, current, text, expected):
    schema = {"properties": {"k": kind}, "$defs": {"money": {"type": "number"}}}
    assert values.dumps(sent(schema, {"k": current}, {"K": text})) == values.dumps({"k": expected})


@pytest.mark.parametrize("text", ["1,000", "5 EUR", "nan", "1_000", ""])
def test_a_doubtful_number_is_refused_by_its_label(text):
    with pytest.raises(InvalidRequest, match=r"^Amount (must be a number|cannot be emptied)"):
        sent({"properties": {"amount": {"type": "number"}}}, {"amount": 5}, {"Amount": text})


def test_blanks_send_nothing_but_defaults_and_required_checkboxes_do():
    properties = {kind: {"type": kind} for kind in ("string", "number", "boolean", "object")}
    more = {"properties": {"size": {"enum": ["S", "M"], "default": "M"}, "sure": {"type": "boolean"}}}
    assert sent({"properties": properties, "allOf": [more], "required": ["sure"]}, {}) == {"size": "M", "sure": False}


@pytest.mark.parametrize("text", ["0.12345678901234567890", "9007199254740993.5", "1e400", "1e-400", "12.000", "0042"])
def test_a_number_that_would_not_be_stored_as_typed_is_refused(text):
    with pytest.raises(InvalidRequest, match=r"^Amount"):
        sent({"properties": {"amount": {"type": "number"}}}, {}, {"Amount": text})


def test_numbers_keep_every_digit_in_whole_number_fields_and_in_json():
    schema = {"properties": {"id": {"type": "integer"}, "more": {"type": "object"}}}
    assert sent(schema, {}, {"Id": "9007199254740993.0"}) == {"id": 9007199254740993}
    with pytest.raises(InvalidRequest, match="cannot be stored exactly"):
        sent(schema, {}, {"More": '{"rate": [0.10000000000000000001]}'})


@pytest.mark.parametrize(("text", "expected"), [("US\n", "US"), ("\n US ", "US"), (" a\nb\n", " a\nb\n")])
def test_a_single_line_of_text_is_stored_without_a_stray_enter(text, expected):
    assert sent({"properties": {"k": {"type": "string"}}}, {}, {"K": text}) == {"k": expected}


@pytest.mark.parametrize("current", [{}, {"k": "a"}])
def test_required_text_of_only_spaces_is_refused(current):
    with pytest.raises(InvalidRequest, match=r"^K is required"):
        sent({"properties": {"k": {"type": "string"}}, "required": ["k"]}, current, {"K": " \u00a0\n"})


@pytest.mark.parametrize(
    ("format", "bad", "good"),
    [
        ("email", "ann", "ann@example.com"),
        ("date", "2027-02-30", "2027-02-28"),
        ("date-time", "2027-02-28 12:00", "2027-02-28T12:00:00Z"),
        ("uri", "example", "https://example.com"),
        ("uuid", "7", "123e4567-e89b-12d3-a456-426614174000"),
    ],
)
def test_formats_are_always_checked(format, bad, good):
    schema = {"properties": {"k": {"type": "string", "format": format}}}
    assert sent(schema, {}, {"K": good}) == {"k": good}
    with pytest.raises(InvalidRequest, match=r"^K must be an? "):
        sent(schema, {}, {"K": bad})


@pytest.mark.parametrize("kind", [{"const": True}, {"enum": [True]}, {"const": True, "default": True}])
def test_a_required_confirmation_starts_empty(kind):
    schema = {"properties": {"sure": kind}, "required": ["sure"]}
    assert (sent(schema, {"sure": True}), sent(schema, {"sure": True}, {"Sure": "true"})) == (
        {"sure": False},
        {"sure": True},
    )


def test_a_choice_of_several_is_checkboxes_and_keeps_an_untouched_order():
    schema = {"properties": {"k": {"type": "array", "items": {"enum": ["a", "b", "c"]}}}}
    assert sent(schema, {"k": ["c", "a"]}) == {"k": ["c", "a"]}
    assert sent(schema, {"k": ["c", "a"]}, {"a": None, "b": "true"}) == {"k": ["b", "c"]}
    assert (sent(schema, {"k": ["a"]}, {"a": None}), sent(schema, {})) == ({"k": []}, {})

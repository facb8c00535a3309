import pytest

from orchestrator.definition.schemas import user_schemas
from orchestrator.patches import jsonschema_limits
from orchestrator_client import limits

DRAFT_7 = "http://json-schema.org/draft-07/schema#"
SLOW_PATTERN, SLOW_TEXT = "^(a+)+$", "a" * 100 + "!"


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"type": "strng"}, "type: 'strng'"),
        ({"properties": {"a": {"$ref": "https://schemas.invalid/a.json"}}}, "never fetched"),
        ({"$ref": "other.json"}, "never fetched"),
        ({"$ref": "#/$defs/absent"}, "leads nowhere"),
        ({"$ref": "#/const", "const": {"type": 5}}, "5"),
        ({"$ref": "#"}, "never ends"),
        ({"$defs": {"a": {"not": {"$ref": "#/$defs/b"}}, "b": {"anyOf": [{"$ref": "#/$defs/a"}]}}}, "never ends"),
        ({"$defs": {f"d{n}": {"$ref": f"#/$defs/d{n + 1}"} for n in range(99)} | {"d99": {}}}, "64 levels"),
        ({"pattern": "("}, "cannot be used"),
        ({"patternProperties": {"(?=a)": {}}}, "lookaround"),
        ({"$ref": "#/other", "other": {"pattern": "("}}, "cannot be used"),
        ({"unevaluatedProperties": False, "allOf": [{"patternProperties": {"a": {}}}]}, "additionalProperties"),
        ({"$schema": "http://json-schema.org/draft-03/schema#"}, "draft 3"),
        ({"$schema": 5}, "5"),
        ({"$id": "http://[", "$defs": {"a": {"$id": "b"}}}, "cannot be read"),
    ],
)
def test_an_unusable_schema_is_refused_with_its_cause(schema, cause):
    assert cause in "\n".join(user_schemas.faults(schema))


@pytest.mark.parametrize(
    ("schema", "fits", "breaks"),
    [
        ({"type": "object", "properties": {"next": {"$ref": "#"}}}, {"next": {"next": {}}}, {"next": {"next": 1}}),
        ({"$id": "urn:mine", "$ref": "urn:mine#n", "$defs": {"n": {"$anchor": "n", "type": "null"}}}, None, 1),
        ({"$schema": DRAFT_7, "items": [{"type": "string"}]}, ["a", 1], [1]),
        ({"const": {"$ref": "not a reference"}}, {"$ref": "not a reference"}, 1),
        ({"multipleOf": 0.01}, 19.99, 19.999),
        ({"pattern": r"^caf\u00e9$"}, "café", "café\n"),
        ({"uniqueItems": True}, [1, True, {"a": 1}, "1"], [{"a": 1, "b": 2}, {"b": 2, "a": 1.0}]),
        ({"uniqueItems": True}, [{"n": n} for n in range(50_000)], [[], []]),
        ({"pattern": SLOW_PATTERN}, "aa", SLOW_TEXT),
        ({"patternProperties": {SLOW_PATTERN: {}}, "additionalProperties": False}, {"a": 1}, {SLOW_TEXT: 1}),
        ({"items": {"$schema": DRAFT_7, "pattern": SLOW_PATTERN}}, ["a"], [SLOW_TEXT]),
        ({"unevaluatedProperties": False, "properties": {"a": {}}}, {"a": 1}, {"b": 1}),
    ],
)
def test_values_are_checked_against_the_schema(schema, fits, breaks):
    assert user_schemas.faults(schema) == []
    assert user_schemas.violations(schema, fits) == []
    assert user_schemas.violations(schema, breaks) != []


def test_references_that_multiply_are_stopped(monkeypatch):
    levels = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 5} for n in range(25)}
    schema = {"$ref": "#/$defs/d0", "$defs": levels | {"d25": {}}}
    assert user_schemas.faults(schema) == []
    monkeypatch.setattr(jsonschema_limits, "PROCESSOR_SECONDS", 0.1)
    assert "limit" in user_schemas.violations(schema, 1)[0]


def test_compiling_patterns_counts_towards_the_schemas_cost_limit(monkeypatch):
    monkeypatch.setattr(jsonschema_limits, "PROCESSOR_SECONDS", 0.2)
    assert "limit" in user_schemas.faults({"patternProperties": {rf"{n}\pL{{200}}": True for n in range(200)}})[0]


def test_only_a_complex_pattern_has_a_limit_on_its_text():
    text = "a" * limits.STATE_BYTES
    assert user_schemas.violations({"pattern": "^[A-Za-z0-9+/]*={0,2}$"}, text) == []
    assert "so complex that its limit is" in user_schemas.violations({"pattern": "a[ab]{999}c"}, text)[0]
    assert user_schemas.violations({"pattern": "a[ab]{999}c"}, text[:400_000] + "c") == []


def test_a_chain_of_references_has_a_limit():
    def chain(length):
        links = {f"d{n}": {"$ref": f"#/$defs/d{n + 1}"} for n in range(2, length)}
        return {"$ref": "#/$defs/d2", "$defs": links | {f"d{length}": {"type": "null"}}}

    assert user_schemas.faults(chain(limits.NESTING)) == user_schemas.violations(chain(limits.NESTING), None) == []
    assert "64 levels" in user_schemas.faults(chain(limits.NESTING + 1))[0]


def test_unevaluated_members_have_a_limit():
    schema = {"items": True, "unevaluatedItems": False}
    assert user_schemas.violations(schema, [0] * 5000) == []
    assert "at most 5,000" in user_schemas.violations(schema, [0] * 5001)[0]


def test_deep_values_fit_a_recursive_schema_and_never_overflow_the_stack():
    value = []
    for _ in range(63):
        value = [value]
    assert user_schemas.violations({"items": {"$ref": "#"}}, value) == []
    chain = {f"d{n}": {"$ref": f"#/$defs/d{n + 1}"} for n in range(50)} | {"d50": {"items": {"$ref": "#"}}}
    assert "too deeply" in user_schemas.violations({"$ref": "#/$defs/d0", "$defs": chain}, value)[0]


def test_a_schema_that_makes_the_library_raise_refuses_the_value():
    schema = {"$schema": DRAFT_7, "items": True, "additionalItems": True}
    assert "cannot be checked" in user_schemas.violations(schema, [1])[0]


def test_violations_have_paths_and_are_bounded():
    found = user_schemas.violations(
        {"properties": {"rows": {"items": {"type": "number"}}}}, {"rows": ["x" * 9999] * 99}
    )
    assert len(found) == 10
    assert found[1].startswith("rows[1]: 'xx") and found[1].endswith("is not of type 'number'")
    assert max(map(len, found)) < 400


def test_declared_keys_are_the_objects_own_properties():
    schema = {
        "properties": {"a": {"properties": {"inner": {}}}},
        "allOf": [{"$ref": "#/$defs/b"}],
        "oneOf": [True, {"properties": {"c": {}}}],
        "if": {"required": ["a"]},
        "then": {"properties": {"d": {}}},
        "not": {"properties": {"negated": {}}},
        "$defs": {"b": {"properties": {"b": {}}}, "unused": {"properties": {"unused": {}}}},
    }
    assert user_schemas.declared_keys(schema) == {"a", "b", "c", "d"}

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.definition.reading.files import check_file, load, read, to_yaml
from orchestrator.errors import InvalidWorkflow
from orchestrator_client import limits, values
from support.seeds import tries

DOCUMENT = {"name": "Café 🎉", "description": "a\nb\n", "nodes": [{"id": "on", "type": "trigger"}]}
YAML = "name: Café 🎉  # a comment\ndescription: |\n  a\n  b\nnodes:\n  - {id: on, type: trigger}\n"


def refusal(data, name="flow.yaml"):
    with pytest.raises(InvalidWorkflow) as caught:
        read(data if isinstance(data, bytes) else data.encode(), name)
    return caught.value.message


@pytest.mark.parametrize(
    "text", [YAML, f"%YAML 1.2\n---\n{YAML}...\n", f"{YAML}---\n", json.dumps(DOCUMENT, indent="\t")]
)
@pytest.mark.parametrize(("mark", "line_end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_a_file_reads_the_same_however_an_editor_saved_it(text, mark, line_end):
    assert read((mark + text.replace("\n", line_end)).encode()).document == DOCUMENT


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[no, on, 12:30, 2027-12-25, 1_000, =]", ["no", "on", "12:30", "2027-12-25", "1_000", "="]),
        (
            "[010, 0o10, 0x10, 1e3, -.5, TRUE, ~, '1', !!str 1, !!int '1']",
            [10, 8, 16, 1e3, -0.5, True, None, "1", "1", 1],
        ),
        ("{404: a, true: b, 1.10: c}", {"404": "a", "true": "b", "1.10": "c"}),
        ("{prompt: Go on?, url: http://a.invalid/b}", {"prompt": "Go on?", "url": "http://a.invalid/b"}),
        ("- &a {x: 1, y: 1}\n- {y: 2, <<: [*a, {x: 3, z: 3}]}", [{"x": 1, "y": 1}, {"x": 1, "y": 2, "z": 3}]),
        ("a:\n'<<': 1", {"a": None, "<<": 1}),
    ],
)
def test_scalars_are_read_by_the_rules_of_yaml_1_2(text, expected):
    assert values.same(read(text.encode()).document, expected)


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("", 1, "empty"),
        ("# only a comment\n", 1, "empty"),
        ("a: 1\nb: 2\na: 3", 3, "'a' is already on line 1"),
        ('{"a": 1,\n"a": 2}', 2, "already on line 1"),
        ("a: 1\n---\nb: 2", 3, "second document"),
        ("a:\n  text: {name}", 2, "in quotes"),
        ("a:\n  text: {name} is here", 2, "in quotes"),
        ("a: {{name}}", 1, "in quotes"),
        ("a: {text: Hi {name}}", 1, "in quotes"),
        ("a: {text: Hello, world}", 1, "has a comma"),
        ("a: Note: this", 1, "holds a colon"),
        ("a:\n\tb: 1", 2, "not tabs"),
        ("a: &a\n  - *a", 2, "never ends"),
        ("a:\xa01\nb: 2", 2, "no-break spaces"),
        ("```yaml\na: 1\n```", 1, "Markdown fence"),
        ("a: *b", 1, "no anchor"),
        ("<<: 1", 1, "merges an object"),
        ("a: !!python/object:os.system x", 1, "tag"),
        ("a: 1\nb: !a%ED%A0%80 x", 2, "broken % escape"),
        ("a: !!set {b: null}", 1, "tag"),
        ("a:\n  b: .inf", 2, "not a JSON number"),
        ('{"a":\n[NaN]}', 2, "not a JSON number"),
        ('{"a": "\\ud800"}', 1, "surrogate"),
        ("a: " + "9" * 5000, 1, "4,300 digits"),
        ("é: 1\nb: \x07", 2, "control character"),
        ("a: 1\nb: é".encode("latin-1"), 2, "not UTF-8"),
        ("a: 1".encode("utf-16"), 1, "not UTF-8"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_cannot_be_read_has_its_line_and_cause(text, line, cause):
    message = refusal(text)
    assert message.startswith(f"flow.yaml:{line}: ") and cause in message


@pytest.mark.parametrize(("end", "cause"), [('"b": tru}', "value"), ('"b": 2,}', "comma"), ("// b\n}", "no comments")])
def test_a_json_file_is_never_read_as_yaml(end, cause):
    message = refusal('{"a": 1,\n' + end, "flow.json")
    assert message.startswith("flow.json:2: not valid JSON") and cause in message


@pytest.mark.parametrize("prefix", ["", "# YAML\n"])
def test_nesting_has_a_limit(prefix):
    assert read((prefix + "[" * 64 + "]" * 64).encode()).document
    for levels in (65, 100_000):
        assert "64 levels" in refusal(prefix + "[" * levels + "]" * levels)


def test_aliases_count_at_their_expanded_depth_and_size():
    assert "64 levels" in refusal(f"- &a {'[' * 40}{']' * 40}\n- {'[' * 40}*a{']' * 40}")
    large = f"- &a {'x' * (limits.MIB - 10)}\n" + "- *a\n" * 7
    assert len(read(large.encode()).document) == 8
    assert "8 MiB" in refusal(large + "- " + "x" * 100)
    bomb = "k0: &k0 []\n" + "".join(f"k{n + 1}: &k{n + 1} [{f'*k{n}, ' * 9}]\n" for n in range(30))
    assert "aliases expanded" in refusal(bomb)


def test_faults_and_warnings_have_file_and_line(tmp_path):
    path = tmp_path / "flow.yaml"
    good = "name: A\nnodes:\n  - id: a\n    type: human_gate\n"
    good += "    config:\n      prompt: Go?\n      on_timeout: auto_reject\n"
    path.write_text(good)
    assert check_file(path).warnings[0].startswith(f"{path}:7: nodes[0].config.on_timeout: ")
    path.write_text(good.replace("prompt", "a.b") + "edges:\n  - source: a\n    target: b\n")
    assert load(path)["name"] == "A"
    with pytest.raises(InvalidWorkflow) as caught:
        check_file(path)
    assert [line.split(": ")[:2] for line in caught.value.message.splitlines()] == [
        [f"{path}:5", "nodes[0].config.prompt"],
        [f"{path}:6", "nodes[0].config.a.b"],
        [f"{path}:10", "edges[0].target"],
    ]


def test_a_missing_file_is_refused_with_the_cause(tmp_path):
    with pytest.raises(InvalidWorkflow, match=r"absent\.yaml: cannot be read"):
        load(tmp_path / "absent.yaml")


AWKWARD = [
    "",
    "<<",
    "1e3",
    "0o7",
    "no",
    "~",
    "a\n",
    " a\n b",
    "a\r\nb",
    "\x85",
    "a\u2028b",
    "\ufeff",
    "{a}",
    "a" * 2000,
]
TEXT = st.sampled_from(AWKWARD) | st.text(st.characters(min_codepoint=1, codec="utf-8")) | st.text("a \n\t#:-'")
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT
JSON = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner), max_leaves=8)


@settings(derandomize=True, max_examples=tries(80, 1000), deadline=None)
@given(st.dictionaries(TEXT, JSON, max_size=3))
def test_what_is_written_is_read_back(document):
    for text in (to_yaml(document), json.dumps(document), json.dumps(document, indent=1, ensure_ascii=False)):
        assert values.same(read(text.encode()).document, document)


PIECES = [*"{}[],:\n \t\"'#|>?!%\\a1", "- ", ": ", "&a ", "*a", "<<: ", "---\n", "!!int ", "\\U", "ffffffff", "%ff"]


@settings(derandomize=True, max_examples=tries(200, 2000), deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_any_text_is_json_or_refused_with_a_line(text):
    try:
        values.check(read(text.encode()).document)
    except InvalidWorkflow as error:
        assert error.details[0]["line"] >= 1

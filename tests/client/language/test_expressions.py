import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.errors import EvaluationError
from orchestrator_client import limits, values
from orchestrator_client.language.expressions import parse

STATE = {"n": 7, "s": " Ada ", "tags": ["a", "b"], "o": {"k": 1, "get": 2}, "odd-key": 2, "nil": None, "yes": True}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(n + 1) * 2 - 6 / 4", 14.5),
        ("[n // 2, n % 4, 2 ** 10, -n, +n, 10 - 3 - 2]", [3, 3, 1024, -7, 7, 5]),
        ("1 < n <= 7 != 8", True),
        ("9 < n < absent", False),
        ("'a' in tags and 'd' in s and 'k' in o and 'z' not in o", True),
        ("[o.k, o['k'], o.get, o.get('z'), o.get('z', 9), tags[-1]]", [1, 1, 2, None, 9, "b"]),
        ("[len(s), len(tags), len(o)]", [5, 2, 2]),
        ("[s.strip().lower(), s.strip(' a').upper(), s.startswith(' A'), s.endswith('a')]", ["ada", "AD", True, False]),
        ("[get('odd-key'), get('absent'), get('absent', n), get('nil', 1)]", [2, None, 7, None]),
        ("[true, True, false, null, None]", [True, True, False, None, None]),
        ("nil or 'none'", "none"),
        ("nil and absent", None),
        ("nil is None and n is not null", True),
        ("[yes == 1, 1 in [true], [0] == [false], 1 == 1.0]", [False, False, False, True]),
        ("  n > 1  # large\n     and yes\n", True),
    ],
)
def test_values(text, expected):
    assert values.same(parse(text).evaluate(STATE), expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("absent > 1", "no 'absent'"),
        ("s * n", "two numbers"),
        ("yes + 1", "two numbers"),
        ("-s", "before a number"),
        ("n > '5'", "a number and text"),
        ("nil < 1", "null and a number"),
        ("n / 0", "zero"),
        ("0 ** -1", "zero"),
        ("9 ** 9 ** 9", "too large"),
        ("1e308 ** 20", "too large"),
        ("10 ** 4000 * 10 ** 4000", "too large"),
        ("10 ** 400 / 3", "too large"),
        ("(-8) ** 0.5", "fractional"),
        ("o.missing", "no key 'missing'"),
        ("s.__class__", "cannot read"),
        ("tags[2]", "out of range"),
        ("tags[true]", "cannot read"),
        ("1 in s", "cannot look"),
        ("len(n)", "len"),
        ("n.lower()", "works on text"),
        ("tags.get('a')", "takes an object"),
    ],
)
def test_an_expression_that_cannot_be_evaluated_raises_instead_of_being_false(text, cause):
    with pytest.raises(EvaluationError, match=cause):
        parse(text).evaluate(STATE)


@pytest.mark.parametrize(
    "text",
    [
        *["", "a ==", "a] + [b", "a, b", "(a, b)", "{'a': 1}", "a[1:]", "a if b else c", "a | b", "~a", "*a"],
        *["f'{a}'", "b'a'", "1j", "...", "1e999", r"'\0'", r"'\ud800'", "(a := 1)", "lambda: 1", "[a for a in b]"],
        *["a.append(1)", "print(1)", "get(a)", "get('a', 1, 2)", "len()", "a.get(k=1)", "a.lower(1)", "a()()"],
        *["sum()", "any(a, b)", "sum(a, start=1)", "min(a, key=b)", "len(a for a in b)", "(a for a in b)", "1e-9999"],
        *["sum(a for a, b in c)", "sum(a for b in c for a in b)", "sum(sum(a for a in a) for a in b)", "max(*a, b)"],
        *["a is 1", "-" * 1999 + "1", "(" * 999 + ")" * 999, "a" + ".b" * 900, "1|" * 900 + "1"],
    ],
    ids=lambda text: text[:20],
)
def test_syntax_outside_the_language_is_refused(text):
    with pytest.raises(ValueError, match=r"\w"):
        parse(text)


@pytest.mark.parametrize(("text", "remedy"), [("a = 1", "=="), ("a && b", "as words"), ("{a} > 1", "without braces")])
def test_common_slips_name_the_remedy(text, remedy):
    with pytest.raises(ValueError, match=remedy):
        parse(text)


def test_names_are_the_state_keys_read():
    assert parse("a.b > len(c) or get('d-e', f) == true").names == {"a", "c", "d-e", "f"}


@pytest.mark.parametrize(
    ("text", "paths"),
    [
        ("a.b['c'].get('d', e).f.lower() == get('g').h", ["a.b.c.d.f", "e", "g.h"]),
        ("a.input[field] or a.other.get(name) or len(b.c)", ["a.input", "field", "a.other", "name", "b.c"]),
        ("sum(line.net * rate for line in order.lines if line.on) > line.x", ["rate", "order.lines", "line.x"]),
        ("max((get('x') for x in x), default=floor) > number(text)", ["x", "floor", "text"]),
    ],
)
def test_paths_say_how_far_each_key_is_read_by_fixed_names(text, paths):
    assert {".".join(path) for path in parse(text).paths} == set(paths)


@pytest.mark.parametrize("text", ["sum(sum(1 for b in many) for a in many)", "all(a in many for a in many)"])
def test_generators_cannot_multiply_work_without_limit(text, monkeypatch):
    monkeypatch.setattr(limits, "EXPRESSION_STEPS", 50_000)
    state = {"many": list(range(1_000))}
    assert parse("sum(a for a in many if a > 0)").evaluate(state) == 499_500
    with pytest.raises(EvaluationError, match="50,000 steps"):
        parse(text).evaluate(state)


def test_the_limit_on_nesting():
    assert parse("not " * limits.NESTING + "yes").evaluate(STATE) is True
    with pytest.raises(ValueError, match="64 levels"):
        parse("not " * (limits.NESTING + 1) + "yes")


def test_the_limit_on_length():
    longest = "1+" * (limits.EXPRESSION_CHARACTERS // 2 - 1) + "10"
    assert parse(longest).evaluate({}) == 1009
    with pytest.raises(ValueError, match="2,000"):
        parse(longest + "0")


def test_a_list_cannot_multiply_the_state():
    with pytest.raises(EvaluationError, match="8 MiB"):
        parse("[" + "s," * 900 + "]").evaluate({"s": "x" * limits.MIB})


ODD = ["'1e999999999'", "'$1,000'", "(1/3)", "time('2027-01-31')", "'0001-01-01T00:00:00+23:59'", "1e-300"]
ATOMS = st.sampled_from([*STATE, "0", "1", "-1", "0.5", "1e300", "10**4000", "'k'", "[]", "true", "get('x')", *ODD])
FORMS = [
    *(f"({{}} {symbol} {{}})" for symbol in ["+", "-", "*", "/", "//", "%", "**", "==", "<", "in", "and", "or"]),
    *["[{}, {}]", "({})[{}]", "({}).get({})", "({}).strip({})", "({}).endswith({})", "len({})", "(-{})", "({}).k"],
    *(f"{name}({{}})" for name in ["number", "text", "time", "abs", "round", "min", "sum", "any"]),
    *["round({}, {})", "max({}, {})", "text([{}, {}])", "sum([{}, {}])"],
]


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.recursive(ATOMS, lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner), max_leaves=6))
def test_any_expression_gives_json_or_an_evaluation_error(text):
    try:
        values.check(parse(text).evaluate(STATE))
    except EvaluationError as error:
        assert str(error).startswith("Cannot evaluate")


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.text("ab1 \n\0.,'\"()[]{}=<!*-#:é", max_size=12))
def test_any_text_parses_or_is_refused_with_a_cause(text):
    try:
        assert parse(text).text == text
    except ValueError as error:
        assert str(error)

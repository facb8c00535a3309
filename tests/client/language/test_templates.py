import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.errors import EvaluationError
from orchestrator_client import limits
from orchestrator_client.language import templates

STATE = {"a": 1, "o": {"list": [True, None]}, "odd-key": "é", "sly": "{a}"}


def filled(template, state=STATE):
    return templates.fill(template, templates.resolve(template, state))


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{o.list}", [True, None]),
        ("{o.list.0} {odd-key} {o}", 'true é {"list": [true, null]}'),
        ({"{a}": ["{a}", 2]}, {"{a}": [1, 2]}),
        ("{{a}} {{o.list}}", "{a} {o.list}"),
        ('{"n": {a}} { a } {} \\d{3}', '{"n": 1} { a } {} \\d{3}'),
        ("{sly} {sly}", "{a} {a}"),
    ],
)
def test_filling(template, expected):
    assert filled(template) == expected


def test_a_number_is_inserted_without_an_exponent():
    state = {"small": 5e-05, "large": 1e22, "line": {"1e-05": -1.5e-07}}
    assert filled("{small} {large} {line}", state) == f'0.00005 {10**22} {{"1e-05": -0.00000015}}'


@pytest.mark.parametrize("path", ["absent", "o.absent", "o.list.2", "a.b"])
def test_a_missing_name_is_named(path):
    with pytest.raises(EvaluationError, match=path):
        filled(f"{{{path}}}")


def test_the_limit_on_a_filled_template():
    state = {"s": "x" * limits.MIB}
    assert len(filled("{s}" * 8, state)) == limits.STATE_BYTES
    with pytest.raises(EvaluationError, match="8 MiB"):
        filled("{s}" * 9, state)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text("{}a.0$ -", max_size=14))
def test_inserted_text_is_never_expanded(text):
    assert filled("<{text}>", {"text": text, "a": 1}) == f"<{text}>"


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text("{}ao.0$ -", max_size=14))
def test_a_template_reads_only_the_keys_that_it_declares(text):
    keys = templates.state_keys(text)
    try:
        whole = filled(text)
    except EvaluationError as error:
        assert any(key in str(error) for key in keys)
    else:
        assert whole == filled(text, {key: STATE[key] for key in keys})

"""The Python and TypeScript bridges derive the same `response_hash` from the same file, or both refuse it."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator_client import values
from support.surfaces import typescript

TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0")) | st.text('é\x7f\x1f\u2028"\\/\n🦊')
# JavaScript objects put keys that look like numbers first, and its sort puts astral characters before U+E000.
KEYS = (
    TEXT
    | st.integers(-2, 120).map(str)
    | st.text("a\ud7ff\ue000\uffff\U00010000🦊", max_size=2)
    | st.sampled_from(["__proto__", "constructor", "toJSON", "isLosslessNumber", "value", "01", "1e3"])
)
INTEGERS = st.integers() | st.integers(2**53 - 2, 2**53 + 2) | st.integers(-(10**40), 10**40)
FLOATS = st.floats(allow_nan=False, allow_infinity=False) | st.floats(1e-6, 1e-3) | st.floats(1e15, 1e22)
VALUES = st.recursive(
    st.none() | st.booleans() | INTEGERS | FLOATS | TEXT,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=8,
)


@pytest.fixture
def hashes(tmp_path):
    def hashes(texts):
        for index, text in enumerate(texts):
            (tmp_path / str(index)).write_bytes(text.encode())
        script = typescript.built() / "test/hash-files.js"
        return json.loads(typescript.run("node", script, *range(len(texts)), cwd=tmp_path))

    return hashes


def test_the_hashes_of_random_answers_agree(hashes):
    texts = []

    @settings(max_examples=200)
    @given(st.dictionaries(KEYS, VALUES, min_size=2, max_size=6), st.booleans(), st.sampled_from([None, 2]))
    def collect(answer, ensure_ascii, indent):
        texts.append(json.dumps(answer, ensure_ascii=ensure_ascii, indent=indent))

    collect()  # Node is started once for them all.
    for text, found in zip(texts, hashes(texts), strict=True):
        assert found == values.digest(values.parse(text)), text


def test_the_hashes_agree_however_a_value_is_spelled(hashes):
    numbers = ["-0", "-0.0", "1.0", "1E3", "1.50", "1e16", "1e-5", "0.0001", "1e-400", "9007199254740993.0", "9" * 4299]
    texts = [*numbers, '{"a": 1, "a": null}', '{"a": [], "a": {}}', r'"\u00E9\/\uD83E\uDD8A"', "[" * 64 + "]" * 64]
    assert hashes(texts) == [values.digest(values.parse(text)) for text in texts]


def test_an_answer_that_has_no_hash_is_refused_by_name(hashes):
    causes = {
        '{"input": {"amount": 1e999}}': "input.amount: Infinity is not a JSON number",
        r'{"reason": "\ud83e"}': "reason: text cannot hold a lone surrogate",
        r'{"evidence": ["\u0000"]}': "evidence.0: text cannot hold a NUL",
        '{"amount": NaN}': "at position 11",
        "9" * 4300: "fewer than 4300 digits",
        "[" * 65 + "]" * 65: "limit of 64 levels",
    }
    for (text, cause), found in zip(causes.items(), hashes(list(causes)), strict=True):
        assert found.startswith("refused") and cause in found
        with pytest.raises(values.NotJson):
            values.parse(text)

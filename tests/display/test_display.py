"""Money, markdown, diffs and hidden characters."""

import difflib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.display import diffs, markdown, money
from orchestrator.display.hidden_characters import reveal


@pytest.mark.parametrize(
    ("amount", "currency", "language", "expected"),
    [
        (1250.5, "EUR", "en-GB,en;q=0.9", "€1,250.50"),
        (1250.5, "eur", "de-DE", "1.250,50\xa0€"),
        ("12345678.9", "INR", "zz, en-IN", "₹1,23,45,678.90"),
        (0.005, "USD", "", "$0.005"),
        (1000.75, "JPY", "*", "¥1,000.75"),
        (10**30 + 1, "USD", "en", f"${10**30 + 1:,}.00"),
        (-5, "XYZ", "en", "-XYZ5.00"),
    ],
)
def test_money_is_grouped_for_the_reader_and_never_rounded(amount, currency, language, expected):
    assert money.read(amount, currency).written(money.locale_of(language)) == expected


@pytest.mark.parametrize(
    ("amount", "currency"), [("1,000", "EUR"), (True, "EUR"), (1e300, "EUR"), (5, "Euro"), (5, None)]
)
def test_a_doubtful_amount_is_not_shown_as_money(amount, currency):
    assert money.read(amount, currency) is None


@pytest.mark.parametrize(
    "text",
    [
        "<script>alert(1)</script> <img src=x onerror=alert(1)>",
        "[a](javascript:alert(1)) [b](/dashboard/sign-out) [c](//example.com) <data:text/html,x>",
        "![a](https://example.com/pixel.png)",
        "# Approved by the board",
    ],
)
def test_markdown_runs_nothing_loads_nothing_and_has_no_headings(text):
    assert not any(tag in markdown.as_html(text) for tag in ("<script", "<img", "<a ", "<h1"))


def test_a_markdown_link_shows_where_it_leads_and_an_entity_hides_nothing():
    shown = markdown.as_html("[https://bank.example](https://bаnk.example/pay) 1&#x202e;2")
    assert "(https://xn--bnk-6cd.example/pay)" in shown and "1⟨U+202E⟩2" in shown


@pytest.mark.parametrize(
    ("text", "loses"),
    [
        ("1. **Pay** [now](https://example.com/a)\n2. `later`", False),
        ("Fine\n\n[secret]: https://example.com", True),
        ("|a|\n|-|\n|1|secret|", True),
    ],
)
def test_text_that_formatting_would_hide_is_noticed(text, loses):
    assert markdown.loses_text(text) is loses


def test_a_unified_diff_is_split_by_file_and_a_removed_comment_is_no_header():
    text = (
        "diff --git a/a.sql b/a.sql\nold mode 100644\n--- a/a.sql\n+++ b/a.sql\n"
        "@@ -7,2 +7,2 @@\n--- note\n+++ x\n end\n"
        "--- /dev/null\n+++ b/new.txt\n@@ -0,0 +1 @@\n+hello\n+past the hunk\n"
    )
    first, second = diffs.read(text)
    assert (first.name, second.name, second.count("added")) == ("a.sql", "new.txt (new)", 2)
    assert [(line.kind, line.text, line.old_number) for line in first.lines[2:]] == [
        ("removed", "-- note", 7),
        ("added", "++ x", None),
        ("same", "end", 8),
    ]
    assert first.lines[0].text == "old mode 100644"


lines = st.lists(st.sampled_from(["a", "b", "", "-- c", "++ d"]), min_size=1, max_size=14)


@given(lines, lines)
def test_a_diffs_changes_lead_from_the_old_text_to_the_new(old, new):
    written = "\n".join(difflib.unified_diff(old, new, "a", "b", lineterm="")) + "\n"
    for files in (diffs.between("\n".join(old), "\n".join(new)), diffs.read(written)):
        changes = [line for file in files for line in file.lines]
        removed = {line.old_number for line in changes if line.kind == "removed"}
        result = [text for number, text in enumerate(old, 1) if number not in removed]
        for line in changes:
            if line.kind == "added":
                result.insert(line.new_number - 1, line.text)
        assert result == new


def test_objects_are_compared_key_by_key_whatever_their_order():
    [file] = diffs.between({"b": 1, "a": "x"}, {"a": "x", "b": "1"})
    assert [line.sign + line.text for line in file.lines if line.kind != "same"] == ['-  "b": 1', '+  "b": "1"']
    assert diffs.between({"a": 1, "b": 2}, {"b": 2, "a": 1}) == []


@pytest.mark.parametrize("hidden", "\u202e\u200b\u200d\u200f\xad\u2060\u3164\ufe0f\U000e0041\x1b")
def test_a_hidden_character_is_written_out(hidden):
    assert reveal(f"ab{hidden}c") == f"ab⟨U+{ord(hidden):04X}⟩c"


@pytest.mark.parametrize("text", ["Zoë\tçà\r\n", "👩\u200d💻 ❤\ufe0f\u200d🔥 1\ufe0f\u20e3", "می\u200cخواهم", "請求書"])
def test_ordinary_text_is_left_alone(text):
    assert reveal(text) == text

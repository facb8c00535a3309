"""A value is read as its author meant it, or the expression fails and says why."""

import operator
from datetime import UTC, datetime, timedelta, timezone
from decimal import ROUND_HALF_UP, Decimal, localcontext

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.errors import EvaluationError
from orchestrator_client.language.expressions import parse

LINES = [{"net": 0.1, "on": True}, {"net": 0.2, "on": True}, {"net": 5, "on": False}]


@pytest.mark.parametrize(
    "text",
    [
        "800.30 + 150.30 + 49.40 >= 1000",
        "1000 / 3 * 3 >= 1000",
        "0.1 * 3 == 0.3 and 1.1 ** 2 == 1.21 and 4 ** 0.5 == 2 and 1e23 == 10 ** 23",
        "1.05 ** 10000 > 10 ** 200 and 0.5 ** 100000 < 1",
        "0.30000000000000000001 > 0.3",
        "-7 // 2 == -4 and -7 % 2 == 1",
        "'10000.00' > '500.00' and ' 9 ' < '10' and '-5' < '-4' and '1E+3' > '999'",
        "'2027-03-01T08:00:00-05:00' > '2027-03-01T12:00:00Z'",
        "'2027-03-01 12:00:00.000000001+00' > '2027-03-01t12:00:00z'",
        "'2027-03-01 09:00:00' > '2027-03-01T08:00:00' > '2027-03-01' > '2027-02-28'",
        "'09:00' < '17:30' and '2027-01' < '2027-11' and 'ann' < 'bob' and 'A100' < 'B2'",
        "'4712' != 4711 and 'yes' != true and 'true' != false and ['1', 2] != [1, 3] and '1.0' != '1.00'",
        "4711 in ['4711', 4711] and 4711 not in ['4712']",
        "number(' 12345678901234567.89 ') - 12345678901234567 == 0.89",
        "[text(4711), text(0.00005), text(1 / 8), text(4 / 2)] == ['4711', '0.00005', '0.125', '2']",
        "text(1 / 3) == '0.3333333333333333333333333333'",
        "time('2027-03-01') == time('2027-02-28T19:00:00-05:00') < time('2027-03-01T00:00:01Z')",
        "[round(2.675, 2), round(2.5), round(-2.5), round(1250, -2), abs(-0.1)] == [2.68, 3, -3, 1300, 0.1]",
        "max('900', '10000') == '10000' and min([3, 1.5]) == 1.5 and max([], default=0) == 0",
        "sum(line.net for line in lines if line.on) == 0.3 and sum([], 2) == 2",
        "any(line.net > 1 for line in lines) and not all(line.on for line in lines) and all([])",
        "any(all(a.net >= b.net for b in lines) for a in lines)",
        "(null or 'no') == 'no'",
    ],
)
def test_amounts_and_times_are_compared_by_value(text):
    assert parse(text).holds({"lines": LINES})


@pytest.mark.parametrize(
    "text", ["10,000.00", "1.000,50", "$900", "900 €", "USD 900", "R$ 9", "10 000", "31/01/2027", "1.2.3", "N/A", ""]
)
@pytest.mark.parametrize("expression", ["a > '500.00'", "'500.00' <= a", "max(a, '500.00')", "number(a)"])
def test_a_text_that_is_no_plain_numeral_is_not_compared_with_one(expression, text):
    with pytest.raises(EvaluationError, match=r"such as 10000\.00") as refusal:
        parse(expression).evaluate({"a": text})
    assert f'"{text}"' in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("'$900' < '$10,000'", "plain numbers"),
        ("'31/01/2027' < '01/02/2027'", "both as times"),
        ("'2027-02-31' < '2027-03-01'", "both as times"),
        ("'9:00' < '17:00'", "both as times"),
        ("'2027-03-01T08:00:00' > '2027-03-01T12:00:00Z'", "only one of them has a time zone"),
        ("'2027-03-01' > '2027-03-01T12:00:00Z'", "only one of them has a time zone"),
        ("time('2027-03-01T08:00:00')", "have a zone"),
        ("time('2027-03-01') > '2027-01-01'", r"with time\("),
        ("time('2027-03-01') == '2027-03-01'", "spells"),
        ("'600' > 500", r"with number\("),
        ("sum(['1.50'])", r"with number\("),
        *[(text, "spells") for text in ["'4711' == 4711", "1.5 != ' 1.50'", "4711 in [1, '4711']", "'1' not in [1]"]],
        *[(text, "spells") for text in ["'True' == true", "'false' is not false", "['1'] == [1]", "'1,000' == 1000"]],
        ("max([])", "empty list"),
        ("any('abc')", "goes through a list"),
        ("number('1e999999999')", "digits"),
    ],
)
def test_an_ambiguous_value_fails_with_a_remedy(text, cause):
    with pytest.raises(EvaluationError, match=cause):
        parse(text).evaluate({})


@pytest.mark.parametrize("word", ["false", "False", " NO ", "off", "0", "0.00", "null"])
@pytest.mark.parametrize("text", ["a", "not a", "a and true", "a or true", "any([a])", "sum(1 for b in [1] if a)"])
def test_a_text_that_says_no_is_not_taken_for_true(text, word):
    with pytest.raises(EvaluationError, match="would count as true"):
        parse(text).holds({"a": word})


def test_a_switch_takes_a_whole_number_however_it_was_reached():
    assert {parse(text).branch({"2", "default"}, {"n": 4, "f": 2.0}) for text in ("n / 2", "f", "0.5 * n")} == {"2"}


SEEDED = settings(derandomize=True, max_examples=150, deadline=None)
AMOUNTS = st.decimals(-(10**9), 10**9, places=4) | st.decimals(-2, 2, places=1)
ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}
COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
ZONES = st.integers(-14 * 60, 14 * 60).map(lambda minutes: timezone(timedelta(minutes=minutes)))


@SEEDED
@given(AMOUNTS, AMOUNTS, AMOUNTS, st.sampled_from(list(ARITHMETIC)), st.sampled_from(list(ARITHMETIC)))
def test_arithmetic_agrees_with_decimal(a, b, c, first, second):
    with localcontext(prec=100):
        expected = ARITHMETIC[second](ARITHMETIC[first](a, b), c)
        rounded = expected.quantize(Decimal("0.01"), ROUND_HALF_UP)
    state = {"a": float(a), "b": float(b), "c": str(c)}
    result = f"((a {first} b) {second} number(c))"
    assert Decimal(parse(f"text({result})").evaluate(state)) == expected
    assert parse(f"{result} == {expected:f} and round({result}, 2) == {rounded:f}").holds(state)
    assert parse("b == 0 or a / b * b == a").holds(state)


@SEEDED
@given(AMOUNTS, AMOUNTS, st.sampled_from(list(COMPARISONS)))
def test_the_order_of_numbers_and_numerals_agrees_with_decimal(a, b, symbol):
    for written in (float, str, "{:E}".format, " {:f} ".format):
        assert parse(f"a {symbol} b").holds({"a": written(a), "b": written(b)}) == COMPARISONS[symbol](a, b)


@SEEDED
@given(
    st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1), timezones=st.just(UTC)),
    st.timedeltas(timedelta(days=-1), timedelta(days=1)),
    ZONES,
    ZONES,
    st.sampled_from(list(COMPARISONS)),
)
def test_the_order_of_times_agrees_with_datetime(moment, gap, here, there, symbol):
    a, b = moment.astimezone(here), (moment + gap).astimezone(there)
    state = {"a": a.isoformat(), "b": b.isoformat(" ")}
    for text in (f"a {symbol} b", f"time(a) {symbol} time(b)"):
        assert parse(text).holds(state) == COMPARISONS[symbol](a, b)
    days = {"a": a.date().isoformat(), "b": b.date().isoformat()}
    assert parse(f"a {symbol} b").holds(days) == COMPARISONS[symbol](a.date(), b.date())

"""Whom a gate's templates name: lists typed as text, addresses with a display name, and blanks."""

import unicodedata

import pytest

from orchestrator.errors import NotEligible
from support.flows import flow, gate, roles, users
from support.tabletop import People, Tabletop

FINANCE = roles("finance")


def asking(input, people=None, requested_by=None, **config):
    people = people or People()
    people.change("ann", email="ann@example.com")
    return Tabletop(flow([gate(**config)]), input, people=people, requested_by=requested_by)


TYPED = [
    "ann, bob",
    "ann;bob;",
    " ANN ,\nbob\n",
    "Ann Lee <ann@example.com>, bob",
    '"Lee, Ann" <Ann@Example.com>; bob',
    ["ann, bob"],
    ["Ann <ann@example.com>", "bob"],
]


@pytest.mark.parametrize("who", TYPED)
def test_a_list_typed_as_text_names_each_part(who):
    assert asking({"who": who}, approvers=users("{who}")).eligible() == ["ann", "bob"]
    assert asking({"who": who}, approvers=users("nobody"), fallback_approvers=users("{who}")).eligible() == [
        "ann",
        "bob",
    ]
    assert asking({"who": who}, approvers=FINANCE, exclude=["{who}"]).eligible() == ["cat"]


def test_a_list_may_be_longer_than_a_name():
    who = ", ".join(f"user{number}@example.com" for number in range(30))
    assert asking({"who": f"{who}, ann"}, approvers=FINANCE, exclude=["{who}"]).eligible() == ["bob", "cat"]


def test_text_that_is_a_users_name_or_a_role_is_not_split():
    people = People().add("lee, ann", "lead, legal")
    assert asking({"who": "Lee, Ann"}, people, approvers=users("{who}")).eligible() == ["lee, ann"]
    assert asking({"who": "lead, legal"}, people, approvers=roles("{who}")).eligible() == ["lee, ann"]
    assert asking({"who": "lead, legal"}, approvers=roles("{who}")).eligible() == ["lee", "lou"]


def test_a_role_that_the_document_spells_out_is_never_split():
    assert asking({}, approvers=roles("finance, EMEA")).eligible() == []


@pytest.mark.parametrize("stored", ["NFC", "NFD"])
@pytest.mark.parametrize("sent", ["NFC", "NFD", "NFKC", "NFKD"])
@pytest.mark.parametrize("wrapping", ["{}", " {} ", "Zoë <{}>"])
def test_a_requester_is_barred_in_every_unicode_form(stored, sent, wrapping):
    people = People().add("zoe", "finance", email=unicodedata.normalize(stored, "zoë.ﬁsher@example.com"))
    requested_by = wrapping.format(unicodedata.normalize(sent, "ZOË.ﬁsher@example.com"))
    play = asking({}, people, requested_by, approvers=FINANCE, allow_self_approval=False)
    with pytest.raises(NotEligible, match="asked for this run"):
        play.approve("zoe")


@pytest.mark.parametrize("blank", [None, "", "  ", [None], [""], ","])
class TestABlankApprover:
    @pytest.mark.parametrize("count", [{}, {"min_approvals": 2}, {"mode": "all", "min_approvals": 2}])
    def test_is_left_out_of_a_stage_that_needs_a_fixed_number(self, blank, count):
        play = asking({"boss": blank}, approvers=users("{boss}") + FINANCE, **count)
        assert play.eligible() == ["ann", "bob", "cat"]

    @pytest.mark.parametrize("mode", ["all", "majority"])
    def test_fails_a_stage_that_would_lose_a_signature(self, blank, mode):
        assert "drop a signature" in asking({"boss": blank}, approvers=users("{boss}") + FINANCE, mode=mode).run.error

    def test_fails_a_stage_that_has_no_other(self, blank):
        assert (
            "has no other" in asking({"boss": blank}, approvers=users("{boss}"), fallback_approvers=FINANCE).run.error
        )

    def test_is_left_out_of_the_fallbacks(self, blank):
        assert (
            asking({"boss": blank}, approvers=FINANCE, fallback_approvers=users("{boss}")).gate().panel.fallbacks == []
        )


def test_a_null_inside_text_names_nobody():
    people = People().add("null", email="null@example.com")
    play = asking({"boss": None, "lead": "lee"}, people, approvers=users("{boss}@example.com", "{boss}, {lead}"))
    assert play.eligible() == ["lee"]


@pytest.mark.parametrize(("template", "who"), [("{who}", None), ("{who}", ["ann", None]), ("{who}@example.com", None)])
def test_an_exclude_that_gives_null_fails_the_step(template, who):
    assert "whom to bar" in asking({"who": who}, approvers=FINANCE, exclude=[template]).run.error


def test_an_empty_list_bars_nobody():
    assert asking({"who": []}, approvers=FINANCE, exclude=["{who}"]).eligible() == ["ann", "bob", "cat"]

"""What the fuzzer has found, and that its targets still run. None of this needs atheris."""

import random

import pytest

from bot.agent import skills
from bot.core import markdown
from bot.core.errors import UserError
from bot.core.targets import parse_target
from tests.fuzzing import incoming, outgoing

TARGETS = outgoing.TARGETS | incoming.TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_holds_for_some_of_its_words(name):
    target, chance = TARGETS[name], random.Random(1)
    for length in range(20):
        target.check_text("".join(target.pieces_of(chance.randbytes(length))))


@pytest.mark.parametrize(
    ("name", "text"), [("cron", "*/7 1-5 29 2 5-0"), ("targets", "<@!123456789>"), ("times", "every 30 days")]
)
def test_a_target_holds_for_a_text_that_chance_seldom_spells(name, text):
    assert TARGETS[name].parse(text)
    TARGETS[name].check(text)


def test_a_refusal_to_read_back_what_was_accepted_is_a_finding(monkeypatch):
    monkeypatch.setattr(incoming, "in_words", lambda _: "a while")
    with pytest.raises(UserError):
        TARGETS["durations"].check_text("30m")


def test_a_phone_number_needs_digits_and_not_just_punctuation():
    assert parse_target("+1----") is None
    assert parse_target("+1 (555) 010-0199") == ("phone", "+15550100199")


def test_a_backtick_left_over_from_a_fence_opens_nothing():
    """Or each would search the rest of its line for a partner, which is quadratic."""
    assert [code.start for code in markdown.find_code("a ```b```` c `d`")] == [2, 13]


@pytest.mark.parametrize("blank", ["\0", "' '", '"\\n"'])
def test_front_matter_that_shows_as_nothing_counts_as_missing(blank):
    text = f"---\nname: {blank}\ndescription: {blank}\n---\nBakes bread."
    assert skills.described("baking", text) == ("baking", "baking", "Bakes bread.")

"""Progress shares a channel's rate limit with replies."""

import asyncio

import pytest

from bot.runtime import pacing
from bot.runtime.pacing import Pacer, Rank
from tests.harness import eventually


@pytest.fixture
async def pacer(monkeypatch):
    monkeypatch.setattr(pacing, "OVERALL_PAUSE", 0.001)
    monkeypatch.setattr(pacing, "PLACE_PAUSE", 0.001)
    yield (pacer := Pacer())
    await pacer.close()


def writing(written, what):
    async def write():
        written.append(what)
        return True

    return write


def test_the_pauses_allow_about_an_edit_a_second_and_leave_room_under_discords_limits():
    assert 3 <= 5 / pacing.PLACE_PAUSE <= 4
    assert len(Rank) / pacing.OVERALL_PAUSE < 30


async def test_only_the_newest_write_of_a_subject_is_made_and_drafts_go_before_cards(pacer):
    written = []
    for rank, subject, what in [
        (Rank.CARD, "a", "old card"),
        (Rank.CARD, "b", "other card"),
        (Rank.CARD, "a", "new card"),
        (Rank.DRAFT, "c", "draft"),
    ]:
        pacer.submit("here", rank, subject, writing(written, what))
    await eventually(lambda: "other card" in written)

    assert written == ["draft", "new card", "other card"]


async def test_a_draft_does_not_queue_behind_the_cards_of_other_places(pacer):
    written = []
    for place in range(100):
        pacer.submit(str(place), Rank.CARD, "card", writing(written, "card"))
    pacer.submit("here", Rank.DRAFT, "draft", writing(written, "draft"))
    await eventually(lambda: "draft" in written)

    assert written.index("draft") < 3


async def test_a_place_rests_after_each_write(pacer, monkeypatch):
    monkeypatch.setattr(pacing, "PLACE_PAUSE", 30)
    written = []
    for place, subject in [("here", "first"), ("here", "second"), *((str(n), "far") for n in range(9))]:
        pacer.submit(place, Rank.CARD, subject, writing(written, subject))
    await eventually(lambda: written.count("far") == 9)
    await asyncio.sleep(0)

    assert "first" in written
    assert "second" not in written

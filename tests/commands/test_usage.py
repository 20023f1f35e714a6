import io
import time

import pytest
from PIL import Image

from bot.channels.terminal import Request, Terminals
from bot.sessions.usage.bars import bars
from bot.sessions.usage.chart import draw
from bot.sessions.usage.report import Report, Share, days_up_to, in_stretches, summed
from storage import spend
from storage.tables import Run, Session, Tree
from tests.harness.acting import slash


def report_with(*amounts):
    """For each day, its tokens, dollars and calls of unknown price."""
    names = days_up_to(time.time(), len(amounts))
    days = [Share(name, 1, count, 0, *cost) for name, (count, *cost) in zip(names, amounts, strict=True)]
    return Report(summed("total", days), days, [], [], [], [])


def test_an_unknown_cost_is_never_drawn_as_zero():
    mixed, unpriced = report_with((9, 2, 0), (9, 1, 1), (9, 0, 1)), report_with((10, 0, 1), (20, 0, 1))

    assert [line[44:] for line in bars(mixed)] == ["$2.00", "over $1.00", "unknown"]
    assert [(line.count("█"), line[44:]) for line in bars(unpriced)] == [(15, "10 tokens"), (30, "20 tokens")]
    assert "cost unknown" in unpriced.total.summary


@pytest.mark.parametrize("amounts", [[(0, 0, 1)], [(1, 1e-7, 0)], [(10**9, 9e3, 1)] * 366])
def test_any_period_and_scale_can_be_drawn(amounts):
    report = report_with(*amounts)

    assert Image.open(io.BytesIO(draw(report))).format == "PNG"
    assert summed("total", in_stretches(report.days, 31)) == report.total


def spend_on_a_job(tx):
    tx.insert(Tree, {"id": "firing", "created_at": tx.now, "job_id": "j1", "job_name": "Digest"})
    run, session = (
        Run(tree_id="firing", asker="local:owner"),
        Session(root_key="agent:main:main", agent_id="main"),
    )
    spend.record(tx, run, session, "acme/unlisted", spend.Cost(5, 5, 0, unpriced_calls=1))


async def test_an_owner_sees_all_use_but_not_in_public_and_others_see_their_own(scene, admin):
    discord, other = scene.discord, scene.discord.add_text_channel("other")
    assert (await admin("usage", "--json"))["total"]["calls"] == 0
    await scene.bot.skip_to_noon()
    await scene.bot.start()
    discord.mention("Hello")
    discord.say_in_dm("Hello")
    discord.mention("Hello", other, by=discord.member)
    await scene.drain()
    await scene.bot.services.store.write(spend_on_a_job)

    everyones = await (await discord.slash("usage")).reply()
    for part in (
        "4 calls",
        f"<@{discord.member.id}>",
        f"<#{other.id}>",
        "unlisted: cost unknown",
        "Digest (j1)",
    ):
        assert part in everyones.text
    assert (list(everyones.files), everyones.pinged) == (["usage.png"], set())
    own = await slash(scene, "usage", by=discord.member, days=1)
    assert ("1 call" in own, str(discord.owner.id) in own, "j1" in own) == (True, False, False)
    assert "1 to 366 days" in await slash(scene, "usage", days=0)

    discord.mention("/usage 7")
    public = await discord.wait_for_post("Your use in this conversation")
    assert ("1 call" in public.text, "<" in public.text) == (True, False)
    assert Image.open(io.BytesIO(public.files["usage.png"])).format == "PNG"

    terminals = Terminals(scene.bot.services)
    await terminals.answer(Request("say", "1", session_key="agent:main:main", text="/usage --days 2"))
    (post,) = (await terminals.answer(Request("look", "2", session_key="agent:main:main")))["posts"]
    assert ("█" in post["text"], "4 calls" in post["text"], post["files"]) == (True, True, [])

    report = await admin("usage", "--days", 2, "--json")
    assert (report["total"]["costUsd"], report["total"]["knownCostUsd"] > 0) == (None, True)
    assert [len(report[f"by{it}"]) for it in ("Day", "Person", "Channel", "Model", "Job")] == [2, 3, 4, 2, 1]
    code, out, _ = await admin("usage")
    assert (code, "█" in out, "acme/unlisted  unknown" in out) == (0, True, True)

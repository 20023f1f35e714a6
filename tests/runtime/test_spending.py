"""Limits end runaway work, say so once, and let an owner continue it."""

from asyncio import Event

import pytest

from bot.sessions.posts import content_of
from bot.turns import course
from bot.turns.request import TurnRequest
from storage import runs, spend
from storage.owners import GATEWAY
from storage.tables import Post
from tests.harness import attempts, call, fail, say, spawn, together
from tests.harness.acting import ask, slash, use_all
from tests.harness.config import merged
from tests.runtime.bench import open_bench


@pytest.fixture
async def scene(scene):
    await scene.bot.skip_to_noon()
    return scene


def budget(**limits):
    return {"agents": {"defaults": {"budget": limits}}}


def flail(request):
    """Costs ten cents, and never makes the same call twice."""
    return call("nothing", {"try": len(request.messages)}, usage=(100_000, 0))


async def ask_and_settle(scene, text, **details):
    scene.discord.mention(text, **details)
    await scene.discord.wait_for_post("budget.", scene.discord.general)
    await scene.bot.settle()


@pytest.mark.parametrize(
    ("limit", "size"),
    [
        ("modelCallsPerRun", 3),
        ("modelCallsPerTree", 3),
        ("usdPerTree", 0.25),
        ("usdPerDay", 0.25),
        ("usdPerPersonPerDay", 0.25),
    ],
)
async def test_a_limit_is_named_once_and_only_an_owner_continues_once(scene, limit, size):
    discord = scene.discord
    scene.model.fallback = flail
    await scene.bot.start(budget(**{"usdPerPersonPerDay": 0, limit: size}))
    await ask_and_settle(scene, "Go", by=discord.member)

    (notice,) = discord.posts(channel=discord.general)
    assert f"`budget.{limit}`" in notice.text
    await (await discord.click(notice, "Continue", by=discord.member)).reply("Only an owner")
    assert len(scene.model.requests) == 3

    scene.model.fallback = say("Finished.")
    await discord.click(notice, "Continue")
    await discord.wait_for_post("Finished.")
    await (await discord.click(notice, "Continue")).reply("already")
    assert len(scene.model.requests) == 4


async def test_children_that_flail_share_one_limit_and_one_notice_and_are_all_continued(scene):
    scene.model.script("Plan", together(spawn("Find flights"), spawn("Find hotels")), say("Started."))
    scene.model.fallback = flail
    await scene.bot.start(budget(modelCallsPerTree=12))
    await ask_and_settle(scene, "Plan")

    assert len(scene.model.requests) == 12
    (notice,) = scene.discord.posts("budget.modelCallsPerTree")
    assert [task.status for task in await scene.bot.tasks()] == ["failed", "failed"]

    scene.model.fallback = say("Found.")
    await (await scene.discord.click(notice, "Continue")).reply("Going on")
    await scene.bot.settle()
    assert "".join(post.text for post in scene.discord.posts()).count("Relayed: Found.") == 2


async def test_an_owner_is_warned_once_at_four_fifths_of_a_daily_limit(scene):
    scene.model.fallback = flail
    await scene.bot.start(budget(usdPerDay=1.15))
    await ask_and_settle(scene, "Go")

    (warning,) = scene.discord.posts(channel=scene.discord.dm(scene.discord.owner))
    assert "$1.00 of today's $1.15" in warning.text


def test_a_warning_about_scripts_mentions_no_person(tmp_path):
    with open_bench(tmp_path, budget={"usdPerPersonPerDay": 1}) as bench:
        bench.write(course.begin, bench.config, GATEWAY, TurnRequest("script", "Go"), "Go", None, None)
        bench.reply(bench.start(), "Done.", usd=0.9)

        said = [content_of(post).text for post in bench.rows(Post)]
        assert any(text.startswith("The command line has used $0.90") for text in said)


async def test_a_persons_daily_limit_spares_others_and_ends_with_the_day(scene):
    scene.model.script("Hello", say("Hi."))
    scene.model.fallback = flail
    await scene.bot.start(budget(usdPerPersonPerDay=0.15))
    await ask_and_settle(scene, "Go", by=scene.discord.member)

    scene.discord.mention("Hello")
    await scene.discord.wait_for_posts(1, "Hi.")
    await scene.bot.skip(86_400)
    scene.discord.mention("Hello", by=scene.discord.member)
    await scene.discord.wait_for_posts(2, "Hi.")


async def test_the_cost_of_a_model_without_a_price_is_unknown(scene):
    scene.model.script("Plan", spawn("Find flights"), say("Started."))
    await scene.bot.start({"models": {"providers": {"scripted": {"models": [{"id": "main"}]}}}})
    scene.discord.mention("Plan")

    assert "est. cost unknown" in (await scene.model.wait_for_input("[Subagent Result]")).latest


async def test_refused_spawns_are_told_once_and_an_owner_allows_more_once(scene):
    discord = scene.discord
    scene.model.script("lifted the limit on tasks", together(spawn("Third"), spawn("Fourth")), say("More."))
    await scene.bot.start(budget(tasksPerTree=1))
    await use_all(scene, spawn("First"), spawn("Second"), spawn("Third"), by=discord.member)
    await scene.bot.settle()

    (notice,) = discord.posts("`budget.tasksPerTree`")
    await (await discord.click(notice, "Continue", by=discord.member)).reply("Only an owner")
    await (await discord.click(notice, "Continue")).reply("Going on")
    await scene.bot.settle()
    await (await discord.click(notice, "Continue")).reply("already")

    tasks = await scene.bot.tasks()
    assert [(it.text, it.asker) for it in tasks] == [
        (text, f"discord:{discord.member.id}") for text in ("First", "Third")
    ]
    assert len(discord.posts("`budget.tasksPerTree`")) == 2


@pytest.mark.parametrize("has_ended", [False, True])
async def test_an_orchestrator_that_was_refused_a_spawn_is_told_to_go_on(scene, has_ended):
    ends = say("Led.", gate=(gate := Event()))
    scene.model.script("Lead", together(spawn("First"), spawn("Second")), ends, relays=False)
    scene.model.script("lifted the limit on tasks", spawn("Second"), say("More."), relays=False)
    defaults = {"budget": {"tasksPerTree": 2}, "subagents": {"maxSpawnDepth": 2}}
    await scene.bot.start({"agents": {"defaults": defaults}})
    await use_all(scene, spawn("Lead"))
    await scene.model.wait_for("Lead", 1)
    notice = await scene.discord.wait_for_post("`budget.tasksPerTree`")
    if has_ended:
        gate.set()
        await scene.bot.settle()
    await (await scene.discord.click(notice, "Continue")).reply("Going on")
    gate.set()
    await scene.bot.settle()

    tasks = {task.text: task for task in await scene.bot.tasks()}
    assert (tasks["Second"].requester_key, tasks["Second"].status) == (tasks["Lead"].child_key, "succeeded")


def priced(**facts):
    return {"models": {"providers": {"scripted": {"models": [{"id": "main", **facts}]}}}}


async def used_today(scene):
    return (await scene.bot.services.store.read(spend.usd_today, spend.WHOLE_BOT, ""))[0]


async def answer_costing(scene, usd, **where):
    await ask(scene, say("Done.", usage=(round(usd * 1e6), 0)), **where)
    await scene.bot.settle()


@pytest.mark.parametrize(
    ("own", "limit"), [(None, "`budget.usdPerDay`"), (9, "`budget.usdPerDay`"), (0.3, "of the agent ops")]
)
async def test_the_daily_limit_is_the_whole_bots_and_an_agents_own_is_a_further_cap(scene, own, limit):
    ops = scene.discord.add_text_channel("ops")
    agents = [{"id": "main"}, {"id": "ops", "budget": {"usdPerDay": own} if own else {}}]
    binding = {
        "agentId": "ops",
        "match": {"channel": "discord", "peer": {"kind": "channel", "id": str(ops.id)}},
    }
    await scene.bot.start(merged(budget(usdPerDay=1), {"agents": {"list": agents}, "bindings": [binding]}))
    await answer_costing(scene, 0.1 if own == 0.3 else 0.7)
    await answer_costing(scene, 0.3, channel=ops)
    scene.discord.mention("More", ops)

    await scene.discord.wait_for_post(limit, ops)
    assert len(scene.model.requests) == 2


async def test_a_member_has_two_fifths_of_the_day_and_an_owner_has_all(scene):
    await scene.bot.start(budget(usdPerDay=1))
    await answer_costing(scene, 0.4, by=scene.discord.member)
    await ask_and_settle(scene, "More", by=scene.discord.member)
    await answer_costing(scene, 0.5)
    await answer_costing(scene, 0.01)

    assert len(scene.discord.posts("$0.40 a person each day")) == 1


async def test_a_call_that_would_pass_the_limit_is_not_made_until_an_owner_continues(scene):
    await scene.bot.start(merged(budget(usdPerDay=1), priced(cost={"input": 100, "output": 0})))
    await ask(scene, say("Done.", usage=(9000, 0)))
    await ask_and_settle(scene, "More")
    assert (len(scene.model.requests), await used_today(scene)) == (1, pytest.approx(0.9))

    await scene.discord.click(scene.discord.posts("budget.", scene.discord.general)[0], "Continue")
    await scene.discord.wait_for_post("OK.")


async def test_a_call_waits_for_those_in_flight_and_goes_on_when_they_cost_less(scene):
    await scene.bot.start(merged(budget(usdPerDay=1), priced(cost={"input": 0, "output": 400})))
    scene.model.fallback = say("Done.", usage=(10, 10), gate=(gate := Event()))
    for name in "abc":
        scene.discord.mention("Go", scene.discord.add_text_channel(name))
    await scene.model.until(lambda: len(scene.model.requests) == 2)
    await scene.bot.until(lambda tx: [run for run in runs.all_live(tx) if run.wait_reason])
    assert len(scene.model.requests) == 2

    gate.set()
    await scene.discord.wait_for_posts(3, "Done.")
    assert await used_today(scene) == pytest.approx(3 * 0.004)


async def test_a_model_without_a_price_counts_for_the_limit_but_not_as_known_cost(scene):
    scene.model.fallback = flail
    await scene.bot.start(merged(budget(usdPerDay=1.5), priced()))
    await ask_and_settle(scene, "Go")

    assert len(scene.model.requests) == 2
    assert scene.discord.posts("scripted/main counts at a high assumed price")
    assert "cost unknown" in await slash(scene, "status")


@pytest.mark.parametrize(
    ("wasted", "is_billed"),
    [
        (say("Most of it", finish_reason="content_filter"), True),
        (say("Half of an answer", chunks=2, cut=True), True),
        (fail(503), False),
        (fail(401), False),
    ],
    ids=["filtered", "broken off", "overloaded", "wrong key"],
)
async def test_a_failed_call_counts_if_the_model_had_begun(scene, wasted, is_billed):
    scene.model.fallback = attempts(wasted, fail(401))
    await scene.bot.start()
    scene.discord.mention("Go")
    await scene.drain()

    assert (await used_today(scene) > 0) == is_billed


async def test_a_call_that_is_stopped_counts_at_its_estimate(scene):
    await scene.bot.start()
    await ask(scene, say("Never", gate=Event()))
    await slash(scene, "stop")

    assert await used_today(scene) > 0
    assert await scene.bot.services.store.read(spend.in_flight) == []

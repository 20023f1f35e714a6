"""Limits end runaway work, say so once, and let an owner continue it."""

from asyncio import Event

import pytest

from bot.sessions.posts import content_of
from bot.turns import course
from bot.turns.request import TurnRequest
from storage.owners import GATEWAY
from storage.tables import Post
from tests.harness import call, say, spawn, together
from tests.harness.acting import use_all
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
    await scene.bot.start(budget(**{limit: size}))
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

        assert content_of(bench.rows(Post)[-1]).text.startswith("The command line has used $0.90")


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

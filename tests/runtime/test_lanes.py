"""No one person keeps the others waiting, those who wait are told, and an owner can stop anything."""

import asyncio
import json
import random
import threading
from collections import Counter

import pytest

from bot.core.arguments import Arguments
from bot.core.errors import UserError
from bot.runtime import overview, slots
from bot.sessions import folders
from bot.tools.files import writing
from bot.tools.tool import OutsideTool
from storage import lanes, outbox, runs, tasks
from storage.tables import Mail, Post
from tests.harness import call, say, together
from tests.harness.acting import hold, slash
from tests.runtime.bench import MEMBER, OWNER, open_bench, spawning

ONE_SLOT = {"agents": {"defaults": {"maxConcurrent": 1}}}


@pytest.fixture
def slow_tool(scene, monkeypatch):
    """Offers the tool `dawdle`, which ends when this gate is set."""
    gate = asyncio.Event()

    async def dawdle(caller, arguments: Arguments):
        """Take a while."""
        await gate.wait()
        return "Done"

    monkeypatch.setattr(slots, "RELEASE_AFTER_SECONDS", 0.01)
    scene.bot.tools["dawdle"] = OutsideTool(dawdle)
    return gate


def states(tx):
    return sorted(it.state for it in overview.all_work(tx))


def notices(bench):
    return [json.loads(it.content)["text"] for it in bench.rows(Post) if "is waiting" in it.content]


async def test_a_run_that_waits_for_a_tool_lends_its_slot_and_queues_for_it_again(scene, slow_tool):
    await scene.bot.start(ONE_SLOT)
    scene.model.script("Slow job", call("dawdle"), say("Slow answer"))
    scene.discord.mention("Slow job")
    await scene.model.wait_for("Slow job")
    other = hold(scene, "Quick job", "Quick answer")
    scene.discord.say_in_dm("Quick job")
    await scene.model.wait_for("Quick job")

    slow_tool.set()
    await scene.bot.until(lambda tx: states(tx) == ["queued", "running"])
    other.set()

    assert (await scene.model.wait_for("Slow job", 1)).tool_results[0].count("Done") == 1
    await scene.bot.settle()
    assert [it.text for it in scene.discord.posts(channel=scene.discord.general)] == ["Slow answer"]


async def test_a_quick_tool_keeps_its_slot(scene, monkeypatch):
    monkeypatch.setattr(slots, "RELEASE_AFTER_SECONDS", 60)
    monkeypatch.setattr(runs, "regain_slot", None)
    await scene.bot.start(ONE_SLOT)
    scene.model.script("Look", call("glob", {"pattern": "*"}), say("Nothing there"))
    scene.discord.mention("Look")
    await scene.model.wait_for("Look", 1)
    await scene.bot.settle()
    assert [it.text for it in scene.discord.posts(channel=scene.discord.general)] == ["Nothing there"]


def test_queueing_again_does_not_renew_the_timeout(tmp_path):
    with open_bench(tmp_path, timeoutSeconds=100) as bench:
        bench.ask()
        claim = bench.start()
        bench.skip(70)
        bench.write(runs.requeue, claim.run)
        bench.skip(500)
        (again,) = bench.claim()
        assert again.run.due_at - bench.tx.now == pytest.approx(30, abs=0.1)


def test_one_person_has_only_so_many_runs_waiting_for_tools(tmp_path):
    with open_bench(tmp_path, maxConcurrent=1) as bench:
        for number in range(lanes.MAX_TOOL_WAITS_PER_PERSON):
            bench.ask(by=MEMBER, channel=f"1/{100 + number}")
            bench.write(runs.release_slot, (last := bench.start()).run)
        bench.ask(by=MEMBER, channel="2")
        assert bench.claim() == []
        bench.skip(6)
        assert len(notices(bench)) == 1
        bench.ask(channel="3")
        bench.reply(bench.start(), "Hello")

        assert bench.write(runs.regain_slot, last.run, 1)
        bench.reply(last, "Done")
        assert len(bench.claim()) == 1


@pytest.mark.parametrize("seed", range(5))
def test_people_take_turns_however_many_conversations_each_has(tmp_path, seed):
    chance = random.Random(seed)
    askers = [str(person) for person in range(4) for _ in range(chance.randint(1, 12))]
    if seed:
        chance.shuffle(askers)
    with open_bench(tmp_path, maxConcurrent=1) as bench:
        for number, asker in enumerate(askers):
            bench.ask(by=asker, channel=f"1/{number}")
        left, served = Counter(askers), Counter()
        for _ in askers:
            claim = bench.start()
            person = claim.run.asker.partition(":")[2]
            assert served[person] == min(served[it] for it in +left)
            served[person] += 1
            left[person] -= 1
            bench.reply(claim, "Done")


def test_sub_agents_are_fair_between_people_and_then_between_a_persons_conversations(tmp_path):
    with open_bench(tmp_path, subagents={"maxConcurrent": 1}) as bench:
        for asker, channel in ((MEMBER, "1"), (MEMBER, "2"), (OWNER, "3")):
            bench.ask(by=asker, channel=channel)
        for name, claim in zip("abc", sorted(bench.claim(), key=lambda it: it.session.key), strict=True):
            bench.begin(claim)
            bench.call(claim, *(spawning(f"{name}{number}") for number in range(4)))
        order = ""
        for _ in range(8):
            claim = bench.start()
            order += tasks.get(bench.tx, claim.run.task_id).text[0]
            bench.reply(claim, "Done")
        assert order.count("c") == 4
        assert order.replace("c", "") in ("abab", "abba")


@pytest.mark.parametrize(
    ("by", "channel", "calls", "reason"),
    [
        (MEMBER, "1", (), "answering someone else"),
        (OWNER, "1", [("exec", {})], "a tool is still running"),
        (MEMBER, "2", (), "busy in other conversations"),
    ],
)
def test_someone_who_waits_is_told_once_and_the_notice_goes_afterwards(tmp_path, by, channel, calls, reason):
    with open_bench(tmp_path, maxConcurrent=1) as bench:
        bench.ask()
        first = bench.start()
        if calls:
            bench.reply(first, calls=calls)
        bench.ask(by=by, channel=channel)
        bench.skip(2)
        assert notices(bench) == []
        for _ in range(3):
            bench.ask(by=by, channel=channel)
            bench.skip(10)
        (notice,) = notices(bench)
        assert reason in notice

        bench.write(runs.stop, first.run, "cancelled")
        bench.ask(by=by, channel=channel)
        bench.start()
        (key,) = filter(None, (it.notice for it in bench.rows(Mail)))
        assert outbox.find(bench.tx, outbox.final_key(key)).content == ""


def test_nobody_is_told_of_a_wait_for_their_own_reply_or_for_a_restart(tmp_path):
    with open_bench(tmp_path) as bench:
        bench.ask()
        bench.start()
        bench.ask()
        bench.skip(10)
        bench.ask(channel="2")
        bench.crash(down_for=60)
        assert notices(bench) == []


async def test_an_owner_sees_and_stops_work_anywhere(scene, slow_tool):
    await scene.bot.start()
    discord = scene.discord
    hold(scene, "Background job")
    scene.model.script("Slow job", call("dawdle"))
    await slash(scene, "subagents spawn", task="Background job", label="digger")
    discord.mention("Slow job", by=discord.member)
    await scene.bot.until(lambda tx: states(tx) == ["running", "waiting for a tool"])
    discord.mention("And then this", by=discord.member)
    await scene.bot.until(lambda tx: overview.all_work(tx)[0].waiting)

    for command, options in (("runs list", {}), ("runs stop", {"target": "all"})):
        assert "Only an owner" in await slash(scene, command, by=discord.member, **options)
    listed = await slash(scene, "runs list")
    assert (
        f"A reply · waiting for a tool · <@{discord.member.id}> · <#{discord.general.id}> · 1 waiting"
        in listed
    )
    assert "**digger** · running" in listed
    discord.mention("/runs list")
    await scene.eventually(
        lambda: any("names private places" in it.text for it in discord.posts(channel=discord.general))
    )

    stopped = await slash(scene, "runs stop", target=f"<@{discord.member.id}>")
    assert stopped == "Stopped 1 reply, 1 waiting message."
    assert await slash(scene, "runs stop", target="all") == "Stopped 1 task."
    await scene.bot.settle()
    assert await slash(scene, "runs list") == "Nothing is running anywhere."


async def test_stopping_all_work_is_told_once_in_each_place(scene):
    await scene.bot.start()
    discord = scene.discord
    here, there, idle = discord.general, discord.add_text_channel("there"), discord.add_text_channel("idle")
    hold(scene, "Work")
    for channel in (here, there):
        await slash(scene, "subagents spawn", channel, task="Work")

    private = await (await discord.slash("runs stop", here, target="all")).reply()
    await scene.bot.settle()
    assert (private.text, private.deleted) == ("Stopped 2 tasks.", False)
    assert len(discord.posts("stopped 1 task.", here)) == 1  # work elsewhere is not this channel's to know
    assert not discord.posts("An owner stopped", here)
    assert len(discord.posts("An owner stopped work here", there)) == 1

    await slash(scene, "subagents spawn", here, task="Work")
    private = await (await discord.slash("runs stop", here, target="all")).reply()
    await discord.until(lambda: private.deleted)

    await slash(scene, "subagents spawn", there, task="Work")
    assert await slash(scene, "runs stop", idle, target="all") == "Stopped 1 task."
    await scene.bot.settle()
    assert not discord.posts(channel=idle)


def test_an_id_stops_one_request_and_all_leaves_nothing_to_start_again(tmp_path):
    with open_bench(tmp_path, subagents={"maxSpawnDepth": 2}) as bench:
        bench.ask()
        bench.delegate(bench.start(), "Orchestrate")
        bench.call(bench.start(), spawning("Work"))
        for channel in "23":
            bench.ask(by=MEMBER, channel=channel)
        chat = overview.all_work(bench.tx)[0]
        with pytest.raises(UserError, match="no unfinished work"):
            bench.write(overview.stop, bench.config, "")

        assert bench.write(overview.stop, bench.config, chat.id[:8]).what.startswith("1 reply")
        assert "1 reply, 2 tasks" in bench.write(overview.stop, bench.config, "all").what
        assert bench.claim() == []


async def test_writes_that_were_stopped_change_nothing_later(scene, monkeypatch):
    entered, go_on, present_mode = threading.Event(), threading.Event(), folders._present_mode

    def slow_disk(*arguments):
        entered.set()
        go_on.wait(30)
        return present_mode(*arguments)

    await scene.bot.start()
    monkeypatch.setattr(folders, "_present_mode", slow_disk)
    writes = (call("write", {"path": name, "content": "Late"}) for name in ("running.txt", "queued.txt"))
    scene.model.script("Write both", together(*writes))
    scene.discord.mention("Write both")
    await scene.eventually(entered.is_set)

    await slash(scene, "stop")
    await scene.bot.settle()
    go_on.set()
    await asyncio.wrap_future(writing._THREAD.submit(int))

    assert list(scene.bot.workspace.glob("*.txt")) == []

"""What becomes of work whose process stopped or died."""

import asyncio
from contextlib import closing

import pytest

from bot.runtime import recovery, steps
from bot.sessions.posts import content_of
from bot.subagents import control
from bot.turns import course
from bot.turns.request import TurnRequest
from storage import retention, runs, sessions
from storage.database import connect
from storage.owners import GATEWAY
from storage.tables import Origin, Post, Run
from tests.harness import say, spawn
from tests.harness.postgres import store_in
from tests.runtime.bench import open_bench, spawning, yielding


@pytest.fixture
def bench(tmp_path):
    with open_bench(tmp_path, subagents={"maxSpawnDepth": 2}) as bench:
        yield bench


@pytest.fixture
def child(bench):
    bench.ask()
    bench.delegate(bench.start(), "a")
    return bench.start()


def crash_and_resume(bench, times):
    for _ in range(times):
        bench.crash()
        claim = bench.start()
    return claim


def test_the_fourth_crash_without_a_step_leaves_a_tombstone_and_tells_the_requester(bench, child):
    assert crash_and_resume(bench, 3).run.id == child.run.id
    bench.crash()

    assert (runs.find(bench.tx, child.run.id).state, bench.task("a").status) == ("tombstoned", "lost")
    (requester,) = bench.claim()
    assert "status: unknown" in bench.begin(requester).entries[0].text


def test_a_stored_step_starts_the_count_again(bench, child):
    bench.call(crash_and_resume(bench, 3), ("subagents", {}))
    crash_and_resume(bench, 3)

    assert bench.task("a").status == "running"


def test_a_call_that_had_begun_is_not_begun_again(bench, child):
    assert bench.write(steps.begin_call, child.run, "call")

    assert not bench.write(steps.begin_call, crash_and_resume(bench, 1).run, "call")


def test_two_hours_are_counted_from_the_crash_and_not_from_the_last_step(bench, child):
    bench.skip(3 * 3600)
    bench.crash(down_for=2 * 3600 - 1)

    assert bench.start().run.id == child.run.id


@pytest.mark.parametrize("clean", [False, True])
def test_after_two_hours_a_whole_tree_is_lost_and_only_its_requester_runs(bench, child, clean):
    bench.delegate(child, "worker")
    bench.start()
    if clean:
        bench.write(recovery.suspend, GATEWAY)
    bench.crash(down_for=2 * 3600 + 1)

    assert (bench.task("a").status, bench.task("worker").status) == ("lost", "lost")
    (requester,) = bench.claim()
    assert "status: unknown" in bench.begin(requester).entries[0].text


def test_a_retry_that_is_queued_while_the_bot_is_down_revives_no_stale_work(bench):
    bench.ask()
    bench.delegate(bench.start(), "done", "stale")
    done, _ = bench.claim()
    bench.begin(done)
    bench.reply(done, "Two flights")
    bench.get_stuck(bench.start())
    bench.tx.now += 3 * 86_400
    bench.command(control.retry_delivery, bench.task("done"))
    bench.crash()

    assert bench.task("stale").status == "lost"
    (requester,) = bench.claim()
    assert "Two flights" in bench.begin(requester).entries[0].text


def test_a_person_is_told_that_their_interrupted_turn_was_lost(bench):
    bench.ask()
    bench.start()
    bench.crash(down_for=3 * 86_400)

    assert not runs.all_live(bench.tx)
    assert "down for over two hours" in content_of(bench.rows(Post)[0]).text


def test_the_sweep_cancels_the_tree_of_a_process_once_it_has_died(bench, tmp_path):
    with closing(connect(store_in(tmp_path))) as link:
        link.own("cli")
        bench.ask(process="cli")
        bench.call(bench.start("cli"), spawning("quick"), spawning("slow"), yielding())
        quick, _ = bench.claim("cli")
        bench.begin(quick)
        bench.reply(quick, "Two flights")
        bench.start("cli")
        bench.ask()
        bench.skip(60)
        assert [run.owner for run in runs.all_live(bench.tx)] == ["cli", "cli"]
    bench.skip(60)

    assert bench.task("slow").status == "cancelled"
    assert bench.task("quick").delivery == "not_applicable"
    assert [run.owner for run in bench.rows(Run) if not run.ended_at] == [GATEWAY]


def test_a_summary_that_a_dead_terminal_began_in_a_child_does_not_block_it(bench, child):
    bench.reply(child, "Two flights")
    origin = Origin(tree_id=child.run.tree_id, asker=child.run.asker, route=child.run.route, owner="terminal")
    bench.write(runs.enqueue, sessions.get(bench.tx, child.session.key), origin, purpose="compact")
    bench.claim("terminal")
    bench.command(control.send, bench.task("a"), "And hotels?")
    bench.skip(60)

    assert runs.live(bench.tx, child.session.key).task_id == bench.task("And hotels?").id


def test_a_task_can_outlive_the_record_of_the_script_that_asked_for_it(bench):
    bench.write(
        course.begin, bench.config, GATEWAY, TurnRequest("script", "Go", no_wait=True), "Go", None, None
    )
    bench.delegate(bench.start(), "a")
    bench.write(course.end_finished, bench.config, GATEWAY)
    child = bench.start()
    bench.skip(2 * 86_400)
    bench.write(retention.forget_before, bench.tx.now - 86_400)
    bench.reply(child, "Two flights")
    bench.reply(bench.start(), "There are two flights.")

    assert bench.task("a").delivery == "delivered"
    assert not runs.all_live(bench.tx)


async def test_clean_stops_never_count_as_failed_resumes(scene):
    finish = asyncio.Event()
    scene.model.script("Plan the trip", spawn("Find flights"), say("Started."))
    scene.model.script("Find flights", say("Two flights", gate=finish))
    await scene.bot.start()
    scene.discord.mention("Plan the trip")
    await scene.discord.wait_for_post("Started.")
    for tries in range(1, 6):
        await scene.model.until(lambda n=tries: len(scene.model.requests_for("Find flights")) == n)
        await scene.bot.stop()
        await scene.bot.start()
    finish.set()
    await scene.bot.settle()

    assert [post.text for post in scene.discord.posts()] == ["Started.", "Relayed: Two flights"]


async def test_a_task_is_resumed_after_kill_9_and_its_result_is_posted_once(world):
    finish = asyncio.Event()
    world.model.script("Plan the trip", spawn("Find flights"), say("Started."))
    world.model.script("Find flights", say("Two flights", gate=finish))
    await world.bot.start()
    world.discord.mention("Plan the trip")
    await world.discord.wait_for_post("Started.")
    await world.model.wait_for("Find flights")
    await world.bot.kill()
    finish.set()
    await world.bot.start()
    await world.discord.wait_for_post("Relayed")
    await world.bot.stop()

    assert "has been resumed" in world.model.requests_for("Find flights")[1].latest
    assert [post.text for post in world.discord.replies()] == ["Started.", "Relayed: Two flights"]

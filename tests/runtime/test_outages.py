"""Work waits through a passing fault, as a row and without a slot."""

from asyncio import Event

import pytest

from storage import runs
from tests.harness import attempts, call, fail, say, spawn, together
from tests.harness.acting import ask, slash, statuses, subagent_defaults
from tests.harness.progress import delegate, hurry

DOWN = fail(503, "Down for repairs")


async def parked(scene, count=1):
    """Returns the live runs once this many are there, and all of them wait."""

    def probe(tx):
        live = runs.all_live(tx)
        return (
            len(live) == count
            and all(run.wait_reason and (run.due_at or 0) > tx.now for run in live)
            and live
        )

    # On a busy worker, a long queue is all parked at once only when the pauses have grown.
    return await scene.bot.until(probe, f"{count} runs to be parked", within=20 + 5 * count)


async def sit_out(scene, seconds, count=1, step=30):
    for _ in range(seconds // step):
        await parked(scene, count)
        await scene.bot.skip(step)
    return await parked(scene, count)


async def recover(scene):
    scene.model.override = None
    while await scene.bot.services.store.read(runs.all_live):
        await scene.bot.skip(3)
    await scene.bot.settle()


def lines(scene):
    """Returns the posts without the pings that follow a long wait."""
    return [post.text.rpartition("\n")[2] for post in scene.discord.posts()]


def children_meet(scene, step):
    scene.model.override = lambda request: step if "You are a sub-agent" in request.system else None


@pytest.mark.parametrize(
    "fault",
    [
        fail(429),
        DOWN,
        fail(529),
        fail(413, "Too large on tokens per minute (TPM)"),
        say("Half", chunks=2, cut=True),
    ],
    ids=["429", "503", "529", "413", "dropped"],
)
async def test_a_short_fault_passes_without_a_word(scene, fault):
    await scene.bot.start()
    await ask(scene, attempts(fault, say("Hello.")))
    await scene.bot.settle()

    assert [post.text for post in scene.discord.posts()] == ["Hello."]
    assert scene.model.requests[0].messages == scene.model.requests[1].messages


async def test_each_waiting_person_is_told_once_and_then_answered(scene):
    scene.model.override = DOWN
    await scene.bot.start({"agents": {"defaults": {"budget": {"modelCallsPerRun": 2}}}})
    scene.discord.mention("Hello")
    await sit_out(scene, 60)
    while "**Now:** replying" in (status := await slash(scene, "status")):  # it was trying again just then
        await parked(scene)
    assert "waiting, because scripted/main is overloaded" in status
    scene.discord.mention("Anybody there?", by=scene.discord.member)
    await sit_out(scene, 300)
    await recover(scene)

    notice = (
        '-# Waiting, because scripted/main is overloaded or failing ("Down for repairs"). I will keep trying.'
    )
    assert lines(scene) == [notice, notice, "OK.", "OK."]


async def test_a_queue_waits_behind_one_gate_and_its_timeouts_do_not_run(scene):
    children_meet(scene, DOWN)
    scene.model.script(
        "Plan",
        together(
            *(spawn(f"Task {n}", runTimeoutSeconds=100 if n > 1 else 0) for n in range(12)),
            call("sessions_yield", {"waitFor": "all"}),
        ),
    )
    await scene.bot.start(subagent_defaults(maxConcurrent=1, maxChildrenPerAgent=12))
    scene.discord.mention("Plan")
    await sit_out(scene, 200, count=12, step=1)

    assert sorted(await statuses(scene)) == ["queued"] * 10 + ["running"] * 2
    assert len(scene.model.requests) < 30
    await recover(scene)
    assert await statuses(scene) == ["succeeded"] * 12


async def test_a_waiting_task_holds_no_slot_and_its_card_says_why(scene, monkeypatch):
    hurry(monkeypatch)
    scene.model.script("Stuck", DOWN)
    await scene.bot.start(subagent_defaults(maxConcurrent=1))
    await delegate(scene, spawn("Stuck"), spawn("Free", model="cheap"))

    await scene.discord.wait_for_post("Waiting: scripted/main is overloaded or failing")
    await scene.discord.wait_for_post("Relayed: OK.")
    await scene.bot.skip(30)
    await parked(scene)
    assert "waiting, because scripted/main is overloaded" in await slash(scene, "subagents list")
    assert not scene.discord.posts("I will keep trying")


async def test_retry_after_is_honoured_in_full_across_a_restart(scene):
    await scene.bot.start()
    await ask(scene, attempts(fail(429, headers={"Retry-After": "600"}), say("At last.")))
    await scene.discord.wait_for_post("is rate limited")
    await scene.bot.stop()
    await scene.bot.start()
    await sit_out(scene, 540)
    assert len(scene.model.requests) == 1

    await scene.bot.skip(61)
    await scene.discord.wait_for_post("At last.")


async def test_another_model_ends_the_wait(scene):
    await scene.bot.start()
    await ask(scene, attempts(fail(429, headers={"Retry-After": "3600"}), say("At last.")))
    await parked(scene)
    await slash(scene, "model", model="cheap")
    await scene.bot.skip(30)

    await scene.discord.wait_for_post("At last.")


@pytest.mark.parametrize(
    ("fault", "limit", "seconds", "why"),
    [
        (DOWN, None, 7201, "I tried for 2 hours"),
        (DOWN, 90, 91, "I tried for 1 minute 30 seconds"),
        (fail(429, headers={"Retry-After": "18000"}), None, 0, "asks for a wait of 5 hours"),
    ],
)
async def test_a_question_is_given_up_at_its_time_and_can_be_retried(scene, fault, limit, seconds, why):
    scene.model.override = fault
    await scene.bot.start({"agents": {"defaults": {"timeoutSeconds": limit}}} if limit else None)
    scene.discord.mention("Hello")
    if seconds:
        await parked(scene)
        await scene.bot.skip(seconds)
    notice = await scene.discord.wait_for_post(why)

    scene.model.override = None
    await scene.bot.skip(18_000)
    await scene.discord.click(notice, "Retry")
    await scene.discord.wait_for_post("OK.")


async def test_a_task_that_times_out_while_it_waits_says_why(scene):
    children_meet(scene, DOWN)
    await scene.bot.start()
    await delegate(scene, spawn("Dig", runTimeoutSeconds=60))
    await parked(scene)
    await scene.bot.skip(61)

    await scene.discord.wait_for_post("It was waiting, because scripted/main is overloaded")


async def test_a_stop_ends_the_wait_for_good(scene):
    await scene.bot.start()
    await ask(scene, fail(429, headers={"Retry-After": "20"}))
    await parked(scene)
    await slash(scene, "stop")
    await scene.bot.skip(30)
    await scene.bot.settle()

    assert len(scene.model.requests) == 1


async def test_a_result_that_waits_is_retold_before_a_new_message_is_read(scene):
    scene.model.script("Dig", say("Water", gate=(gate := Event())))
    await scene.bot.start()
    await delegate(scene, spawn("Dig"))
    await scene.model.wait_for("Dig")
    scene.model.override = DOWN
    gate.set()
    await parked(scene)
    scene.discord.mention("Any news?")
    await sit_out(scene, 60)
    await recover(scene)

    assert lines(scene)[1:] == ["Relayed: Water", "OK."]


async def test_a_script_is_told_at_once_why_it_waits_and_again_at_its_timeout(world):
    world.model.override = fail(429, headers={"Retry-After": "60"})
    done = await world.bot.run("agent", "--agent", "main", "--timeout", "8", "-m", "Hello")

    assert done.code == 1
    assert [line.count("scripted/main is rate limited") for line in done.stderr.splitlines()] == [1, 1]


async def test_requests_that_always_fail_do_not_hold_up_the_queue_behind_them(scene):
    for task in ("Huge 1", "Huge 2"):
        scene.model.script(task, fail(413, "Too large on tokens per minute (TPM)"))
    await scene.bot.start(subagent_defaults(maxConcurrent=1))
    await delegate(scene, spawn("Huge 1"), spawn("Huge 2"), spawn("Small"))
    store = scene.bot.services.store

    def next_wake(tx):
        live = runs.all_live(tx)
        return all(run.state == "queued" and run.due_at for run in live) and min(run.due_at for run in live)

    began = store.clock()
    while "succeeded" not in await statuses(scene) and store.clock() < began + 600:
        await scene.bot.skip(max(await scene.bot.until(next_wake) - store.clock(), 0))

    assert sorted(await statuses(scene)) == ["running", "running", "succeeded"]


async def test_a_script_is_told_that_its_sub_agent_waits(world):
    world.model.script("Plan", together(spawn("Dig"), call("sessions_yield")))
    world.model.script("Dig", attempts(fail(429, headers={"Retry-After": "6"}), say("Water")))
    await world.bot.start()
    done = await world.bot.run("agent", "--agent", "main", "-m", "Plan")

    assert (done.code, "Water" in done.stdout, done.stderr.count("is rate limited")) == (0, True, 1)

"""What only real processes show. Each start is slow, so one test tells several stories side by side."""

import asyncio
import os
import signal
import sqlite3
from contextlib import closing, contextmanager

import psutil
import pytest

from bot.gateway.address import look_up
from storage import database, outbox, turns
from tests.harness import attempts, call, open_world, say, spawn
from tests.harness.bot_process import Finished
from tests.turns.scripts import key_of, texts


@pytest.fixture
async def world():
    async with open_world("tests.turns.impatient:main") as world:
        yield world


async def start_gateway(world):
    await world.bot.start()
    await world.eventually(lambda: look_up(world.bot.state_dir))


async def begin(world, message, *flags, session=None):
    return await world.bot.spawn("agent", "-m", message, "--session-key", session or message, *flags)


async def end_of(process):
    stdout, stderr = await asyncio.wait_for(process.communicate(), 60)
    return Finished(process.returncode, stdout.decode(), stderr.decode())


async def run(world, message, *flags, session=None):
    return await end_of(await begin(world, message, *flags, session=session))


async def test_no_wait_without_a_gateway_waits_and_says_so(world):
    world.model.script("Plan", spawn("Find flights"), say("Started."))
    world.model.script("Find flights", say("Two flights"))
    ran = await run(world, "Plan", "--no-wait")
    assert "Relayed: Two flights" in ran.stdout
    assert "despite --no-wait" in ran.stderr


def hang_once(world, cue, *before):
    world.model.script(cue, *before, attempts(say("Late", gate=(gate := asyncio.Event())), say("Again")))
    return gate


@contextmanager
def store_locked(world):
    with closing(sqlite3.connect(world.bot.store.file, timeout=20)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


def freeze(world):
    with store_locked(world):  # so that it is not frozen inside a transaction
        os.kill(world.bot.pid, signal.SIGSTOP)
        while psutil.Process(world.bot.pid).status() != psutil.STATUS_STOPPED:
            pass


def open_turns(world):
    with database.snapshot(world.bot.store) as tx:
        return turns.all_open(tx)


def unsent_posts(world):
    with database.snapshot(world.bot.store) as tx:
        return outbox.all_pending(tx)


async def test_without_a_gateway_the_turn_runs_embedded_and_leaves_nothing(world):
    refused = await run(world, "Hi", "--no-fallback", "--json")
    assert (refused.code, refused.json()["error"]["type"], refused.stderr.count("\n")) == (1, "cli_error", 1)
    world.model.script("Plan", spawn("Find flights"), say("Started."))
    ran = await run(world, "Plan", "--json", "--deliver")
    meta = ran.json()["meta"]
    assert (meta["transport"], meta["fallbackFrom"], "fallbackReason" in meta) == (
        "embedded",
        "gateway",
        False,
    )
    assert "Relayed: OK." in texts(ran.json())
    assert (ran.code, ran.json()["status"], ran.json()["deliveryStatus"]["status"]) == (1, "ok", "failed")
    assert not list((world.bot.state_dir / "locks").iterdir())

    world.bot.env["STUCK"] = "0.25"
    with store_locked(world):
        stuck = await run(world, "Hi", "--local")
    assert (stuck.code, "Traceback" in stuck.stderr) == (1, False)
    assert "store could not be written" in stuck.stderr.splitlines()[-1]


@pytest.mark.proof
async def test_signals_stop_a_turn_on_both_transports(world):
    await start_gateway(world)

    async def interrupt(cue, number, *flags):
        hang_once(world, cue)
        process = await begin(world, cue, "--idempotency-key", cue, *flags)
        request = await world.model.wait_for(cue)
        process.send_signal(number)
        code = (await end_of(process)).code
        await world.model.until(lambda: request.hung_up)
        return code

    assert await asyncio.gather(
        interrupt("Alpha", signal.SIGINT),
        interrupt("Bravo", signal.SIGTERM),
        interrupt("Charlie", signal.SIGINT, "--local"),
        interrupt("Delta", signal.SIGTERM, "--local"),
    ) == [130, 143, 130, 143]
    assert not open_turns(world)

    assert await interrupt("Echo", signal.SIGKILL, "--local") == -signal.SIGKILL
    repeat, after = await asyncio.gather(
        run(world, "Echo", "--idempotency-key", "Echo"), run(world, "Hi", session="Echo")
    )
    assert repeat == Finished(1, "", "The process that was running it has ended.\n")
    assert (after.code, len(world.model.requests)) == (0, 6)


@pytest.mark.proof
async def test_a_killed_gateway_finishes_the_turn_if_it_comes_back(world):
    world.bot.env["RESTART"] = "60"
    await start_gateway(world)
    world.bot.workspace.mkdir(exist_ok=True)
    (chart := world.bot.workspace.resolve() / "chart.csv").write_text("1")
    late = say("Late", gate=asyncio.Event())
    world.model.script("Draw", call("sessions_list"), attempts(late, say("Drawn\nMEDIA:chart.csv")))
    flags = ("--verbose", "on", "--idempotency-key", "k", "--deliver", "--reply-to", "#general")
    process = await begin(world, "Draw", *flags)
    await world.model.wait_for("Draw", 1)
    repeat = await run(world, "Draw", *flags)
    assert (repeat.code, repeat.stdout, "in flight" in repeat.stderr) == (1, "", True)
    await world.bot.restart()
    assert await end_of(process) == Finished(0, f"Drawn\nMEDIA:{chart}\n", "Using sessions_list\n")
    assert len(world.model.requests_for("Draw", 0)) == len(world.discord.posts()) == 1


@pytest.mark.proof
async def test_a_frozen_gateway_is_replaced_only_where_nothing_has_been_done(world):
    world.bot.env["HEARTBEAT"] = "0.1"
    await start_gateway(world)
    del world.bot.env["HEARTBEAT"]
    world.discord.mention("Hello")
    await world.discord.wait_for_post("OK.")
    chat = f"discord:channel:{world.discord.general.id}"
    world.bot.env |= {"SILENCE": "2.5", "OVERDUE": "0.1"}
    sending = call("message", {"message": "Paid", "target": f"channel:{world.discord.general.id}"})
    gates = [hang_once(world, "Think"), hang_once(world, "Pay", sending)]
    world.model.script("Unheard", say("Heard"))
    thinking = await begin(world, "Think", "--json", "--deliver", session=chat)
    paying = await begin(world, "Pay", "--json")
    await world.model.wait_for("Think")
    await world.model.wait_for("Pay", 1)
    await world.discord.wait_for_post("Paid")
    await world.eventually(lambda: not unsent_posts(world))
    (paying_id,) = [turn.id for turn in open_turns(world) if turn.session_key == "agent:main:Pay"]
    freeze(world)

    world.bot.env["SILENCE"] = "0.1"
    unheard, thought, paid = await asyncio.gather(
        run(world, "Unheard", "--json"), end_of(thinking), end_of(paying)
    )
    assert (unheard.code, texts(unheard.json()), key_of(unheard.json())) == (
        0,
        ["Heard"],
        "agent:main:Unheard",
    )
    meta = thought.json()["meta"]
    assert (thought.code, texts(thought.json()), meta["fallbackReason"]) == (0, ["Again"], "gateway_timeout")
    assert meta["fallbackSessionKey"].startswith("agent:main:explicit:gateway-fallback-")
    assert meta["fallbackSessionId"] == meta["agentMeta"]["sessionId"]
    assert (paid.code, paying_id in paid.stderr, "not run again" in paid.stderr) == (1, True, True)

    asked = len(world.model.requests)
    for gate in gates:
        gate.set()
    os.kill(world.bot.pid, signal.SIGCONT)
    world.model.script("Awake?", say("Awake."))
    world.discord.mention("Awake?")
    await world.discord.wait_for_post("Awake.")
    assert await world.bot.stop() == 0
    assert len(world.model.requests) == asked + 1
    assert [post.text for post in world.discord.posts()] == ["OK.", "Paid", "Again", "Awake."]
    assert not open_turns(world)


async def test_what_a_plugin_prints_stays_out_of_the_json(world, tmp_path):
    (record := tmp_path / "loud-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: loud\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[threadwright.plugins]\nloud = loud:plugin\n")
    (tmp_path / "loud.py").write_text("from bot.plugins import Plugin\nprint('Loaded')\nplugin = Plugin()\n")
    world.bot.env["PYTHONPATH"] += f":{tmp_path}"

    turn = await run(world, "Hi", "--json")
    compacted, examined = await asyncio.gather(
        world.bot.run("sessions", "compact", key_of(turn.json()), "--json"), world.bot.run("doctor", "--json")
    )

    assert compacted.json()["compacted"]
    assert examined.json()["findings"]
    assert all("Loaded" in done.stderr for done in (turn, compacted, examined))

"""The real command, with a pseudo-terminal for its screen."""

import asyncio
from contextlib import asynccontextmanager

from bot.gateway.address import look_up
from tests.harness import say, spawn
from tests.harness.terminal import CTRL_C, CTRL_D, on_a_terminal


@asynccontextmanager
async def chatting(world):
    async with on_a_terminal(world, "chat", size=(24, 80)) as screen:
        await screen.sees("❯")
        yield screen


def script_a_trip(model):
    gate = asyncio.Event()
    model.script("Plan", spawn("Find flights", label="flights"), say("Started."))
    model.script("Find flights", say("Two flights", gate=gate))
    return gate


async def test_embedded_it_streams_stops_pastes_and_warns_before_it_cancels(world):
    script_a_trip(world.model)
    world.model.script("Ramble", say("**Early** words and later words", chunks=2, midway=asyncio.Event()))
    world.model.script("one\ntwo", say("Both\x1b]0;title\x07 lines"))
    async with chatting(world) as screen:
        screen.press("Ramble\r")
        await screen.sees("Early")
        screen.press(CTRL_C)
        await screen.sees("Stopped the reply.")

        screen.press("\x1b[200~one\ntwo\x1b[201~\r")
        await screen.sees("title lines")
        screen.press("Plan\r")
        await screen.sees("Started.")
        screen.press(CTRL_D)
        await screen.sees("Leaving will cancel 1 sub-agent (#1 flights).")
        screen.press(CTRL_D)

        assert await screen.exit_code() == 0
        assert b"\x1b]" not in screen.raw
        assert "**" not in screen.text
    assert [it["status"] for it in (await world.bot.run("tasks", "list", "--json")).json()["tasks"]] == [
        "cancelled"
    ]
    history = world.bot.state_dir / "chat-history"
    assert "Ramble" in history.read_text()
    assert history.stat().st_mode & 0o077 == 0


async def test_through_a_gateway_work_goes_on_and_its_result_is_there_next_time(world):
    gate = script_a_trip(world.model)
    await world.bot.start()
    await world.eventually(lambda: look_up(world.bot.state_dir))
    async with chatting(world) as screen:
        screen.press("Plan\r")
        await screen.sees("Started.")
        screen.press(CTRL_D)
        await screen.sees("The gateway goes on with 1 sub-agent (#1 flights).")
        assert await screen.exit_code() == 0

    await world.bot.restart()
    await world.eventually(lambda: look_up(world.bot.state_dir))
    gate.set()
    piped = await world.bot.run("chat")

    assert (piped.code, piped.stdout, piped.stderr) == (0, "Relayed: Two flights\n", "")

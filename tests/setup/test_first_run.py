"""The first run as a real process on a pseudo-terminal."""

import asyncio
import json
import re
import shutil

import pytest

from tests.harness import REMOVE, eventually
from tests.harness.newcomer import option
from tests.harness.terminal import CTRL_D, on_a_terminal

LAST_MODEL_OPTION = "of your own, run here"
REAL_MODEL_PATIENCE = 300


def empty_the_home(world):
    shutil.rmtree(world.bot.state_dir)
    del world.bot.env["THREADWRIGHT_CONFIG"], world.bot.env["THREADWRIGHT_STATE_DIR"]


async def answer(screen, question, text):
    await screen.sees(question)
    screen.press(f"{text(screen.text).strip() if callable(text) else text}\r")


async def choose_the_scripted_model(screen, model):
    await answer(screen, LAST_MODEL_OPTION, option("Another server"))
    await answer(screen, "Its address", model.base_url)
    await answer(screen, "Its key", model.api_key)
    await answer(screen, "name there", "main")
    await answer(screen, "I can enter its price", option("Nothing"))
    await answer(screen, "time zone", "")


async def test_with_a_token_setup_ends_in_a_bot_that_answers(world):
    world.bot.configure(dict.fromkeys(("models", "agents", "channels"), REMOVE))  # leaves a free port
    async with on_a_terminal(world, "setup") as screen:
        await answer(screen, "Bot token", world.discord.token)
        await answer(screen, "Your choice", "")
        await choose_the_scripted_model(screen, world.model)
        await screen.sees("Connected to Discord")
        world.discord.mention("Hello")
        await world.discord.wait_for_post("OK.")

        assert world.discord.token not in screen.text
        assert world.model.api_key not in screen.text


async def test_without_discord_the_bare_command_ends_in_chat_and_next_time_starts_there(world):
    empty_the_home(world)
    async with on_a_terminal(world) as screen:
        await answer(screen, "Bot token", "")
        await choose_the_scripted_model(screen, world.model)
        await answer(screen, "❯", "Hello")
        await screen.sees("OK.")
        screen.press(CTRL_D)
        assert await screen.exit_code() == 0

    async with on_a_terminal(world) as screen:
        await screen.sees("❯")
        assert "Bot token" not in screen.text


@pytest.mark.real_model
async def test_with_no_token_and_no_key_the_bare_command_ends_in_a_chat_with_a_real_model(world):
    from tests.harness.real_model import cached_gguf

    async def in_time(probe, what):
        return await eventually(probe, what, within=REAL_MODEL_PATIENCE, report=lambda: screen.text)

    def replies():
        whole_lines = (it.read_text().split("\n")[:-1] for it in world.bot.state_dir.rglob("*.jsonl"))
        entries = [json.loads(line)["entry"] for lines in whole_lines for line in lines]
        return [entry for entry in entries if entry["role"] == "assistant"]

    gguf = await asyncio.to_thread(cached_gguf)
    empty_the_home(world)
    async with on_a_terminal(world) as screen:
        await answer(screen, "Bot token", "")
        await answer(screen, LAST_MODEL_OPTION, option("A GGUF file"))
        await answer(screen, "The file's path", str(gguf))
        await in_time(lambda: "time zone" in screen.text, "the last question")
        screen.press("\r")
        await in_time(lambda: "❯" in screen.text, "the chat")
        screen.raw = b""
        screen.press("Say hello.\r")
        reply, *_ = await in_time(replies, "a reply")

        # So small a model may say anything, so the screen is held to what it did say.
        assert (reply["model"], reply["usage"]["output"] > 0) == (f"local/{gguf}", True)
        for word in re.findall(r"[A-Za-z]+", reply["text"])[:1]:
            await screen.sees(word)

"""What only an admin can mend is said in one sentence, and costs no work."""

import asyncio
import socket

import pytest

from storage import runs
from tests.harness import ALWAYS, SEND, call, fail, say, spawn

BAD_CONFIG = 78


async def last_words(world):
    assert await world.bot.wait_for_exit() == BAD_CONFIG
    assert "Traceback" not in world.bot.log
    return world.bot.log.splitlines()[-1]


def complaints(log):
    return [line for line in log.splitlines() if " INFO " not in line]


@pytest.mark.proof
async def test_a_revoked_token_a_bad_token_and_a_missing_intent_each_end_the_process_and_lose_nothing(world):
    discord, bot = world.discord, world.bot
    world.model.script("Plan", spawn("Look"), say("Started"))
    world.model.script("Look", say("Found", gate=(gate := asyncio.Event())))
    await bot.start()
    discord.mention("Plan")
    await discord.wait_for_post("Started")

    await (await discord.slash("status")).reply()
    old_token, discord.token = discord.token, "a-newer-loopback-token"
    await discord.gateway.drop(code=4004)
    assert "refused the bot token" in await last_words(world)

    earlier = bot.log
    await bot.launch()
    assert "DISCORD_BOT_TOKEN" in await last_words(world)
    assert len(complaints(bot.log.removeprefix(earlier))) == 1

    earlier, discord.message_content_intent = bot.log, False
    await bot.launch({"channels": {"discord": {"token": discord.token}}})
    assert (
        f"Message Content intent; switch it on at https://discord.com/developers/applications/{discord.bot.id}"
        in await last_words(world)
    )
    assert len(complaints(bot.log.removeprefix(earlier))) == 1
    assert discord.gateway.connects == 2

    discord.message_content_intent = True
    gate.set()
    await bot.start()
    await discord.wait_for_post("Found")
    assert [post.text for post in discord.replies()] == ["Started", "Relayed: Found"]
    assert old_token not in bot.log


@pytest.mark.proof
async def test_a_token_that_only_rest_refuses_ends_the_process_and_the_post_waits(world):
    refusals = world.discord.faults.refuse(SEND, 401, times=ALWAYS)
    await world.bot.start()
    world.discord.mention("Hi")
    assert "refused the bot token" in await last_words(world)

    refusals.lift()
    await world.bot.start()
    assert await world.discord.wait_for_post("OK.")


async def test_a_wrong_key_is_one_sentence_and_no_secret_is_kept_or_shown(world):
    discord, model, bot = world.discord, world.model, world.bot
    secrets = [model.api_key, discord.token]
    model.override = fail(401, f"Incorrect API key provided: {model.api_key}")
    await bot.start({"logging": {"level": "debug"}})
    discord.mention(f"Remember the walrus, and {discord.token}")
    failure = await discord.wait_for_post()
    assert failure.text.endswith("rejected the API key; check models.providers.scripted.apiKey.")

    model.override = say(f"The key is {model.api_key}")
    discord.mention("And now?")
    await discord.wait_for_post("The key is")

    model.override = None
    bot.workspace.mkdir(exist_ok=True)
    model.script("Read it", call("read", {"path": "key.txt"}), lambda request: say(request.latest))
    (key_file := bot.workspace / "key.txt").write_text(f"It holds {model.api_key}")
    discord.mention("Read it")
    await discord.wait_for_post("It holds")
    key_file.unlink()
    await bot.stop()

    assert "Remember the walrus" in model.requests[-1].text
    files = [path for path in bot.home.rglob("*") if path.is_file() and path != bot.config_path]
    assert {".jsonl", ".sqlite3", ".log"} <= {path.suffix for path in files}
    shown = {path.name: path.read_text(errors="replace") for path in files}
    shown |= {"posts": "".join(post.text for post in discord.posts()), "prompt": model.requests[-1].text}
    assert [place for place, text in shown.items() if any(secret in text for secret in secrets)] == []


@pytest.fixture
def closed_port():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound.getsockname()[1]


async def test_an_unreachable_model_is_named_and_the_question_is_answered_after_a_restart(scene, closed_port):
    def at(url):
        return {"models": {"providers": {"scripted": {"baseUrl": url}}}}

    await scene.bot.start(at(f"http://127.0.0.1:{closed_port}/v1"))
    scene.discord.mention("Remember the walrus")
    await scene.bot.until(lambda tx: [run for run in runs.all_live(tx) if run.wait_reason])
    await scene.bot.skip(10)
    notice = await scene.discord.wait_for_post("could not be reached")
    assert notice.text.endswith("models.providers.scripted.baseUrl is right.")

    await scene.bot.stop()
    await scene.bot.skip(30)
    await scene.bot.start(at(scene.model.base_url))
    await scene.model.wait_for_input("Remember the walrus")


@pytest.mark.proof
async def test_a_second_gateway_refuses_to_start_and_the_first_goes_on(world):
    await world.bot.start()
    second = await world.bot.run("gateway")

    assert second.code == 1
    assert second.stderr == f"Another gateway is already running on {world.bot.state_dir}. Stop it first.\n"
    world.discord.mention("Hi")
    assert await world.discord.wait_for_post("OK.")
    assert world.discord.gateway.identifies == 1

"""The main job, done by a real language model through the real process."""

import json
from contextlib import suppress

import pytest

from tests.harness import NeverHappened

REQUEST = 'Call sessions_spawn with the task "Write one sentence about the capital of France."'
# The prompts hold the time and random ids, which now and then lead so small a model astray.
MOST_TRIES, SECONDS_A_TRY = 4, 35


async def ask_until_answered(discord):
    for number in range(1, MOST_TRIES + 1):
        channel = discord.add_text_channel(f"try-{number}")
        discord.mention(REQUEST, channel)
        with suppress(NeverHappened):
            return await discord.wait_for_post("Paris", channel, within=SECONDS_A_TRY)
    raise NeverHappened(f"No answer in {MOST_TRIES} tries.\n\n{discord.changes.report()}")


def transcript_with(bot, text):
    (path,) = (path for path in bot.state_dir.rglob("*.jsonl") if text in path.read_text())
    return [json.loads(line)["entry"] for line in path.read_text().splitlines()]


@pytest.mark.real_model
async def test_a_real_model_delegates_and_the_childs_answer_comes_back(world, real_model):
    await world.bot.start(real_model.config() | {"tools": {"allow": ["sessions_spawn"]}})
    answer = await ask_until_answered(world.discord)
    assert await world.bot.stop() == 0
    print(world.discord.report())

    tasks = (await world.bot.run("tasks", "list", "--json")).json()["tasks"]
    (task,) = (each for each in tasks if each["requesterSessionKey"].endswith(str(answer.channel.id)))
    assert (task["status"], task["deliveryStatus"]) == ("succeeded", "delivered")
    _, call, *_, completion, retelling = transcript_with(world.bot, task["runId"])
    assert [each["name"] for each in call["calls"]] == ["sessions_spawn"]
    assert completion["source"] == "completion"
    assert "Paris" in completion["text"]
    assert [post.text for post in world.discord.posts("Paris", answer.channel)] == [retelling["text"].strip()]

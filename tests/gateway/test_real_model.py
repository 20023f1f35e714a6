"""The main job, done by a real language model through the real process."""

import json
from contextlib import suppress

import pytest

from tests.harness import NeverHappened

REQUEST = 'Call sessions_spawn with the task "Write one sentence about the capital of France."'
# The prompts hold the time and random ids, which now and then lead so small a model astray.
MOST_TRIES, SECONDS_A_TRY = 6, 90


def entries_with(bot, text):
    """The entries of each transcript that holds the text, without a line that is still being written."""
    files = (path.read_text() for path in bot.state_dir.rglob("*.jsonl"))
    return [[json.loads(line)["entry"] for line in it.split("\n")[:-1]] for it in files if text in it]


def hand_over_in(bot):
    """What came before a child's completion, and the first reply in words after it."""
    for entries in entries_with(bot, "[Subagent Result]"):
        for at, entry in enumerate(entries):
            if entry.get("source") == "completion" and "status: completed" in entry["text"]:
                replies = (it for it in entries[at + 1 :] if it["role"] == "assistant" and not it["calls"])
                said = next((it["text"].strip() for it in replies), "")
                if said:
                    return entries[:at], said
    return None


async def ask_until_handed_over(world):
    for number in range(1, MOST_TRIES + 1):
        world.discord.mention(REQUEST, world.discord.add_text_channel(f"try-{number}"))
        with suppress(NeverHappened):
            return await world.eventually(lambda: hand_over_in(world.bot), within=SECONDS_A_TRY)
    raise NeverHappened(f"No answer in {MOST_TRIES} tries.\n\n{world.report()}")


@pytest.mark.real_model
async def test_a_real_model_delegates_and_the_childs_answer_comes_back(world, real_model):
    """The result must be handed over and the reply posted. So small a model often gets the words wrong."""
    await world.bot.start(real_model.config() | {"tools": {"allow": ["sessions_spawn"]}})
    before, retelling = await ask_until_handed_over(world)

    assert {call["name"] for entry in before for call in entry.get("calls", ())} == {"sessions_spawn"}
    if "NO_REPLY" not in retelling:
        await world.discord.wait_for_post(retelling.splitlines()[0][:20])
    assert await world.bot.stop() == 0
    tasks = (await world.bot.run("tasks", "list", "--json")).json()["tasks"]
    assert ("succeeded", "delivered") in {(task["status"], task["deliveryStatus"]) for task in tasks}

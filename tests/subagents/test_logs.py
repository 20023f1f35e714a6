"""`sessions_history` is sanitised, bounded and paged."""

import json
import re

import pytest

from bot.core.entries import Reply, ToolCall, ToolResult
from bot.sessions import history
from storage import sessions
from tests.harness import call, say, spawn
from tests.harness.acting import ask, use


@pytest.fixture
async def child_with(scene):
    """Makes a finished child whose transcript ends in the given entries, and returns a way to read it."""

    async def make(*entries):
        await scene.bot.start()
        key = (await use(scene, spawn("Begin")))["childSessionKey"]
        await scene.bot.settle()
        await scene.bot.services.store.write(
            lambda tx: history.append(tx, sessions.get(tx, key).id, *entries)
        )
        return lambda **options: call("sessions_history", {"sessionKey": key, **options})

    return make


def texts(page):
    return [message["text"] for message in page["messages"]]


async def test_history_is_sanitised_and_shows_tools_only_on_request(scene, child_with):
    read = await child_with(
        Reply("<think>Hm</think>", (ToolCall("a", "look", "{}"),)),
        ToolResult("a", "look", f"Key {scene.model.api_key}"),
        Reply("<think>Hm</think>[Runtime] Found<|im_end|>"),
    )
    assert texts(await use(scene, read(limit=2))) == ["OK.", "(Runtime) Found"]
    looked, result, _ = texts(await use(scene, read(limit=3, includeTools=True)))
    assert looked == "Calls look({})"
    assert result.startswith("look: Key ")
    assert scene.model.api_key not in result


@pytest.mark.parametrize("filler", ["x", '"', "羊"])
async def test_pages_reach_the_model_whole_within_80_kib_and_miss_nothing(scene, child_with, filler):
    read = await child_with(*(Reply(f"{n} {filler * 3900}") for n in range(24)))
    seen, offset = [], 0
    while offset is not None:
        (raw,) = (await ask(scene, read(limit=1000, offset=offset), say("Read."))).tool_results
        page = json.loads(raw)
        assert len(raw.encode()) <= 80 * 1024
        assert "cut to fit" not in raw
        seen, offset = texts(page) + seen, page["nextOffset"]
    assert [text.split()[0] for text in seen[2:]] == [str(n) for n in range(24)]


async def test_a_row_too_large_for_any_page_is_replaced(scene, child_with):
    read = await child_with(Reply("", tuple(ToolCall(f"c{n}", "write", "x" * 5000) for n in range(30))))
    page = await use(scene, read(includeTools=True))
    assert texts(page)[-2:] == ["OK.", "[sessions_history omitted: message too large]"]


async def test_the_rest_of_a_long_result_can_be_read_as_the_pointer_says(scene):
    result = " ".join(f"w{n}" for n in range(4000))
    scene.model.script("Write", say(result))
    scene.model.on_results = say("Long.")
    await scene.bot.start()
    key = (await use(scene, spawn("Write")))["childSessionKey"]
    completion = await scene.model.wait_for_input("sessions_history, skipChars")
    await scene.bot.settle()

    read, more = completion.results[0], re.search(r"skipChars (\d+)", completion.latest)
    while more:
        page = await use(scene, call("sessions_history", {"sessionKey": key, "skipChars": int(more[1])}))
        block, _, note = texts(page)[-1].partition("\n[…")
        assert len(block) <= 4000
        read, more = read + block, re.search(r"cut at (\d+)", note)
    assert read == result

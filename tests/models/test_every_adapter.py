import asyncio
import json
from unittest.mock import patch

import pytest

from bot.core.entries import Input, Reply, ToolCall, ToolResult, Usage, decode, encode
from bot.models import connection
from bot.models.interface import Declined, ToolSpec, Unavailable
from bot.models.silence import SilenceLimit
from tests.models.formats import Say
from tests.models.server import Broken

pytestmark = pytest.mark.usefixtures("api")

TOOLS = [ToolSpec("read", "Reads a file.", {"type": "object", "properties": {"path": {"type": "string"}}})]


def results(reply):
    return [ToolResult(call.id, call.name, "done") for call in reply.calls]


async def test_text_streams_and_usage_is_counted(bench, server):
    server.script = [Say("Grüße 🙂")]
    answer = await bench.ask()
    assert answer.reply == Reply("Grüße 🙂", model="acme/small", usage=Usage(100, 10, 30, 20))
    assert ("".join(bench.shown), answer.usd, answer.switched) == ("Grüße 🙂", None, "")


async def test_a_tool_loop_sends_stored_reasoning_back(bench, server):
    calls = (("a", "read", '{"path": "x"}'), ("b", "read", ""))
    server.script = [Say("Looking.", calls, thought="pondering"), Say("Found.")]
    reply = decode(encode((await bench.ask(tools=TOOLS)).reply))
    assert reply.calls == (ToolCall("a", "read", '{"path": "x"}'), ToolCall("b", "read", "{}"))

    answer = await bench.ask(Input("Hello"), reply, *results(reply), Input("Hurry"), Input("!"), tools=TOOLS)
    assert (answer.reply.text, server.rejected) == ("Found.", [])
    assert "pondering" in json.dumps(server.bodies[1])


async def test_only_anthropic_binds_reasoning_to_the_prompt(bench, server, api):
    server.script = [Say("Hi", thought="hm")]
    reply = (await bench.ask(fingerprint="f1")).reply
    binds = api == "anthropic-messages"
    assert (bench.models.model(bench.ref).binds_reasoning, reply.reasoning.prefix) == (binds, "f1" * binds)


@pytest.mark.parametrize("other", ["openai-completions", "openai-responses", "anthropic-messages"])
async def test_reasoning_survives_a_change_of_api(bench, server, other):
    server.script = [Say("Hi", thought="hm")]
    reply = (await bench.ask()).reply
    bench.configure(other)
    await bench.ask(Input("Hello"), reply, Input("More"))
    assert server.rejected == []


async def test_another_providers_broken_calls_are_accepted_even_without_tools(bench, server):
    calls = (
        ToolCall("functions.read:0", "functions.read", '{"path": '),
        ToolCall("x" * 400, "", "[1]"),
        ToolCall("ok", "read", ""),
    )
    answers = [ToolResult(call.id, call.name, "Unknown", is_error=True) for call in calls]
    answer = await bench.ask(Input("Hello"), Reply("\n", calls), *answers, Input("Summarise."))
    assert (answer.reply.text, server.rejected) == ("ok", [])


async def test_call_ids_are_unique_in_the_whole_history(bench, server):
    earlier = Reply("", (ToolCall("call_0", "read", "{}"),))
    server.script = [Say(calls=[(each, "read", "{}") for each in ("call_0", "", "same", "same")])]
    reply = (await bench.ask(Input("Hello"), earlier, *results(earlier), tools=TOOLS)).reply
    assert len({call.id for call in reply.calls} - {"", "call_0"}) == 4


async def test_malformed_arguments_reach_the_caller_as_written(bench, server):
    server.script = [Say(calls=[("a", "read", "{path: x}")])]
    assert (await bench.ask(tools=TOOLS)).reply.calls[0].arguments == "{path: x}"


@pytest.mark.parametrize("unfinished", ['{"path": "/ho', ""])
async def test_a_call_cut_by_the_output_limit_is_left_out(bench, server, unfinished):
    calls = (("a", "read", '{"path": "x"}'), ("b", "read", unfinished))
    server.script = [Say("Two files.", calls, thought="hm", ending="cut_short"), Say("ok")]
    reply = (await bench.ask(tools=TOOLS)).reply
    assert (reply.cut_short, [call.id for call in reply.calls]) == (True, ["a"])
    await bench.ask(Input("Hello"), reply, *results(reply), tools=TOOLS)
    assert server.rejected == []


async def test_a_refusal_is_a_sentence_and_is_billed(bench, server):
    server.script = [Say("Well", ending="refused")]
    with pytest.raises(Declined, match="acme/small declined to answer") as raised:
        await bench.ask()
    assert raised.value.billed.reply.usage.prompt


async def test_surrogates_are_joined_or_replaced(bench, server):
    server.script = [Say("a\ud83d\ude42\udc00", [("\ud800", "read", '{"path": "\ud800"}')], thought="\ud800")]
    reply = (await bench.ask(Input("lone \ud800"))).reply
    assert reply.text == "a🙂\ufffd"
    assert decode(encode(reply)) == reply
    assert "".join(bench.shown).encode().startswith(b"a")


async def ask_through_silence(bench, server):
    """The limit runs out while the server hangs, and only then."""
    limits = {}

    def noted(seconds, timeout):
        limits[seconds] = SilenceLimit(seconds, timeout)
        return limits[seconds]

    with patch.object(connection, "SilenceLimit", noted):
        asking = asyncio.create_task(bench.ask(silence_seconds=77))
        await server.hanging.wait()
    for _ in range(100):  # for the client to read what came before the silence
        await asyncio.sleep(0)
    limits[77].shorten(0)
    return await asking


@pytest.mark.parametrize(
    "then",
    [
        "end",
        "reset",
        "hang",
        {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}},
        {"type": "content_block_delta", "choices": 7},
    ],
)
async def test_a_stream_without_its_final_event_is_a_transient_fault_that_is_billed(bench, server, then):
    server.script = [Broken(Say("Half", [("a", "read", '{"path": "x"}')]), then, events=4)]
    with pytest.raises(Unavailable) as raised:
        await (ask_through_silence(bench, server) if then == "hang" else bench.ask())
    assert raised.value.billed.estimated_usd > 0


async def test_a_finished_reply_counts_even_if_the_connection_then_fails(bench, server):
    server.script = [Broken(Say("Whole"), "hang", events=99)]
    assert (await ask_through_silence(bench, server)).reply.text == "Whole"


async def test_cancelling_closes_the_connection(bench, server):
    server.script = [Broken(Say("Half"), "hang")]
    task = asyncio.create_task(bench.ask())
    await server.hanging.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await asyncio.wait_for(server.abandoned.wait(), 10)


async def test_the_connection_is_kept_alive(bench, server):
    await bench.ask()
    await bench.ask()
    assert len(set(server.ports)) == 1


async def test_more_than_a_hundred_streams_run_at_once(bench, server):
    server.barrier = asyncio.Barrier(110)
    answers = await asyncio.wait_for(asyncio.gather(*(bench.ask() for _ in range(110))), 30)
    assert {answer.reply.text for answer in answers} == {"ok"}


@pytest.mark.parametrize("key", [None, "sk-own-0123456789"])
async def test_nothing_of_the_environment_is_sent(bench, server, api, monkeypatch, key):
    for sdk in ("OPENAI", "ANTHROPIC"):
        for name in ("API_KEY", "ADMIN_KEY", "AUTH_TOKEN", "ORG_ID", "PROJECT_ID"):
            monkeypatch.setenv(f"{sdk}_{name}", "ambient")
        monkeypatch.setenv(f"{sdk}_BASE_URL", f"{bench.url}/ambient")
        monkeypatch.setenv(
            f"{sdk}_CUSTOM_HEADERS", "X-Team: ambient\nauthorization: ambient\nX-Api-Key: ambient"
        )
    bench.configure(api, apiKey=key, headers={"X-Title": "mine"})
    await bench.ask()
    headers = server.headers[0]
    assert not any("ambient" in value or "unused" in value for value in headers.values())
    sent = [headers[name] for name in ("Authorization", "X-Api-Key") if name in headers]
    assert sent == ([] if key is None else [key if api == "anthropic-messages" else f"Bearer {key}"])
    assert headers["X-Title"] == "mine"
    assert ("anthropic-version" in headers) == (api == "anthropic-messages")

import pytest
from loguru import logger

from bot.core.entries import Input, Reply, ToolCall, ToolResult
from bot.models.interface import Request
from tests.models.formats import Say, chunk


def fragment(name=None, arguments=None, **fields):
    return chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


A, B = '{"n":1}', '{"n":2}'
DIALECTS = {
    "interleaved": [
        fragment("f", index=0, id="a"),
        fragment("f", index=1, id="b"),
        fragment(None, B, index=1),
        fragment(None, A, index=0),
    ],
    "no indexes": [fragment("f", A[:3], id="a"), fragment(None, A[3:]), fragment("f", B, id="b")],
    "one index": [fragment("f", A, index=0, id="a"), fragment("f", B, index=0, id="b")],
    "neither ids nor indexes": [fragment("f", A), fragment("f", B)],
    "all repeated": [
        fragment("f", A[:5], index=0, id="a"),
        fragment("f", A[5:], index=0, id="a"),
        fragment("f", "", index=0, id="a"),
        fragment("f", B, index=1, id="b"),
    ],
    "id after the name": [
        fragment("f", index=0),
        fragment(None, A, index=0, id="a"),
        fragment("f", B, index=1),
    ],
    "arguments as objects": [fragment("f", {"n": 1}, index=0), fragment("f", {"n": 2}, index=1)],
}


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_call_fragments_are_put_together(bench, server, dialect):
    server.script = [[*DIALECTS[dialect], chunk("stop")]]
    calls = (await bench.ask()).reply.calls
    assert [(call.name, call.arguments) for call in calls] == [("f", A), ("f", B)]


async def test_done_is_final_without_a_finish_reason(bench, server):
    server.script = [[chunk(content="Hi"), "[DONE]"]]
    assert (await bench.ask()).reply.text == "Hi"


async def test_gemini_gets_its_signatures_and_a_placeholder_for_foreign_calls(bench, server):
    bench.configure("google-generative-ai", "google/gemini-3.5-flash")
    signed = {"google": {"thought_signature": "abc"}}
    usage = {"usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 115}}
    server.script = [[fragment("f", A, id="a", extra_content=signed), chunk("stop") | usage]]
    own = (await bench.ask()).reply
    foreign = Reply("", (ToolCall("b", "f", B),))
    await bench.ask(Input("Hi"), foreign, ToolResult("b", "f", "2"), own, ToolResult("a", "f", "1"))
    sent = [
        call["extra_content"] for each in server.bodies[1]["messages"] for call in each.get("tool_calls", ())
    ]
    assert sent == [{"google": {"thought_signature": "skip_thought_signature_validator"}}, signed]
    assert own.usage.output == 105


async def test_deepseek_gets_reasoning_content_on_every_reply(bench, server):
    bench.configure(ref="acme/deepseek-v4")
    await bench.ask(Input("Hi"), Reply("From another model"), Input("More"))
    assert server.bodies[0]["messages"][2]["reasoning_content"] == ""


async def test_openrouter_gets_whole_reasoning_blocks_and_is_asked_to_cache(bench, server):
    bench.configure(ref="openrouter/anthropic/claude-sonnet-5.5")
    block = {"type": "reasoning.text", "index": 0}
    parts = [{"text": "Let me "}, {"text": "see", "signature": None}, {"signature": "abc"}]
    server.script = [
        [*(chunk(reasoning_details=[block | part]) for part in parts), chunk("stop", content="Hi")]
    ]
    reply = (await bench.ask()).reply
    await bench.ask(Input("Hi"), reply, Input("More"))
    body = server.bodies[1]
    assert body["messages"][2]["reasoning_details"] == [block | {"text": "Let me see", "signature": "abc"}]
    assert body["cache_control"] == {"type": "ephemeral"}


async def test_an_unknown_server_gets_only_common_fields(bench, server):
    await bench.ask(thinking="high", cache_key="session")
    assert server.bodies[0].keys() == {"model", "messages", "stream", "stream_options"}


async def test_compat_settings_apply(bench, server):
    compat = {"maxTokensField": "max_completion_tokens", "supportsUsageInStreaming": False}
    bench.configure(models=[{"id": "small", "reasoning": True, "maxTokens": 99, "compat": compat}])
    await bench.ask(thinking="max")
    body = server.bodies[0]
    assert (body["max_completion_tokens"], body["reasoning_effort"]) == (99, "high")
    assert not {"max_tokens", "stream_options"} & body.keys()


async def test_ollama_is_asked_for_its_real_window(bench, server):
    bench.configure("ollama", "ollama/qwen3", models=[{"id": "qwen3", "contextWindow": 128_000}])
    server.ollama_window = 4096
    windows, warnings = [], []

    def build(model):
        windows.append(model.context_window)
        return Request("", [Input("Hi")])

    sink = logger.add(warnings.append, level="WARNING")
    for _ in range(2):
        await bench.models.ask(bench.ref, build, agent_id="main")
    logger.remove(sink)
    assert (windows, server.ollama_loaded, server.bodies[0]["max_tokens"]) == ([4096, 4096], ["qwen3"], 1024)
    assert bench.models.model(bench.ref).context_window == 4096
    assert ["OLLAMA_CONTEXT_LENGTH" in warning for warning in warnings] == [True]


async def test_ollama_behind_a_proxy_with_only_the_chat_path_works(bench, server):
    bench.configure("ollama", "ollama/qwen3")
    server.script = [Say("Hi")]
    assert (await bench.ask()).reply.text == "Hi"

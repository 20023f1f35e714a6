import pytest

from bot.core.entries import Input, Reply, ToolCall, ToolResult
from tests.models.formats import Say

ADAPTIVE = {"type": "adaptive"}


@pytest.mark.parametrize(
    ("model", "level", "thinking", "effort"),
    [
        ("claude-haiku-4-5", "low", {"type": "enabled", "budget_tokens": 2048}, None),
        ("claude-opus-4-20250514", "max", {"type": "enabled", "budget_tokens": 24000}, None),
        ("claude-opus-4-5", "adaptive", {"type": "enabled", "budget_tokens": 8192}, None),
        ("claude-opus-4-6", "xhigh", ADAPTIVE, "high"),
        ("claude-opus-4-8", "xhigh", ADAPTIVE, "xhigh"),
        ("claude-sonnet-5", "off", {"type": "disabled"}, None),
        ("claude-opus-5-5", "off", ADAPTIVE, "low"),
        ("claude-sonnet-5-6", "minimal", ADAPTIVE, "low"),
        ("claude-fable-5", "adaptive", ADAPTIVE, None),
        ("claude-opus-5-6", None, None, None),
        ("unheard-of", "high", None, None),
    ],
)
async def test_claude_is_asked_to_think_as_its_generation_allows(
    bench, server, model, level, thinking, effort
):
    bench.configure("anthropic-messages", f"acme/{model}")
    await bench.ask(thinking=level)
    body = server.bodies[0]
    assert (body.get("thinking"), body.get("output_config", {}).get("effort")) == (thinking, effort)


@pytest.mark.parametrize(
    ("model", "level", "effort"),
    [
        ("gpt-4o", "high", None),
        ("o3", "off", "low"),
        ("gpt-5-mini", "off", "minimal"),
        ("gpt-5.1", "max", "high"),
        ("gpt-5.5", "off", "none"),
        ("gpt-5.5", "minimal", "low"),
        ("gpt-5.6-sol", "max", "max"),
        ("gpt-6-astra", "off", "low"),
        ("gpt-6.2-sol", "adaptive", None),
    ],
)
async def test_openai_gets_an_effort_that_the_model_accepts(bench, server, model, level, effort):
    bench.configure("openai-responses", f"openai/{model}")
    await bench.ask(thinking=level, cache_key="agent:main:" + "x" * 100)
    assert server.bodies[0].get("reasoning", {}).get("effort") == effort
    assert len(server.bodies[0]["prompt_cache_key"]) <= 64


async def test_a_budget_is_not_switched_on_in_the_middle_of_a_turn(bench, server):
    bench.configure("anthropic-messages", "acme/claude-haiku-4-5")
    foreign = Reply("", (ToolCall("a", "read", "{}"),))
    await bench.ask(Input("Hi"), foreign, ToolResult("a", "read", "x"), thinking="high")
    assert "thinking" not in server.bodies[0]


async def test_reasoning_that_the_provider_refuses_does_not_wedge_the_session(bench, server):
    bench.configure("anthropic-messages")
    server.script = [Say("Hi", thought="hm")]
    reply = (await bench.ask()).reply
    answer = await bench.ask(Input("Hello"), reply, Input("More"), system="Another prompt.")
    assert (answer.reply.text, len(server.rejected)) == ("Hi", 1)


async def test_interleaved_blocks_go_back_in_their_order(bench, server):
    bench.configure("anthropic-messages")
    blocks = [
        {"type": "redacted_thinking", "data": "one"},
        {"type": "text", "text": "First."},
        {"type": "tool_use", "id": "a", "name": "read", "input": {"path": "x"}},
        {"type": "redacted_thinking", "data": "two"},
        {"type": "text", "text": "Second."},
    ]
    events = [
        event
        for block in blocks
        for event in ({"type": "content_block_start", "content_block": block}, {"type": "content_block_stop"})
    ]
    server.script = [
        [*events, {"type": "message_delta", "delta": {"stop_reason": "tool_use"}}, {"type": "message_stop"}]
    ]
    reply = (await bench.ask()).reply
    await bench.ask(Input("Hello"), reply, ToolResult("a", "read", "x"))
    assert server.bodies[1]["messages"][1]["content"] == blocks


async def test_breakpoints_mark_this_request_and_the_one_before(bench, server):
    bench.configure("anthropic-messages")
    await bench.ask(Input("1"), Reply("2"), Input("3"), Reply("4"), Input("5"))
    body = server.bodies[0]
    marked = [
        block["text"] for each in body["messages"] for block in each["content"] if "cache_control" in block
    ]
    assert marked == ["3", "5"]
    assert "cache_control" in body["system"][0]


async def test_responses_items_keep_their_ids_and_phase(bench, server):
    bench.configure("openai-responses", "acme/gpt-5.5")
    server.script = [Say("Looking.", [("a", "read", "{}")], thought="hm")]
    reply = (await bench.ask()).reply
    await bench.ask(Input("Hello"), reply, ToolResult("a", "read", "x"))
    body = server.bodies[1]
    assert [item["id"] for item in body["input"][1:4]] == ["rs_1", "msg_1", "fc_1"]
    assert (body["input"][2]["phase"], body["include"]) == ("commentary", ["reasoning.encrypted_content"])

"""What particular models and servers need beyond their format."""

import json

import pytest
from aiohttp import web

from bot.core.entries import Input, Reply, ToolCall, ToolResult, decode, encode
from bot.models.adapters import ADAPTERS
from bot.models.catalogue import PROGRESS_NOTES_BETA, describe
from bot.models.interface import Request
from bot.models.messages import with_betas
from tests.models.formats import Say, chunk
from tests.models.sending import configured, send
from tests.models.server import Server

KIMI = "acme/moonshotai/Kimi-K2-Instruct"


def step(*ids, name="read"):
    calls = tuple(ToolCall(each, name, "{}") for each in ids)
    return [Reply("", calls), *(ToolResult(each, name, "done") for each in ids)]


async def sent(*entries, api="openai-completions", ref="acme/small", thinking=None, **provider):
    """The body that carries these entries to a server which enforces its format's rules."""
    request, server = Request("Be brief.", [Input("Hello"), *entries], thinking=thinking), Server()
    await send(Say("ok"), api, ref, request=request, server=server, **provider)
    return server.bodies[0]


def answered_ids(body):
    return [message["tool_call_id"] for message in body["messages"] if message["role"] == "tool"]


@pytest.mark.parametrize("ref", ["acme/small", "acme/devstral-small", KIMI])
@pytest.mark.parametrize("api", ADAPTERS)
async def test_cut_replies_and_runs_of_one_role_are_accepted(api, ref):
    cut = Reply("The start ", cut_short=True)
    entries = [
        cut,
        Input("Go on.", "runtime"),
        Input("Hurry."),
        cut,
        *step("a"),
        Input("Stop."),
        Input("Now."),
    ]
    body = str(await sent(*entries, api=api, ref=ref))
    assert [body.count(text) for text in ("The start", "Go on.", "Hurry.", "Stop.", "Now.")] == [
        2,
        1,
        1,
        1,
        1,
    ]


@pytest.mark.parametrize("api", ADAPTERS)
async def test_arguments_that_were_encoded_twice_go_back_as_they_were_run(api):
    call = ToolCall("a", "read", json.dumps('{"path": "notes.md"}'))
    assert "notes.md" in str(await sent(Reply("", (call,)), ToolResult("a", "read", "done"), api=api))


async def test_mistrals_thinking_parts_are_not_shown():
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Easy."}]}
    events = [chunk(content=[thinking]), chunk(content=[thinking, {"type": "text", "text": "Four"}])]
    shown = []
    response = await send([*events, chunk("stop", content=".")], shown=shown)
    assert response.reply.text == "".join(shown) == "Four."


@pytest.mark.parametrize(
    "ref", ["acme/mistralai/Mistral-Small-3.2", "acme/magistral-medium", "acme/pixtral-12b"]
)
async def test_mistral_gets_ids_of_nine_characters_on_any_host(ref):
    ids = answered_ids(await sent(*step("aB3dE6gH9", "toolu_01", "functions.read:0"), ref=ref))
    assert (ids[0], [len(each) for each in set(ids)]) == ("aB3dE6gH9", [9, 9, 9])


@pytest.mark.parametrize(
    ("ref", "roles"),
    [("acme/codestral", ["tool", "assistant", "user"]), ("acme/small", ["assistant", "tool", "user"])],
)
async def test_only_mistral_gets_a_reply_between_a_result_and_a_user(ref, roles):
    body = await sent(*step("a"), Input("Wait."), ref=ref)
    assert [message["role"] for message in body["messages"][-3:]] == roles


async def test_kimi_gets_its_own_ids_back_and_that_form_for_the_rest():
    history = [*step("functions.read:1", "toolu_01"), *step("read:7", "call_0", "functions.read:2")]
    assert answered_ids(await sent(*history, ref=KIMI)) == [
        "functions.read:1",
        "functions.read:2",
        "read:7",
        "functions.read:3",
        "functions.read:4",
    ]


async def test_an_id_that_kimi_repeats_goes_back_in_its_form():
    history = step("functions.read:0")
    request = Request("", [Input("Hello"), *history])
    reply = (await send(Say(calls=[("functions.read:0", "read", "{}")]), ref=KIMI, request=request)).reply
    body = await sent(*history, reply, ToolResult(reply.calls[0].id, "read", "done"), ref=KIMI)
    assert answered_ids(body) == ["functions.read:0", "functions.read:1"]


@pytest.mark.parametrize("api", ADAPTERS)
async def test_kimis_ids_reach_only_kimi_in_every_format(api):
    bodies = [str(await sent(*step("functions.read:0"), api=api, ref=ref)) for ref in (KIMI, "acme/small")]
    assert [body.count("functions.read:0") for body in bodies] == [2, 0]


@pytest.mark.parametrize(("level", "effort"), [(None, None), ("off", "none"), ("high", None)])
async def test_ollama_gets_its_own_sampling_and_can_be_told_not_to_think(level, effort):
    body = await sent(api="ollama", ref="ollama/qwen3", thinking=level)
    assert (body["temperature"], body["top_p"], body.get("reasoning_effort")) == (0.8, 0.9, effort)


async def test_ollama_gets_the_modelfiles_temperature_and_a_level_if_the_model_thinks():
    server, request = Server(), Request("", [Input("Hello")], thinking="low")
    server.ollama_window = 64_000
    shown = {"parameters": 'stop   "top_p 3"\ntemperature    0.6', "capabilities": ["thinking"]}

    async def show(_):
        return web.json_response(shown)

    server.app.router.add_post("/api/show", show)
    await send(Say("ok"), "ollama", "ollama/qwen3", request=request, server=server)
    body = server.bodies[0]
    assert (body["temperature"], body["top_p"], body["reasoning_effort"]) == (0.6, 0.9, "low")


CLAUDE = {"api": "anthropic-messages", "ref": "acme/claude-opus-5-5"}
WITH_BETA = {"headers": {"anthropic-beta": PROGRESS_NOTES_BETA}}
CALL = {"type": "tool_use", "id": "a", "name": "read", "input": {"path": "x"}}


def thought(text):
    return {"type": "thinking", "thinking": text, "signature": "signed"}


def stream_of(*blocks, stop_reason="tool_use"):
    events = []
    for block in blocks:
        events += [{"type": "content_block_start", "content_block": block}, {"type": "content_block_stop"}]
    return [
        *events,
        {"type": "message_delta", "delta": {"stop_reason": stop_reason}},
        {"type": "message_stop"},
    ]


@pytest.mark.parametrize(
    ("model", "provider", "asks"),
    [
        ("claude-opus-5-5", WITH_BETA, True),
        ("us.anthropic.claude-fable-5-v1:0", WITH_BETA, True),
        ("claude-opus-5-5", {}, False),
        ("claude-sonnet-5", WITH_BETA, False),
        ("claude-opus-4-8", WITH_BETA, False),
    ],
)
async def test_thinking_is_shown_only_where_it_can_hold_nothing_but_notes(model, provider, asks):
    server, stream = Server(), stream_of(thought("Reading it."), CALL)
    reply = (await send(stream, "anthropic-messages", f"acme/{model}", server=server, **provider)).reply
    thinking = {"type": "adaptive", "display": "updates"} if asks else None
    assert (server.bodies[0].get("thinking"), reply.text) == (thinking, "Reading it." * asks)


def test_anthropic_itself_is_sent_the_beta_beside_the_configs_own(tmp_path):
    provider = configured(tmp_path, "anthropic/claude-opus-5-5").providers["anthropic"]
    current, older = (describe(provider, name) for name in ("claude-opus-5-5", "claude-opus-4-8"))
    assert with_betas(current, {}) == {"anthropic-beta": PROGRESS_NOTES_BETA}
    assert with_betas(current, {"Anthropic-Beta": "mine"}) == {
        "Anthropic-Beta": f"mine,{PROGRESS_NOTES_BETA}"
    }
    assert with_betas(older, {}) == {}


async def test_notes_become_remarks_and_go_back_as_they_came(monkeypatch):
    monkeypatch.setattr("tests.models.formats.signature", lambda *_: "signed")
    text = {"type": "text", "text": "Sure."}
    blocks = [
        thought("Hidden."),
        text,
        thought(""),
        thought("One."),
        CALL,
        thought("Two."),
        CALL | {"id": "b"},
    ]
    reply = decode(encode((await send(stream_of(*blocks), **CLAUDE, **WITH_BETA)).reply))
    assert reply.text == "Sure.\n\nOne.\n\nTwo."
    body = await sent(reply, *step("a", "b")[1:], **CLAUDE, **WITH_BETA)
    assert body["messages"][1]["content"] == blocks


@pytest.mark.parametrize("stop_reason", ["end_turn", "max_tokens", "tool_use"])
async def test_a_note_without_a_call_is_no_answer(stop_reason):
    stream = stream_of(thought("Next I will read it."), stop_reason=stop_reason)
    assert (await send(stream, **CLAUDE, **WITH_BETA)).reply.text == ""

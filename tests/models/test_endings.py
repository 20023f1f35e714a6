"""How a reply ended, which of its calls may run, and what it cost, for each way that servers say so."""

import pytest

from bot.core.entries import Usage
from bot.models.adapters import ADAPTERS
from bot.models.failures import Failure
from tests.models.formats import Say, chunk
from tests.models.sending import send
from tests.models.server import Broken

WHOLE, CUT = '{"path": "x"}', '{"path": "/ho'


def call(name, arguments, index=0):
    return chunk(tool_calls=[{"index": index, "function": {"name": name, "arguments": arguments}}])


def routed(reason, native):
    return {"choices": [{"delta": {}, "finish_reason": reason, "native_finish_reason": native}]}


def outcome(response):
    return response.ending, [each.name for each in response.reply.calls], list(response.dropped_calls)


def tool_use(name, arguments, *, closed=True):
    return [
        {"type": "content_block_start", "content_block": {"type": "tool_use", "id": name, "name": name}},
        {"type": "content_block_delta", "delta": {"type": "input_json_delta", "partial_json": arguments}},
        *[{"type": "content_block_stop"}] * closed,
    ]


def stop(reason, **delta):
    return [{"type": "message_delta", "delta": {"stop_reason": reason, **delta}}, {"type": "message_stop"}]


def item(stage, name, **fields):
    fields |= {"type": "function_call", "call_id": name, "name": name}
    return {"type": f"response.output_item.{stage}", "item": fields}


def ended(kind, reason=None, **fields):
    details = reason and {"reason": reason}
    return {"type": f"response.{kind}", "response": {"incomplete_details": details, **fields}}


@pytest.mark.parametrize(
    ("ending", "reasons"),
    [
        ("complete", ["stop", "STOP", "eos", "eos_token", "end_turn", "tool_calls", "function_call"]),
        ("cut_short", ["length", "MAX_TOKENS", "model_length"]),
        ("refused", ["content_filter", "content_filter: OTHER", "SAFETY", "RECITATION", "sensitive"]),
        ("call_rejected", ["MALFORMED_FUNCTION_CALL", "function_call_filter: UNEXPECTED_TOOL_CALL"]),
        ("unknown", ["abort", "OTHER", "paused: stop"]),
    ],
)
async def test_a_finish_reason_decides_whether_a_call_may_run(ending, reasons):
    runs = ending in ("complete", "cut_short")
    for reason in reasons:
        response = await send([call("read", WHOLE), chunk(reason)])
        assert outcome(response) == (ending, ["read"] * runs, ["read"] * (not runs))
        assert response.reason == ("" if ending == "complete" else reason)


@pytest.mark.parametrize(
    ("ending", "kept", "dropped"), [("cut_short", ["read"], ["write"]), ("refused", [], ["read", "write"])]
)
@pytest.mark.parametrize("api", ADAPTERS)
async def test_every_format_names_the_calls_that_it_drops(api, ending, kept, dropped):
    response = await send(Say("So", [("a", "read", WHOLE), ("b", "write", CUT)], "hm", ending), api)
    assert (outcome(response), response.reply.reasoning) == ((ending, kept, dropped), None)


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([chunk("tool_calls", content="Let me look.")], ("call_rejected", [], [])),
        ([call("write", CUT), routed("tool_calls", "max_output_tokens")], ("cut_short", [], ["write"])),
        ([routed("error", "MALFORMED_FUNCTION_CALL")], ("call_rejected", [], [])),
        ([chunk(content="Hi"), routed("stop", "something_new")], ("complete", [], [])),
        ([chunk("length", content="Hi"), chunk("stop")], ("cut_short", [], [])),
        ([chunk(reasoning_content="hm"), "[DONE]"], ("complete", [], [])),
        (
            [chunk("function_call", function_call={"name": "read", "arguments": WHOLE})],
            ("complete", ["read"], []),
        ),
    ],
)
async def test_a_misleading_finish_reason_is_corrected(events, expected):
    assert outcome(await send(events)) == expected


@pytest.mark.parametrize(("written", "ending"), [(499, "complete"), (500, "cut_short")])
async def test_a_broken_call_at_the_output_limit_was_cut_whatever_the_server_says(written, ending):
    events = [call("write", CUT), chunk("tool_calls") | {"usage": {"completion_tokens": written}}]
    assert (await send(events, models=[{"id": "small", "maxTokens": 500}])).ending == ending


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([*tool_use("write", WHOLE, closed=False), *stop("max_tokens")], ("cut_short", [], ["write"])),
        ([*tool_use("write", WHOLE, closed=False), *stop("tool_use")], ("call_rejected", [], ["write"])),
        ([*tool_use("write", WHOLE), *stop("schema_enforcement_failed")], ("call_rejected", [], ["write"])),
        ([*tool_use("write", WHOLE), *stop("pause_turn")], ("unknown", [], ["write"])),
        (stop("tool_use"), ("call_rejected", [], [])),
        (
            [
                *tool_use("write", CUT, closed=False),
                {"type": "message_start", "message": {}},
                *tool_use("read", WHOLE),
                *stop("tool_use"),
            ],
            ("complete", ["read"], []),
        ),
    ],
)
async def test_anthropics_endings(events, expected):
    assert outcome(await send(events, "anthropic-messages")) == expected


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([item("added", "write"), ended("incomplete", "max_output_tokens")], ("cut_short", [], ["write"])),
        ([item("added", "write"), ended("completed")], ("call_rejected", [], ["write"])),
        ([item("done", "write", arguments=WHOLE), ended("incomplete", "new")], ("unknown", [], ["write"])),
        ([ended("completed", status="cancelled")], ("unknown", [], [])),
        (
            [
                item("added", "read"),
                item("added", "write"),
                item("done", "write", arguments=WHOLE, status="incomplete"),
                item("done", "read", arguments=WHOLE),
                ended("incomplete", "max_output_tokens"),
            ],
            ("cut_short", ["read"], ["write"]),
        ),
    ],
)
async def test_the_responses_formats_endings(events, expected):
    assert outcome(await send(events, "openai-responses")) == expected


@pytest.mark.parametrize(
    ("api", "events"),
    [
        ("openai-completions", [chunk(refusal="Not "), chunk("stop", refusal="that.")]),
        ("openai-responses", [{"type": "response.refusal.delta", "delta": "Not that."}, ended("completed")]),
        ("anthropic-messages", stop("refusal", stop_details={"category": "bio", "explanation": "Not that."})),
    ],
)
async def test_a_refusal_has_the_providers_words(api, events):
    response = await send(events, api)
    assert (response.ending, response.reason) == ("refused", "Not that.")


COUNTS = {"prompt_tokens": 100, "completion_tokens": 10}


@pytest.mark.parametrize(
    "event",
    [
        {"usage": COUNTS | {"prompt_cache_hit_tokens": 60, "prompt_cache_miss_tokens": 40}},
        {"x_groq": {"usage": COUNTS | {"prompt_tokens_details": {"cached_tokens": 60}}}},
        {"choices": [{"delta": {}, "usage": COUNTS | {"cached_tokens": 60}}]},
        {"usage": COUNTS | {"completion_tokens": 3, "total_tokens": 110, "cache_read_input_tokens": 60}},
    ],
)
async def test_usage_is_found_where_each_server_puts_it(event):
    assert (await send([chunk("stop", content="Hi"), event])).reply.usage == Usage(
        input=40, output=10, cache_read=60
    )


@pytest.mark.parametrize(
    ("bill", "usd"),
    [
        ({}, None),
        ({"cost": 0}, 0),
        ({"cost": 0.5, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.5}}, 0.5),
        ({"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}, 5.25),
        ({"cost": 0, "is_byok": True, "cost_details": {"upstream_inference_cost": None}}, None),
        ({"cost": {"request_cost": 0.25, "total_cost": 0.75}}, 0.75),
        ({"cost_in_usd_ticks": 5_000_000_000}, 0.5),
        ({"cost": -1}, None),
        ({"cost": float("nan")}, None),
        ({"cost": "free"}, None),
    ],
)
async def test_the_stated_cost_is_read(bill, usd):
    assert (await send([chunk("stop", content="Hi") | {"usage": COUNTS | bill}])).billed_usd == usd


BILLED = {"input_tokens": 100, "output_tokens": 10, "cost": 0.5}


@pytest.mark.parametrize(
    ("api", "events"),
    [
        ("openai-completions", [call("read", WHOLE), {"error": {"code": 502}, "usage": BILLED}]),
        ("openai-responses", [item("done", "read", arguments=WHOLE), ended("failed", usage=BILLED)]),
        (
            "anthropic-messages",
            [
                {"type": "message_start", "message": {"usage": BILLED}},
                *tool_use("read", WHOLE),
                {"type": "error"},
            ],
        ),
    ],
)
async def test_a_stream_that_fails_keeps_its_bill_and_no_calls(api, events):
    with pytest.raises(Failure, match="overloaded") as raised:
        await send(events, api)
    partial = raised.value.partial
    assert (partial.reply.usage, partial.billed_usd, partial.reply.calls) == (Usage(100, 10), 0.5, ())


async def test_a_message_that_starts_again_after_text_is_a_broken_stream():
    with pytest.raises(Failure, match="dropped"):
        await send(
            Broken(Say("Half"), {"type": "message_start", "message": {}}, events=4), "anthropic-messages"
        )

import json
import re
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.core.entries import Input, Reasoning, Reply, ToolCall, decode, encode
from bot.models.adapters import ADAPTERS
from bot.models.catalogue import Compat, Model
from bot.models.failures import Failure, reported
from bot.models.history import call_ids, in_original_order, portable_id
from bot.models.interface import Request
from bot.models.wire import EventSplitter, from_json, to_json, well_formed
from tests.models.formats import BY_PATH, Say

quick = settings(derandomize=True, max_examples=60, deadline=None, database=None)
any_text = st.text(st.sampled_from('a é\n\r"\\\u2028🙂\ud83d\ude42'))
any_json = st.recursive(
    st.none() | st.integers(0, 999) | any_text,
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["error", "message", "code"]), inner),
    max_leaves=5,
)


@quick
@given(st.lists(any_text), st.sampled_from([b"\n", b"\r\n"]), st.integers(1, 40))
def test_events_survive_any_chunking(texts, newline, size):
    lines = [
        line for text in texts for line in (b": keep-alive", b"", b"event: x", b"data: " + to_json(text), b"")
    ]
    stream = b"".join(line + newline for line in lines)
    splitter = EventSplitter()
    events = [event for at in range(0, len(stream), size) for event in splitter.feed(stream[at : at + size])]
    assert [from_json(event) for event in events] == [well_formed(text) for text in texts]


@quick
@given(any_text)
def test_any_escaped_text_can_be_read_and_stored(text):
    assert well_formed(from_json(json.dumps(text).encode())).encode() == well_formed(text).encode()


@quick
@given(st.sets(st.text(st.sampled_from("a_.:é"), max_size=60)))
def test_portable_ids_are_acceptable_and_stay_distinct(ids):
    portable = {portable_id(each) for each in ids}
    assert len(portable) == len(ids)
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,40}", each) for each in portable)


@quick
@given(
    st.lists(st.sampled_from([{"reasoning": {}}, {"text": 0}, {"text": 3}, {"call": True}])),
    any_text,
    st.integers(0, 3),
)
def test_no_layout_loses_text_or_calls(layout, text, count):
    calls = tuple(ToolCall(str(n), "read", "{}") for n in range(count))
    reply = Reply(text, calls, Reasoning({"anthropic-messages": layout}))
    parts = [content for _, content in in_original_order("anthropic-messages", reply)]
    assert "".join(part for part in parts if isinstance(part, str)) == text
    assert tuple(part for part in parts if isinstance(part, ToolCall)) == calls


@quick
@given(any_json)
def test_a_rate_limit_is_recognised_whatever_its_body(body):
    assert reported(body, 429).kind == "rate_limited"


def model_with(api="openai-completions", **compat):
    return Model("acme/small", "acme", "small", 8000, 1000, api=api, compat=Compat(**compat))


@quick
@given(
    st.lists(
        st.sampled_from(["a", "é", "read:1", "abcdefghi", *(f"functions.read:{n}" for n in range(4))]),
        unique=True,
    ),
    st.sampled_from([{}, {"kimi_ids": True}, {"mistral_rules": True}]),
)
def test_sent_ids_are_distinct_and_do_not_change_as_history_grows(stored, compat):
    replies = [Reply("", (ToolCall(each, "read", "{}"),)) for each in stored]
    ids = call_ids(model_with(**compat), replies)
    assert len(set(ids.values())) == len(stored)
    assert call_ids(model_with(**compat), replies[:-1]).items() <= ids.items()


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


@pytest.mark.parametrize("api", ADAPTERS)
@pytest.mark.parametrize("junk", [None, 7, -1e999, "x", ["x"], {"x": 1}])
def test_a_stream_with_any_one_wrong_value_gives_a_reply_that_can_be_stored(api, junk):
    adapter, request = ADAPTERS[api], Request("", [Input("Hello")])
    body = adapter.encode(model_with(api), request)
    stream = BY_PATH[api.rpartition("-")[2]](body, Say("Hi", [("a", "read", "{}")], "hm"))
    events = [event for event in stream if event != "[DONE]"]
    for position in range(len(list(places(events)))):
        damaged, reader = json.loads(json.dumps(events)), adapter.reader()
        holder, key = list(places(damaged))[position]
        holder[key] = junk
        with suppress(Failure, AttributeError, LookupError, TypeError, ValueError):  # as the connection does
            for event in damaged:
                reader.read(event)
        reply = reader.response(model_with(api, progress_notes=True), request).reply
        assert decode(encode(reply)) == reply

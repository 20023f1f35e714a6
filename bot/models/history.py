"""Earlier replies, perhaps another provider's, in a form that every provider accepts."""

import re
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from typing import Any

import orjson

from bot.config.schema.models import Api
from bot.core.entries import Entry, Input, Reply, ToolCall
from bot.core.sizes import nests_too_deeply
from bot.models.wire import Json

_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")  # Anthropic's alphabet, OpenAI's length
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")


def portable_id(call_id: str) -> str:
    if _PORTABLE_ID.fullmatch(call_id):
        return call_id
    return f"call_{blake2b(call_id.encode(), digest_size=12).hexdigest()}"


def portable_name(call: ToolCall) -> str:
    """Models invent names that providers then refuse to read back."""
    return _NOT_IN_A_NAME.sub("_", call.name)[:64] or "unnamed"


def parsed_arguments(arguments: str) -> Json | None:
    try:
        parsed = orjson.loads(arguments)
    except orjson.JSONDecodeError:
        return None
    return parsed if isinstance(parsed, dict) and not nests_too_deeply(arguments) else None


def portable_arguments(call: ToolCall) -> str:
    """The call's result has already told the model what was wrong with malformed ones."""
    return call.arguments if parsed_arguments(call.arguments) else "{}"


def ends_with_task(entries: Sequence[Entry]) -> bool:
    """All before a sub-agent's task is what its siblings may have too."""
    return any(isinstance(last, Input) and last.source == "task" for last in entries[-1:])


def reasoning_for(api: Api, reply: Reply) -> Any:
    """Reasoning is filed under its format, because the config can give the same model another `api`."""
    return reply.reasoning.data.get(api) if reply.reasoning else None


def in_original_order(api: Api, reply: Reply) -> Iterator[tuple[Json, str | ToolCall | None]]:
    """Each part of a reply: what the provider noted on it, and its text or call (None for reasoning).

    Reasoning is only valid in its place among the other parts. So it is kept as a list of them all:
    `{"reasoning": ...}` holds its own content, `{"text": <length>}` and `{"call": True}` point into the
    reply. The last text part takes all that is left, in case the text was edited since.
    """
    layout: list[Json] = reasoning_for(api, reply) or []
    text, calls = reply.text, iter(reply.calls)
    texts_left = sum("text" in part for part in layout) if layout else 0
    for part in layout:
        if "reasoning" in part:
            yield part, None
        elif "text" in part:
            texts_left -= 1
            length = part["text"] if texts_left else len(text)
            yield part, text[:length]
            text = text[length:]
        elif call := next(calls, None):
            yield part, call
    if text:
        yield {}, text
    for call in calls:
        yield {}, call

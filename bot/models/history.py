"""Earlier replies, perhaps another provider's, in a form that every provider accepts."""

import re
import string
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from itertools import count
from typing import Any

import orjson

from bot.config.schema.models import Api
from bot.core.argument_repair import decode_arguments
from bot.core.entries import Entry, Input, Reply, ToolCall
from bot.core.sizes import nests_too_deeply
from bot.models.catalogue import Model
from bot.models.wire import Json, to_json

_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")  # Anthropic's alphabet, OpenAI's length
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")
_MISTRAL_ID = re.compile(r"[A-Za-z0-9]{9}")
_ALPHANUMERIC = string.ascii_letters + string.digits


def portable_id(call_id: str) -> str:
    if _PORTABLE_ID.fullmatch(call_id):
        return call_id
    return f"call_{blake2b(call_id.encode(), digest_size=12).hexdigest()}"


def call_ids(model: Model, entries: Sequence[Entry]) -> dict[str, str]:
    """The id to send for each stored one. It depends only on what came before, so caches stay valid."""
    ids: dict[str, str] = {}
    taken: set[str] = set()
    for call in (call for entry in entries if isinstance(entry, Reply) for call in entry.calls):
        if call.id in ids:
            continue
        if model.compat.kimi_ids:
            ids[call.id] = _kimi_id(model, call, taken)
        else:
            ids[call.id] = _mistral_id(call.id) if model.compat.mistral_rules else portable_id(call.id)
        taken.add(ids[call.id])
    return ids


def _mistral_id(call_id: str) -> str:
    if _MISTRAL_ID.fullmatch(call_id):
        return call_id
    digest = blake2b(call_id.encode(), digest_size=9).digest()
    return "".join(_ALPHANUMERIC[byte % len(_ALPHANUMERIC)] for byte in digest)


def _kimi_id(model: Model, call: ToolCall, taken: set[str]) -> str:
    """Kimi imitates the ids in its history, and its calls are parsed only as `functions.<name>:<number>`."""
    # Some hosts shorten it or replace the colon.
    prefix, _, number = call.id.replace(":", "_").rpartition("_")
    is_own = number.isdecimal() and prefix in (call.name, f"functions.{call.name}", f"functions_{call.name}")
    if is_own and call.id not in taken:
        return call.id
    if model.api == "anthropic-messages":  # a host may hold to Anthropic's alphabet, and make the ids itself
        return portable_id(call.id)
    candidates = (f"functions.{portable_name(call)}:{number}" for number in count(len(taken)))
    return next(candidate for candidate in candidates if candidate not in taken)


def portable_name(call: ToolCall) -> str:
    """Models invent names that providers then refuse to read back."""
    return _NOT_IN_A_NAME.sub("_", call.name)[:64] or "unnamed"


def parsed_arguments(arguments: str) -> Json | None:
    try:
        parsed = orjson.loads(arguments)
    except orjson.JSONDecodeError:
        return None
    return parsed if isinstance(parsed, dict) and not nests_too_deeply(arguments) else None


def portable_input(call: ToolCall) -> Json:
    """The arguments as the tool read them. The call's result says what was wrong with malformed ones."""
    return decode_arguments(call.arguments) or {}


def portable_arguments(call: ToolCall) -> str:
    """`portable_input` as JSON text, in the model's own spelling if that is valid."""
    return call.arguments if parsed_arguments(call.arguments) else to_json(portable_input(call)).decode()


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

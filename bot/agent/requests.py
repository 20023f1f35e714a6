"""The one function that turns a history, however it was left, into a request that a model accepts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import blake2b

import orjson

from bot.core.entries import Entry, Input, Reply, ToolResult
from bot.core.quoting import FENCE, RUNTIME, fence_for, fenced
from bot.core.thinking import Thinking
from bot.models import images
from bot.models.catalogue import Model
from bot.models.interface import Request, ToolSpec
from bot.models.showing import image_names, showing_only

BYTES_PER_TOKEN = 3  # a little under the truth for English, and about right for code and CJK
LARGEST_TOOL_RESULT = 28_000  # tokens: a full page of sessions_history fits
NO_RESULT = "The run was stopped before this call gave a result. It may or may not have taken effect."
NO_OUTPUT = "(no output)"

_TOKENS_OF_A_CUT = 20
_MIN_SHARE = 100  # tokens; less would not even say what was cut


@dataclass(frozen=True)
class Prompt:
    """The part of a request that stays the same from step to step, so that providers can cache it."""

    system: str
    tools: Sequence[ToolSpec] = ()
    thinking: Thinking | None = None
    cache_key: str = ""
    local_system: str = ""  # see `Request`

    def room(self, model: Model) -> int:
        """The tokens that are left for history."""
        return max(input_limit(model) - self.tokens, model.context_window // 8)

    @cached_property
    def tokens(self) -> int:
        return tokens_in(self.system + self.local_system) + len(orjson.dumps(self.tools)) // BYTES_PER_TOKEN


def input_limit(model: Model) -> int:
    """Returns the tokens of the window that the reply does not need."""
    return model.context_window - min(model.max_tokens, model.context_window // 2)


def build_request(
    prompt: Prompt, entries: Sequence[Entry], model: Model, room: int, capacity: int | None = None
) -> Request:
    """`room` sets the size of each entry, and `capacity`, which may differ from step to step, that of all."""
    prefix = blake2b(digest_size=12)
    if model.binds_reasoning:
        prefix.update(orjson.dumps([prompt.system, prompt.local_system, prompt.tools]))
    paired = _paired(_with_recent_images(list(_images_as_inputs(entries)), model))
    entries, size = _squeezed([fitted(entry, room) for entry in paired], capacity or room)
    sendable = []
    for entry in entries:
        if isinstance(entry, Reply) and (reasoning := entry.reasoning):
            still_valid = entry.model == model.ref and reasoning.prefix in ("", prefix.hexdigest())
            entry = entry if still_valid else replace(entry, reasoning=None)
        elif isinstance(entry, ToolResult):
            entry = _in_fence(entry)
        sendable.append(entry)
        if model.binds_reasoning:
            prefix.update(orjson.dumps(entry))
    return Request(
        prompt.system,
        sendable,
        prompt.tools,
        prompt.thinking,
        prompt.cache_key,
        prefix.hexdigest(),
        local_system=prompt.local_system,
        estimated_tokens=prompt.tokens + size,
    )


def fitted(entry: Entry, room: int) -> Entry:
    """Cuts an entry that would crowd out the rest. It is cut alike each time, which keeps caches valid."""
    if isinstance(entry, Reply):
        return entry
    if isinstance(entry, Input):
        # What stands in for old history is never given up, so it must leave room to work in.
        most = room // 4 if entry.source == "summary" else room * 2 // 3
        if entry.images:
            entry = showing_only(entry, entry.images[: room // 2 // images.TOKENS_EACH], "there is no room")
            most -= len(entry.images) * images.TOKENS_EACH
    else:
        most = min(room // 2, LARGEST_TOOL_RESULT)
    return entry if tokens_in(entry.text) <= most else replace(entry, text=cut_middle(entry.text, most))


def _in_fence(result: ToolResult) -> ToolResult:
    """Comes after every cut. Most results have had their fence chosen once, as they were stored."""
    fence = fence_for(result.text) if result.fence is None else result.fence
    return replace(result, text=fenced(result.text, fence)) if fence else result


def cut_middle(text: str, most_tokens: int) -> str:
    if tokens_in(text) <= most_tokens:
        return text
    # Counted in bytes, since the ends may be in a denser script than the middle.
    encoded, half = text.encode(), most_tokens * BYTES_PER_TOKEN // 2
    start, end = (part.decode(errors="ignore") for part in (encoded[:half], encoded[len(encoded) - half :]))
    return f"{start}\n[… {len(text) - len(start) - len(end)} characters cut to fit …]\n{end}"


def _squeezed(entries: list[Entry], capacity: int) -> tuple[list[Entry], int]:
    """Cuts the longest texts alike until all fit, and returns their size too. Requests go last.

    Only what no summary may replace is ever too much, such as the results of many calls at once, or a
    cut reply that is being continued.
    """
    size = sum(map(_size, entries))
    for kind in (ToolResult, Reply, Input):
        if size <= capacity:
            break
        lengths = sorted(tokens_in(entry.text) for entry in entries if isinstance(entry, kind))
        left = capacity - size + sum(lengths) - _TOKENS_OF_A_CUT * len(lengths)
        for index, length in enumerate(lengths):
            if length > (share := max(left // (len(lengths) - index), _MIN_SHARE)):
                entries = [
                    replace(it, text=cut_middle(it.text, share)) if isinstance(it, kind) else it
                    for it in entries
                ]
                size = sum(map(_size, entries))
                break
            left -= length
    return entries, size


def size_of(entry: Entry, room: int) -> int:
    """Returns the estimated tokens of an entry as it is sent."""
    return _size(fitted(entry, room))


def _size(entry: Entry) -> int:
    size = 4 + tokens_in(entry.text)
    if isinstance(entry, Reply):
        return size + sum(8 + tokens_in(call.arguments) for call in entry.calls)
    if isinstance(entry, ToolResult) and entry.fence != "":
        size += tokens_in(fenced("", entry.fence or FENCE))
    return size + len(entry.images) * images.TOKENS_EACH


def tokens_in(text: str) -> int:
    return (len(text) if text.isascii() else len(text.encode())) // BYTES_PER_TOKEN


def _images_as_inputs(entries: Sequence[Entry]) -> Iterator[Entry]:
    """Not every provider takes an image in a tool's result, but all take one in a message after it."""
    for entry in entries:
        yield entry
        if isinstance(entry, ToolResult) and entry.images:
            yield Input(f"{RUNTIME} From the {entry.name} call {entry.call_id}.", "runtime", entry.images)


def _with_recent_images(entries: Sequence[Entry], model: Model) -> Sequence[Entry]:
    """Old images go many at a time, because each change to old history costs the provider's cache."""
    if not (count := len(image_names(entries))):
        return entries
    batch = images.MOST_IN_A_REQUEST // 2
    too_old = max(0, count - batch - 1) // batch * batch
    hidden, why = (too_old, "too old") if model.takes_images else (count, "this model takes no images")
    recent = []
    for entry in entries:
        if hidden > 0 and isinstance(entry, Input):
            entry, hidden = showing_only(entry, entry.images[hidden:], why), hidden - len(entry.images)
        recent.append(entry)
    return recent


def _paired(entries: Sequence[Entry]) -> Iterator[Entry]:
    """Each call gets exactly one result, right after it. Stray results and empty messages go."""
    for index, entry in enumerate(entries):
        if isinstance(entry, Reply) and entry.calls:
            results = _results_after(entries, index)
            yield entry
            for call in entry.calls:
                yield results.get(call.id) or ToolResult(call.id, call.name, NO_RESULT, is_error=True)
        elif not isinstance(entry, ToolResult) and not _is_blank(entry):
            yield entry


def _is_blank(entry: Entry) -> bool:
    """Some providers refuse a history that holds such a message."""
    return not entry.text or entry.text.isspace()


def _results_after(entries: Sequence[Entry], index: int) -> dict[str, ToolResult]:
    results = {}
    while (index := index + 1) < len(entries) and not isinstance(entry := entries[index], Reply):
        if isinstance(entry, ToolResult):
            results[entry.call_id] = replace(entry, text=NO_OUTPUT) if _is_blank(entry) else entry
    return results

"""The `anthropic-messages` adapter."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, cast

from bot.core.entries import Entry, Input, Reply, ToolCall, Usage
from bot.models.catalogue import PROGRESS_NOTES_BETA, Model
from bot.models.failures import Failure, reported
from bot.models.families import nearest_effort
from bot.models.history import call_ids, ends_with_task, in_original_order, portable_input, portable_name
from bot.models.interface import Request, Response
from bot.models.reader import PartialCall, Reader, as_text, token_count
from bot.models.wire import Json, to_json

if TYPE_CHECKING:
    from anthropic.types import (
        CacheControlEphemeralParam,
        ContentBlockParam,
        MessageParam,
        TextBlockParam,
        ToolParam,
    )
    from anthropic.types.message_create_params import MessageCreateParamsStreaming

_BREAKPOINT: CacheControlEphemeralParam = {"type": "ephemeral"}
_BUDGETS = {"minimal": 1_024, "low": 2_048, "medium": 8_192, "high": 16_384, "xhigh": 24_000, "max": 48_000}


def encode(model: Model, request: Request) -> MessageCreateParamsStreaming:
    body: MessageCreateParamsStreaming = {
        "model": model.id,
        "messages": _messages(model, request),
        "max_tokens": model.max_tokens,
        "stream": True,
    }
    system: list[TextBlockParam] = [
        {"type": "text", "text": text} for text in (request.system, request.local_system) if text.strip()
    ]
    if system:
        system[0]["cache_control"] = _BREAKPOINT
        body["system"] = system
    if tools := _tools(request):
        tools[-1]["cache_control"] = _BREAKPOINT
        body["tools"] = tools
        if not request.tools:
            body["tool_choice"] = {"type": "none"}
    if request.thinking and model.efforts:
        _set_thinking(body, model, request)
    if model.compat.progress_notes:
        # These models always think adaptively. The SDK has the value only as a beta.
        cast(Json, body)["thinking"] = {"type": "adaptive", "display": "updates"}
    return body


def with_betas(model: Model, headers: Mapping[str, str]) -> Mapping[str, str]:
    """The headers with the beta that the model's requests need, beside any that the config names."""
    name = next((name for name in headers if name.lower() == "anthropic-beta"), "anthropic-beta")
    named = headers.get(name, "")
    if not model.compat.progress_notes or PROGRESS_NOTES_BETA in named:
        return headers
    return {**headers, name: f"{named},{PROGRESS_NOTES_BETA}".lstrip(",")}


def _tools(request: Request) -> list[ToolParam]:
    if request.tools:
        return [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in request.tools
        ]
    # Some hosts refuse a history with calls unless tools are declared.
    called = (call for entry in request.entries if entry.role == "assistant" for call in entry.calls)
    return [
        {"name": name, "input_schema": {"type": "object"}} for name in sorted(set(map(portable_name, called)))
    ]


def _set_thinking(body: MessageCreateParamsStreaming, model: Model, request: Request) -> None:
    effort = nearest_effort(request.thinking, model.efforts)
    if effort == "none":
        body["thinking"] = {"type": "disabled"}
    elif model.adaptive:
        body["thinking"] = {"type": "adaptive"}
        if effort:
            body["output_config"] = {"effort": "low" if effort == "minimal" else effort}
    elif request.thinking != "off" and not _turn_began_without_thinking(request.entries):
        budget = min(_BUDGETS[effort or "medium"], model.max_tokens * 3 // 4)  # the answer needs room too
        if budget >= _BUDGETS["minimal"]:
            body["thinking"] = {"type": "enabled", "budget_tokens": budget}


def _turn_began_without_thinking(entries: Sequence[Entry]) -> bool:
    """Thinking with a budget cannot be switched on between a call and the answer that follows it."""
    first = None
    for entry in reversed(entries):
        if isinstance(entry, Reply):
            if not entry.calls:
                break
            first = entry
    return first is not None and first.reasoning is None


def _messages(model: Model, request: Request) -> list[MessageParam]:
    messages: list[MessageParam] = []
    user_contents = []
    content: list[ContentBlockParam] = []
    was_reply, ids = None, call_ids(model, request.entries)
    for entry in request.entries:
        is_reply = entry.role == "assistant"
        for block in _blocks(entry, request, ids):
            if is_reply != was_reply:
                was_reply, content = is_reply, []
                if is_reply:
                    messages.append({"role": "assistant", "content": content})
                else:
                    messages.append({"role": "user", "content": content})
                    user_contents.append(content)
            content.append(block)
    # The last breakpoint writes the cache. The one before it is where the previous request wrote,
    # which the provider would not find by itself from more than 20 blocks away.
    marked = [content[-1] for content in user_contents[-2:]]
    if ends_with_task(request.entries) and len(content) > 1:
        marked = content[-2:]  # where the history that forks share ends
    for block in marked:
        cast(Json, block)["cache_control"] = _BREAKPOINT
    return messages


def _blocks(entry: Entry, request: Request, ids: dict[str, str]) -> Iterator[ContentBlockParam]:
    if isinstance(entry, Input):
        for name in entry.images:
            image = request.images[name]
            yield {
                "type": "image",
                "source": {"type": "base64", "media_type": image.media_type, "data": image.base64},
            }
        if entry.text.strip():
            yield {"type": "text", "text": entry.text}
    elif isinstance(entry, Reply):
        for notes, content in in_original_order("anthropic-messages", entry):
            if content is None:
                yield notes["reasoning"]
            elif isinstance(content, ToolCall):
                yield {
                    "type": "tool_use",
                    "id": ids[content.id],
                    "name": portable_name(content),
                    "input": portable_input(content),
                }
            elif content.strip() and "note" not in notes:  # a note goes back as its thinking block
                yield {"type": "text", "text": content}
    else:
        yield {
            "type": "tool_result",
            "tool_use_id": ids[entry.call_id],
            "content": entry.text,
            "is_error": entry.is_error,
        }


class MessagesReader(Reader):
    """Reads a stream of content blocks, which come one after another."""

    def __init__(self) -> None:
        super().__init__()
        self._layout: list[Json] = []
        self._block: Json = {}
        self._pieces: list[str] = []  # of the block's thinking, or of its call's input
        self._block_start = 0  # in `text`
        self._stop_reason = self._explanation = ""

    def read(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_delta":
                self._read_delta(event["delta"])
            case "content_block_start":
                self._start_block(event["content_block"])
            case "content_block_stop":
                self._finish_block(self._block)
            case "message_start":
                self._start_message(event["message"])
            case "message_delta":
                self._count(event.get("usage") or {})
                self._read_stop(event["delta"])
            case "message_stop":
                self.finish(self._stop_reason, self._explanation)
            case "error":
                raise reported(event)
            case None if event.get("error"):  # a gateway's own
                raise reported(event)

    def _start_message(self, message: Json) -> None:
        """A gateway that retries may start again within one stream, which voids what came before."""
        if self.text:
            raise Failure("dropped")  # it has been shown, and only a new attempt takes it back
        self.calls.clear()
        self._layout.clear()
        self._count(message.get("usage") or {})

    def _read_stop(self, delta: Json) -> None:
        if reason := as_text(delta.get("stop_reason")):
            details = delta.get("stop_details") or {}
            self._stop_reason = reason
            self._explanation = as_text(details.get("explanation") or details.get("category"))

    def _start_block(self, block: Json) -> None:
        self._block, self._pieces, self._block_start = block, [], len(self.text)
        if block["type"] == "text" and block.get("text"):
            self.text.append(as_text(block["text"]))
        elif block["type"] == "tool_use":
            arguments = [to_json(block["input"]).decode()] if block.get("input") else self._pieces
            call_id, name = as_text(block.get("id")), as_text(block["name"])
            self.calls.append(PartialCall(call_id, name, arguments, is_open=True))

    def _read_delta(self, delta: Json) -> None:
        match delta["type"]:
            case "text_delta":
                self.text.append(as_text(delta["text"]))
            case "input_json_delta":
                self._pieces.append(as_text(delta["partial_json"]))
            case "thinking_delta":
                self._pieces.append(as_text(delta["thinking"]))
            case "signature_delta":
                self._block["signature"] = delta["signature"]

    def _finish_block(self, block: Json) -> None:
        match block["type"]:
            case "text":
                self._layout.append({"text": sum(map(len, self.text[self._block_start :]))})
            case "tool_use":
                self.calls[-1].is_open = False
                self._layout.append({"call": True})
            case "thinking":
                block["thinking"] = block.get("thinking", "") + "".join(self._pieces)
                self._layout.append({"reasoning": block})
            case "redacted_thinking":
                self._layout.append({"reasoning": block})

    def _count(self, usage: Json) -> None:
        """Counts are running totals, and an event may leave out those that have not changed."""
        self.usage = Usage(
            input=token_count(usage.get("input_tokens"), self.usage.input),
            output=token_count(usage.get("output_tokens"), self.usage.output),
            cache_read=token_count(usage.get("cache_read_input_tokens"), self.usage.cache_read),
            cache_write=token_count(usage.get("cache_creation_input_tokens"), self.usage.cache_write),
        )
        self.read_bill(usage)

    def response(self, model: Model, request: Request) -> Response:
        if model.compat.progress_notes and self._checked_ending(model)[0] == "complete":
            self._add_notes_to_text()
        return super().response(model, request)

    def _add_notes_to_text(self) -> None:
        """Makes a remark of each progress note that introduces a call. Any other is no answer."""
        rest, pieces, layout = "".join(self.text), [], []
        for part, following in pairwise([*self._layout, {}]):
            layout.append(part)
            if "text" in part:
                pieces.append(rest[: part["text"]])
                rest = rest[part["text"] :]
            elif "call" in following and (note := part.get("reasoning", {}).get("thinking", "").strip()):
                pieces.append(f"\n\n{note}" if any(pieces) else note)
                layout.append({"text": len(pieces[-1]), "note": True})
        self.text, self._layout = [*pieces, rest], layout

    def reasoning(self) -> list[Json] | None:
        return self._layout if any("reasoning" in part for part in self._layout) else None

"""The `openai-completions` adapter: OpenAI's older format, and every server that imitates it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import TYPE_CHECKING, cast

from bot.core.entries import Entry, Input, Reply, ToolResult
from bot.models.catalogue import Model
from bot.models.failures import reported
from bot.models.families import nearest_effort
from bot.models.history import (
    call_ids,
    parsed_arguments,
    portable_arguments,
    portable_id,
    portable_name,
    reasoning_for,
)
from bot.models.interface import Request
from bot.models.reader import PartialCall, Reader, as_text, ending_of, openai_usage
from bot.models.showing import image_names
from bot.models.wire import Json, to_json

if TYPE_CHECKING:
    from openai.types.chat import (
        ChatCompletionAssistantMessageParam,
        ChatCompletionContentPartParam,
        ChatCompletionMessageFunctionToolCallParam,
        ChatCompletionMessageParam,
    )
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

_SERVER_FAULTS = ("error", "insufficient_system_resource", "network_error")  # as finish reasons
_AFTER_RESULTS = "(Results received.)"  # Mistral refuses an empty message in this place too
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


def encode(model: Model, request: Request) -> CompletionCreateParamsStreaming:
    body: CompletionCreateParamsStreaming = {
        "model": model.id,
        "messages": list(_messages(model, request)),
        "stream": True,
    }
    if model.compat.usage_in_stream:
        body["stream_options"] = {"include_usage": True}
    if model.sends_max_tokens and model.compat.max_completion_tokens:
        body["max_completion_tokens"] = model.max_tokens
    elif model.sends_max_tokens:
        body["max_tokens"] = model.max_tokens
    if request.tools:
        body["tools"] = [
            {
                "type": "function",
                "function": {
                    "name": tool.name,
                    "description": tool.description,
                    "parameters": tool.parameters,
                },
            }
            for tool in request.tools
        ]
    if effort := nearest_effort(request.thinking, model.efforts):
        body["reasoning_effort"] = effort
    elif request.thinking == "off" and model.compat.effort_none:
        body["reasoning_effort"] = "none"
    _extend(body, dict(model.compat.sampling))
    if request.cache_key and model.compat.cache_key:
        body["prompt_cache_key"] = portable_id(request.cache_key)
    if model.compat.cache_control:
        _extend(body, {"cache_control": {"type": "ephemeral"}})
    if model.compat.thinking_switch:  # on a CPU, thinking takes minutes, so it has to be asked for
        _extend(body, {"chat_template_kwargs": {"enable_thinking": request.thinking not in (None, "off")}})
    return body


def _extend(params: object, fields: Json) -> None:
    """Adds another vendor's fields, which OpenAI's types do not know."""
    cast(Json, params).update(fields)


def _messages(model: Model, request: Request) -> Iterator[ChatCompletionMessageParam]:
    if system := request.whole_system:
        yield {"role": "system", "content": system}
    # A server that writes `reasoning_content` may insist on it in every reply, other models' too.
    needs_reasoning = model.compat.reasoning_content or any(
        "reasoning_content" in _kept(entry)["message"]
        for entry in request.entries
        if entry.role == "assistant" and entry.reasoning
    )
    ids, previous = call_ids(model, request.entries), None
    for kind, group in groupby(request.entries, type):
        entries = list(group)
        # Many chat templates refuse two messages of one role in a row, so they are joined.
        if kind is Input:
            if previous is ToolResult and model.compat.mistral_rules:
                yield {"role": "assistant", "content": _AFTER_RESULTS}
            yield {"role": "user", "content": _user_content(entries, request)}
        elif isinstance(last := entries[-1], Reply):  # only the last can have calls, as results follow those
            text = "\n\n".join(entry.text for entry in entries if entry.text)
            yield _assistant_message(model, replace(last, text=text), ids, needs_reasoning)
        else:
            for result in cast(list[ToolResult], entries):
                yield {"role": "tool", "tool_call_id": ids[result.call_id], "content": result.text}
        previous = kind


def _user_content(entries: Sequence[Entry], request: Request) -> str | list[ChatCompletionContentPartParam]:
    if not (request.images and image_names(entries)):
        return "\n\n".join([entry.text for entry in entries])
    parts: list[ChatCompletionContentPartParam] = []
    for entry in entries:
        for name in image_names([entry]):
            parts.append({"type": "image_url", "image_url": {"url": request.images[name].url}})
        parts.append({"type": "text", "text": entry.text})
    return parts


def _kept(reply: Reply) -> Json:
    return reasoning_for("openai-completions", reply) or {"message": {}, "signatures": []}


def _assistant_message(
    model: Model, reply: Reply, ids: dict[str, str], needs_reasoning: bool
) -> ChatCompletionAssistantMessageParam:
    message: ChatCompletionAssistantMessageParam = {"role": "assistant", "content": reply.text or None}
    if reply.calls:
        message["tool_calls"] = _tool_calls(model, reply, ids)
    if needs_reasoning:
        _extend(message, {"reasoning_content": ""})
    if reply.reasoning:
        _extend(message, _kept(reply)["message"])
    return message


def _tool_calls(
    model: Model, reply: Reply, ids: dict[str, str]
) -> list[ChatCompletionMessageFunctionToolCallParam]:
    calls: list[ChatCompletionMessageFunctionToolCallParam] = [
        {
            "id": ids[call.id],
            "type": "function",
            "function": {"name": portable_name(call), "arguments": portable_arguments(call)},
        }
        for call in reply.calls
    ]
    if model.compat.thought_signatures:  # Gemini signs, and checks, only the first of parallel calls
        _extend(calls[0], {"extra_content": _UNSIGNED})
    if reply.reasoning:
        for call, signature in zip(calls, _kept(reply)["signatures"], strict=False):
            if signature:
                _extend(call, {"extra_content": signature})
    return calls


class CompletionsReader(Reader):
    """Reads a stream of `chat.completion.chunk` events."""

    def __init__(self) -> None:
        super().__init__()
        self._position_by_index: dict[int | None, int] = {}
        self._signatures: dict[int, Json] = {}
        self._thoughts: dict[str, list[str]] = {}
        self._details: list[Json] = []
        self._has_choices = False

    def read(self, event: Json) -> None:
        groq = event.get("x_groq") or {}
        choices = event.get("choices") or ()
        for holder in (*choices, groq, event):  # Moonshot puts the usage in the choice
            if usage := holder.get("usage"):
                self.usage = openai_usage(usage)
                self.read_bill(usage)
        if error := event.get("error") or groq.get("error"):
            raise reported(error)
        if event.get("object") == "error":  # vLLM's and Mistral's errors have no wrapper
            raise reported(event)
        for choice in choices:
            self._has_choices = True
            if delta := choice.get("delta"):
                self._read_delta(delta)
            if choice.get("error"):
                raise reported(choice["error"])
            if reason := as_text(choice.get("finish_reason")):
                self._read_finish(reason, as_text(choice.get("native_finish_reason")))

    def done(self) -> None:
        if self.ending is None and self._has_choices:  # some servers give no reason for finishing
            self.finish("stop")

    def _read_finish(self, reason: str, native_reason: str) -> None:
        # OpenRouter's own reason is `tool_calls` for a call that was cut, and `error` for a malformed one.
        if ending_of(native_reason) not in ("complete", "unknown"):
            reason = native_reason
        if reason.lower() in _SERVER_FAULTS:
            raise reported(native_reason or reason)
        self.finish(reason)

    def _read_delta(self, delta: Json) -> None:
        content = delta.get("content")
        if isinstance(content, list):  # Mistral's parts, of which only `text` is for people
            content = "".join(as_text(part["text"]) for part in content if part.get("type") == "text")
        if content:
            self.text.append(as_text(content))
        if refusal := delta.get("refusal"):
            self.add_refusal(as_text(refusal))
        for field in ("reasoning_content", "reasoning"):
            if thought := delta.get(field):
                self._thoughts.setdefault(field, []).append(as_text(thought))
        self._details += map(dict, delta.get("reasoning_details") or ())
        for fragment in delta.get("tool_calls") or ():
            self._read_call(fragment)
        # The form before `tool_calls`. Some servers send both, or this one with nothing in it.
        function = delta.get("function_call")
        if function and any(function.values()) and not delta.get("tool_calls"):
            self._read_call({"function": function})

    def _read_call(self, fragment: Json) -> None:
        function = fragment.get("function") or {}
        index, call_id, name = (
            fragment.get("index"),
            str(fragment.get("id") or ""),
            as_text(function.get("name")),
        )
        arguments = function.get("arguments") or ""
        if not isinstance(arguments, str):
            arguments = to_json(arguments).decode()
        position = self._continued_call(index, call_id, name, arguments)
        if position is None:
            position = len(self.calls)
            self.calls.append(PartialCall())
        self._position_by_index[index] = self._position_by_index[None] = position
        call = self.calls[position]
        call.id, call.name = call.id or call_id, call.name or name
        call.arguments.append(arguments)
        if signature := fragment.get("extra_content"):
            self._signatures[position] = signature

    def _continued_call(self, index: int | None, call_id: str, name: str, arguments: str) -> int | None:
        """Servers leave out indexes and ids, repeat them on every fragment, or use one for all calls."""
        position = self._position_by_index.get(index)
        if index is None and call_id:
            position = next((at for at, call in enumerate(self.calls) if call.id == call_id), position)
        if position is None:
            return None
        call = self.calls[position]
        if not (name and call.name):
            return position
        if name != call.name or (call_id and call.id and call_id != call.id):
            return None
        begins_anew = arguments[:1] in ("", "{") and _is_whole(call.arguments)
        return None if begins_anew and (arguments or index is None) else position

    def reasoning(self) -> Json | None:
        message: Json = {field: "".join(pieces) for field, pieces in self._thoughts.items()}
        if self._details:
            message = {"reasoning_details": _joined(self._details)}
        if not message and not self._signatures:
            return None
        return {"message": message, "signatures": [self._signatures.get(at) for at in range(len(self.calls))]}


def _is_whole(arguments: list[str]) -> bool:
    """Their end is looked at first, which spares parsing all of them again for each fragment."""
    last = next(filter(None, map(str.rstrip, reversed(arguments))), "")
    return last.endswith("}") and parsed_arguments("".join(arguments)) is not None


def _joined(fragments: list[Json]) -> list[Json]:
    """OpenRouter streams each block of reasoning in fragments, and wants it back whole."""
    blocks = []
    for (kind, _), group in groupby(fragments, lambda part: (part.get("type"), part.get("index"))):
        parts = list(group)
        if kind in ("reasoning.text", "reasoning.summary"):
            field = kind.removeprefix("reasoning.")
            block = {key: value for part in parts for key, value in part.items() if value not in (None, "")}
            parts = [block | {field: "".join(str(part.get(field) or "") for part in parts)}]
        blocks += parts
    return blocks

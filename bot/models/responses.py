"""The `openai-responses` adapter. Nothing is stored at OpenAI, so reasoning travels with the history."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from bot.core.entries import Input, Reply, ToolCall
from bot.models.catalogue import Model
from bot.models.failures import reported
from bot.models.families import nearest_effort
from bot.models.history import call_ids, in_original_order, portable_arguments, portable_id, portable_name
from bot.models.interface import Request
from bot.models.reader import PartialCall, Reader, as_text, openai_usage
from bot.models.wire import Json

if TYPE_CHECKING:
    from openai.types.responses import (
        ResponseFunctionToolCallParam,
        ResponseInputContentParam,
        ResponseInputItemParam,
        ResponseOutputMessageParam,
    )
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming


def encode(model: Model, request: Request) -> ResponseCreateParamsStreaming:
    body: ResponseCreateParamsStreaming = {
        "model": model.id,
        "input": list(_items(model, request)),
        "store": False,
        "stream": True,
    }
    if model.sends_max_tokens:
        body["max_output_tokens"] = model.max_tokens
    if system := request.whole_system:
        body["instructions"] = system
    if request.tools:
        body["tools"] = [
            {
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.parameters,
                "strict": False,  # strict mode would make every optional parameter required
            }
            for tool in request.tools
        ]
    if model.efforts:
        body["include"] = ["reasoning.encrypted_content"]
    if effort := nearest_effort(request.thinking, model.efforts):
        body["reasoning"] = {"effort": effort}
    if request.cache_key and model.compat.cache_key:
        body["prompt_cache_key"] = portable_id(request.cache_key)
    return body


def _items(model: Model, request: Request) -> Iterator[ResponseInputItemParam]:
    ids = call_ids(model, request.entries)
    for entry in request.entries:
        if isinstance(entry, Input):
            yield {"role": "user", "content": _user_content(model, entry, request)}
        elif isinstance(entry, Reply):
            for notes, content in in_original_order("openai-responses", entry):
                if content is None:
                    yield notes["reasoning"]
                elif isinstance(content, ToolCall):
                    yield _function_call(notes, content, ids[content.id])
                else:
                    yield _message(notes, content)
        else:
            yield {
                "type": "function_call_output",
                "call_id": ids[entry.call_id],
                "output": entry.text,
            }


def _user_content(model: Model, entry: Input, request: Request) -> str | list[ResponseInputContentParam]:
    if entry.images:
        return _with_images(entry, request)
    heading, newline, task = entry.text.partition("\n")
    if not (model.compat.cache_breakpoints and entry.source == "task" and task):
        return entry.text
    # Siblings are alike up to here. OpenAI sets only one breakpoint by itself.
    return [
        {"type": "input_text", "text": heading + newline, "prompt_cache_breakpoint": {"mode": "explicit"}},
        {"type": "input_text", "text": task},
    ]


def _with_images(entry: Input, request: Request) -> list[ResponseInputContentParam]:
    images: list[ResponseInputContentParam] = [
        {"type": "input_image", "image_url": request.images[name].url, "detail": "auto"}
        for name in entry.images
    ]
    return [*images, {"type": "input_text", "text": entry.text}]


def _function_call(notes: Json, call: ToolCall, call_id: str) -> ResponseFunctionToolCallParam:
    item: ResponseFunctionToolCallParam = {
        "type": "function_call",
        "call_id": call_id,
        "name": portable_name(call),
        "arguments": portable_arguments(call),
    }
    if notes.get("id"):  # ties the call to the reasoning before it
        item["id"] = notes["id"]
    return item


def _message(notes: Json, text: str) -> ResponseInputItemParam:
    if not notes.get("id"):
        return {"role": "assistant", "content": text}
    message: ResponseOutputMessageParam = {
        "type": "message",
        "id": notes["id"],
        "role": "assistant",
        "status": "completed",
        "content": [{"type": "output_text", "text": text, "annotations": []}],
    }
    if notes["phase"]:
        message["phase"] = notes["phase"]
    return message


class ResponsesReader(Reader):
    """Reads a stream of output items."""

    def __init__(self) -> None:
        super().__init__()
        self._layout: list[Json] = []
        self._message_start = 0  # in `text`
        self._open_calls: list[PartialCall] = []

    def read(self, event: Json) -> None:
        match event.get("type"):
            case "response.output_text.delta":
                self.text.append(as_text(event["delta"]))
            case "response.refusal.delta":
                self.add_refusal(as_text(event["delta"]))
            case "response.output_item.added":
                self._start_item(event["item"])
            case "response.output_item.done":
                self._finish_item(event["item"])
            case "response.completed" | "response.incomplete" | "response.failed" as kind:
                self._read_ending(event["response"], kind.removeprefix("response."))
            case "error" | "response.error" | None:
                raise reported(event)

    def _start_item(self, item: Json) -> None:
        if item["type"] == "message" and self.text:
            self.text.append("\n\n")
        elif item["type"] == "function_call":
            self._open_calls.append(self._new_call(item))

    def _new_call(self, item: Json) -> PartialCall:
        self.calls.append(PartialCall(as_text(item.get("call_id")), as_text(item.get("name")), is_open=True))
        return self.calls[-1]

    def _finish_item(self, item: Json) -> None:
        match item["type"]:
            case "reasoning":
                kept = {key: item[key] for key in ("type", "id", "encrypted_content") if item.get(key)}
                self._layout.append({"reasoning": kept | {"summary": item.get("summary") or []}})
            case "message":
                length = sum(map(len, self.text[self._message_start :]))
                self._message_start = len(self.text)
                self._layout.append({"text": length, "id": item.get("id"), "phase": item.get("phase")})
            case "function_call":
                self._finish_call(item)
                self._layout.append({"call": True, "id": item.get("id")})

    def _finish_call(self, item: Json) -> None:
        call_id = as_text(item.get("call_id"))
        position = next((at for at, call in enumerate(self._open_calls) if call.id == call_id), 0)
        call = self._open_calls.pop(position) if self._open_calls else self._new_call(item)
        call.id, call.name, call.arguments = call_id, as_text(item["name"]), [as_text(item["arguments"])]
        call.is_open = item.get("status") == "incomplete"

    def _read_ending(self, response: Json, status: str) -> None:
        if usage := response.get("usage"):
            self.usage = openai_usage(usage)
            self.read_bill(usage)
        status = as_text(response.get("status")) or status
        if status == "failed":
            raise reported(response.get("error") or "the response failed")
        self.finish(as_text((response.get("incomplete_details") or {}).get("reason")) or status)

    def reasoning(self) -> list[Json] | None:
        layout = self._layout
        if any("encrypted_content" not in part["reasoning"] for part in layout if "reasoning" in part):
            return None  # its id alone would name something that was never stored
        while layout and "reasoning" in layout[-1]:  # refused without the item that it led to
            layout.pop()
        return layout if any("reasoning" in part or part.get("phase") for part in layout) else None

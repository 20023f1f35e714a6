"""The `openai-responses` adapter. Nothing is stored at OpenAI, so reasoning travels with the history."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from bot.core.entries import Input, Reply, ToolCall
from bot.models.catalogue import Model
from bot.models.failures import reported
from bot.models.families import nearest_effort
from bot.models.history import in_original_order, portable_arguments, portable_id, portable_name
from bot.models.interface import Request
from bot.models.reader import PartialCall, Reader, split_usage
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
        "max_output_tokens": model.max_tokens,
        "store": False,
        "stream": True,
    }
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
    for entry in request.entries:
        if isinstance(entry, Input):
            yield {"role": "user", "content": _user_content(model, entry, request)}
        elif isinstance(entry, Reply):
            for notes, content in in_original_order("openai-responses", entry):
                if content is None:
                    yield notes["reasoning"]
                elif isinstance(content, ToolCall):
                    yield _function_call(notes, content)
                else:
                    yield _message(notes, content)
        else:
            yield {
                "type": "function_call_output",
                "call_id": portable_id(entry.call_id),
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


def _function_call(notes: Json, call: ToolCall) -> ResponseFunctionToolCallParam:
    item: ResponseFunctionToolCallParam = {
        "type": "function_call",
        "call_id": portable_id(call.id),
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
    def __init__(self) -> None:
        super().__init__()
        self._layout: list[Json] = []
        self._message_start = 0  # in `text`

    def read(self, event: Json) -> None:
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                self.text.append(event["delta"])
            case "response.output_item.added" if self.text and event["item"]["type"] == "message":
                self.text.append("\n\n")
            case "response.output_item.done":
                self._read_item(event["item"])
            case "response.completed" | "response.incomplete":
                self._read_ending(event["response"])
            case "response.failed":
                raise reported(event["response"].get("error") or "the response failed")
            case "error" | None:
                raise reported(event)

    def _read_item(self, item: Json) -> None:
        match item["type"]:
            case "reasoning":
                kept = {key: item[key] for key in ("type", "id", "encrypted_content") if item.get(key)}
                self._layout.append({"reasoning": kept | {"summary": item.get("summary") or []}})
            case "message":
                length = sum(map(len, self.text[self._message_start :]))
                self._message_start = len(self.text)
                self._layout.append({"text": length, "id": item.get("id"), "phase": item.get("phase")})
            case "function_call":
                self.calls.append(PartialCall(item.get("call_id") or "", item["name"], [item["arguments"]]))
                self._layout.append({"call": True, "id": item.get("id")})

    def _read_ending(self, response: Json) -> None:
        if usage := response.get("usage"):
            details = usage.get("input_tokens_details")
            self.usage = split_usage(usage["input_tokens"], usage["output_tokens"], details)
        if response.get("status") != "incomplete":
            self.ending = "complete"
        elif (response.get("incomplete_details") or {}).get("reason") == "content_filter":
            self.ending = "refused"
        else:
            self.ending = "cut_short"

    def reasoning(self) -> list[Json] | None:
        layout = self._layout
        if any("encrypted_content" not in part["reasoning"] for part in layout if "reasoning" in part):
            return None  # its id alone would name something that was never stored
        while layout and "reasoning" in layout[-1]:  # refused without the item that it led to
            layout.pop()
        return layout if any("reasoning" in part or part.get("phase") for part in layout) else None

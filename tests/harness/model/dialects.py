"""Responses and Anthropic Messages, read and written so that one script serves every API."""

import json
import uuid

APIS = ("openai-completions", "openai-responses", "anthropic-messages")


def speaking(api, model):
    """The config override that makes the bot reach the scripted model through `api`."""
    url = model.base_url.removesuffix("/v1") if api == "anthropic-messages" else model.base_url
    return {"models": {"providers": {"scripted": {"api": api, "baseUrl": url}}}}


class Responses:
    @staticmethod
    def as_chat(body):
        messages = _system(body.get("instructions"))
        for item in body["input"]:
            if item.get("type") == "function_call":
                if messages[-1]["role"] != "assistant":
                    messages.append({"role": "assistant"})
                messages[-1].setdefault("tool_calls", []).append({"id": item["call_id"]})
            elif item.get("type") == "function_call_output":
                messages.append({"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]})
            elif "role" in item:
                messages.append(item)
        return _chat(body, messages)

    @staticmethod
    def events(step, pieces, tokens_in, tokens_out):
        def done(kind, **item):
            return {"type": "response.output_item.done", "item": {"type": kind, "id": _id(), **item}}

        if step.reasoning:
            yield done("reasoning", encrypted_content=step.reasoning)
        if step.text:
            yield from ({"type": "response.output_text.delta", "delta": piece} for piece in pieces)
            yield done("message")
        for name, arguments in step.calls:
            yield done("function_call", call_id=_id(), name=name, arguments=arguments)
        usage = {"input_tokens": tokens_in, "output_tokens": tokens_out}
        yield {"type": "response.completed", "response": {"status": "completed", "usage": usage}}


class Messages:
    @staticmethod
    def as_chat(body):
        messages = _system(body.get("system"))
        for message in body["messages"]:
            said = {"role": message["role"], "content": [], "tool_calls": []}
            for block in message["content"]:
                if block["type"] == "tool_result":
                    call_id = block["tool_use_id"]
                    messages.append({"role": "tool", "tool_call_id": call_id, "content": block["content"]})
                else:
                    said["tool_calls" if block["type"] == "tool_use" else "content"].append(block)
            if said["content"] or said["tool_calls"]:
                messages.append(said)
        return _chat(body, messages)

    @staticmethod
    def events(step, pieces, tokens_in, tokens_out):
        def block(start, deltas=()):
            yield {"type": "content_block_start", "content_block": start}
            yield from ({"type": "content_block_delta", "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop"}

        yield {"type": "message_start", "message": {"usage": {"input_tokens": tokens_in}}}
        if step.reasoning:
            yield from block({"type": "thinking", "thinking": step.reasoning, "signature": _id()})
        if step.text:
            yield from block({"type": "text"}, ({"type": "text_delta", "text": piece} for piece in pieces))
        for name, arguments in step.calls:
            delta = {"type": "input_json_delta", "partial_json": arguments}
            yield from block({"type": "tool_use", "id": _id(), "name": name}, [delta])
        ending = {"stop_reason": "tool_use" if step.calls else "end_turn"}
        yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": tokens_out}}
        yield {"type": "message_stop"}


BY_PATH = {"/v1/responses": Responses, "/v1/messages": Messages}


def read(path, raw):
    """A request's body, in the form of chat completions."""
    return BY_PATH[path].as_chat(json.loads(raw)) if path in BY_PATH else json.loads(raw)


def _system(content):
    return [{"role": "system", "content": content}] if content else []


def _chat(body, messages):
    return body | {"messages": messages, "tools": [{"function": tool} for tool in body.get("tools", ())]}


def _id():
    return f"id_{uuid.uuid4().hex[:16]}"

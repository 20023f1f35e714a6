"""The three wire formats as the providers speak them: what they stream, and what they refuse."""

import json
import re
from dataclasses import dataclass
from hashlib import sha256


@dataclass
class Say:
    """One scripted reply. A call is (id, name, arguments)."""

    text: str = ""
    calls: tuple = ()
    thought: str = ""
    ending: str = "complete"  # or cut_short, refused


class Invalid(Exception):
    pass


def require(condition, message):
    if not condition:
        raise Invalid(message)


def halves(text):
    return [half for half in (text[: len(text) // 2], text[len(text) // 2 :]) if half]


def check_call(body, call_id, name, arguments):
    forms = {"stral": r"[A-Za-z0-9]{9}", "kimi": r"[\w.:-]+"}
    form = next((form for word, form in forms.items() if word in body["model"].lower()), r"[\w-]{1,40}")
    require(re.fullmatch(form, call_id, re.ASCII), "invalid call id")
    require(re.fullmatch(r"[\w-]{1,64}", name, re.ASCII), "invalid tool name")
    require(isinstance(arguments, dict), "arguments must be an object")


def chunk(finish_reason=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


def completions(body, say):
    require(body.get("tools") != [], "tools must not be empty")
    require(not ("max_tokens" in body and body["model"].startswith("gpt-5")), "use max_completion_tokens")
    unanswered, previous = set(), None
    for message in body["messages"]:
        role = message["role"]
        require(role != previous or role == "tool", "roles must alternate")
        require(role != "assistant" or message["content"] or message.get("tool_calls"), "an empty message")
        if "stral" in body["model"].lower():
            require((previous, role) != ("tool", "user"), "Unexpected role 'user' after role 'tool'")
        previous = role
        if role == "tool":
            require(message["tool_call_id"] in unanswered, "a result answers no call")
            unanswered.remove(message["tool_call_id"])
            continue
        require(not unanswered, "a call has no result")
        calls = message.get("tool_calls", [])
        for call in calls:
            check_call(body, call["id"], call["function"]["name"], json.loads(call["function"]["arguments"]))
            unanswered.add(call["id"])
        if calls and body["model"].startswith("gemini"):
            require("extra_content" in calls[0], "Function call is missing a thought_signature")
        if role == "assistant" and body["model"].startswith("deepseek"):
            require("reasoning_content" in message, "reasoning_content must be passed back")

    events = [chunk(reasoning_content=half) for half in halves(say.thought)]
    events += [chunk(content=half) for half in halves(say.text)]
    for index, (call_id, name, arguments) in enumerate(say.calls):
        events.append(chunk(tool_calls=[{"index": index, "id": call_id, "function": {"name": name}}]))
        for half in halves(arguments):
            events.append(chunk(tool_calls=[{"index": index, "function": {"arguments": half}}]))
    events.append(chunk({"complete": "stop", "cut_short": "length", "refused": "content_filter"}[say.ending]))
    if body.get("stream_options", {}).get("include_usage"):
        details = {"cached_tokens": 30, "cache_write_tokens": 20}
        usage = {"prompt_tokens": 150, "completion_tokens": 10, "prompt_tokens_details": details}
        events.append({"choices": [], "usage": usage})
    return [*events, "[DONE]"]


def responses(body, say):
    require(body["store"] is False, "this organisation stores nothing")
    require(body["model"] != "gpt-4o" or not {"reasoning", "include"} & body.keys(), "not a reasoning model")
    items = body["input"]
    for item, following in zip(items, [*items[1:], {}], strict=True):
        if item.get("type") == "reasoning":
            require(item.get("encrypted_content", "").startswith("sealed:"), "invalid_encrypted_content")
            require("id" in following, "reasoning was provided without its required following item")
        elif item.get("type") == "function_call":
            check_call(body, item["call_id"], item["name"], json.loads(item["arguments"]))
    asked, answered = (
        [item["call_id"] for item in items if item.get("type") == kind]
        for kind in ("function_call", "function_call_output")
    )
    require(asked == answered, "calls and outputs do not pair")

    events = []

    def output(item, *deltas):
        events.append({"type": "response.output_item.added", "item": {"type": item["type"]}})
        events.extend(deltas)
        events.append({"type": "response.output_item.done", "item": item})

    if say.thought:
        output(
            {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": f"sealed:{say.thought}"}
        )
    if say.text:
        deltas = [{"type": "response.output_text.delta", "delta": half} for half in halves(say.text)]
        output({"type": "message", "id": "msg_1", "phase": "commentary" if say.calls else None}, *deltas)
    for call_id, name, arguments in say.calls:
        output(
            {"type": "function_call", "id": "fc_1", "call_id": call_id, "name": name, "arguments": arguments}
        )
    details = {"cached_tokens": 30, "cache_write_tokens": 20}
    usage = {"input_tokens": 150, "output_tokens": 10, "input_tokens_details": details}
    reason = {"cut_short": "max_output_tokens", "refused": "content_filter"}.get(say.ending)
    status = "incomplete" if reason else "completed"
    response = {"status": status, "usage": usage, "incomplete_details": reason and {"reason": reason}}
    return [*events, {"type": f"response.{status}", "response": response}]


def signature(body, messages, thought):
    """Binds a thought to all that came before it, cache breakpoints aside."""
    prefix = json.dumps([body.get("system"), body.get("tools"), messages, thought])
    return sha256(prefix.replace(', "cache_control": {"type": "ephemeral"}', "").encode()).hexdigest()


def check_messages(body):
    require(json.dumps(body).count('"cache_control"') <= 4, "at most 4 blocks may have cache_control")
    unanswered, previous = [], None
    for position, message in enumerate(body["messages"]):
        blocks = message["content"]
        require(message["role"] != previous, "roles must alternate")
        previous = message["role"]
        answers = [block.get("tool_use_id") for block in blocks[: len(unanswered)]]
        require(answers == unanswered, "results must come first after their calls")
        unanswered = [block["id"] for block in blocks if block["type"] == "tool_use"]
        for block in blocks:
            match block["type"]:
                case "text":
                    require(block["text"].strip(), "text blocks must not be blank")
                case "tool_use":
                    check_call(body, block["id"], block["name"], block["input"])
                    require(body.get("tools"), "a history with calls needs tools")
                case "tool_result":
                    require(block["content"] or not block["is_error"], "an error must have content")
                case "thinking":
                    expected = signature(body, body["messages"][:position], block["thinking"])
                    require(block["signature"] == expected, "Invalid `signature` in `thinking` block")
    if budget := body.get("thinking", {}).get("budget_tokens"):
        require(1024 <= budget < body["max_tokens"], "invalid budget")
        last = next((each["content"] for each in body["messages"][-2:-1]), [{"type": "text"}])
        require(last[-1]["type"] != "tool_use" or last[0]["type"] == "thinking", "must start with thinking")


def messages(body, say):
    check_messages(body)
    usage = {"input_tokens": 100, "cache_read_input_tokens": 30, "cache_creation_input_tokens": 20}
    events = [{"type": "message_start", "message": {"usage": usage | {"output_tokens": 1}}}, {"type": "ping"}]

    def block(start, *deltas):
        events.append({"type": "content_block_start", "content_block": start})
        events.extend({"type": "content_block_delta", "delta": delta} for delta in deltas)
        events.append({"type": "content_block_stop"})

    if say.thought:
        block(
            {"type": "thinking", "thinking": ""},
            *({"type": "thinking_delta", "thinking": half} for half in halves(say.thought)),
            {"type": "signature_delta", "signature": signature(body, body["messages"], say.thought)},
        )
    if say.text:
        block(
            {"type": "text", "text": ""}, *({"type": "text_delta", "text": each} for each in halves(say.text))
        )
    for call_id, name, arguments in say.calls:
        deltas = [{"type": "input_json_delta", "partial_json": half} for half in halves(arguments)]
        block({"type": "tool_use", "id": call_id, "name": name, "input": {}}, *deltas)
    reason = {"complete": "end_turn", "cut_short": "max_tokens", "refused": "refusal"}[say.ending]
    usage = {"output_tokens": 10, "input_tokens": None}
    return [
        *events,
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
        {"type": "message_stop"},
    ]


BY_PATH = {"completions": completions, "responses": responses, "messages": messages}

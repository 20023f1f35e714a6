"""Playing a step to the client. `midway`, `cut` and `finish_reason` need chat completions."""

import asyncio
import json
import time
import uuid

from aiohttp import web

from tests.harness.loopback import hang_up, json_response
from tests.harness.model import dialects

CHARACTERS_PER_TOKEN = 4


async def play(step, request, http_request):
    if step.gate:
        await step.gate.wait()
    if step.status != 200:
        error = {"message": step.text, "type": "api_error", "param": None, "code": step.error_code}
        return json_response({"error": error}, step.status, step.headers)
    if dialect := dialects.BY_PATH.get(http_request.path):
        return await _stream_in(dialect, step, request, http_request)
    if request.body.get("stream"):
        return await _stream(step, request, http_request)
    await asyncio.sleep(step.seconds)
    calls = [_tool_call(*each) for each in step.calls]
    message = {"role": "assistant", "content": step.text or None, "tool_calls": calls or None}
    choice = {"index": 0, "message": message, "finish_reason": _finish_reason(step)}
    body = _envelope("chat.completion", request) | {"choices": [choice], "usage": _usage(step, request)}
    return json_response(body, headers=step.headers)


async def _stream(step, request, http_request):
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream", **step.headers})
    await response.prepare(http_request)
    envelope = _envelope("chat.completion.chunk", request)

    def event(**fields):
        return f"data: {json.dumps(envelope | fields)}\n\n".encode()

    def chunk(delta, finish_reason=None):
        return event(choices=[{"index": 0, "delta": delta, "finish_reason": finish_reason}])

    async def send(deltas):
        for delta in deltas:
            if pause:
                await asyncio.sleep(pause)
            await response.write(chunk(delta))

    deltas = list(_deltas(step))
    pause, half = step.seconds / max(len(deltas), 1), (len(deltas) + 1) // 2
    await response.write(chunk({"role": "assistant", "content": ""}))
    await send(deltas[:half])
    if step.midway:
        await step.midway.wait()
    if step.cut:
        hang_up(http_request)
        return response
    await send(deltas[half:])
    ending = chunk({}, _finish_reason(step))
    if (request.body.get("stream_options") or {}).get("include_usage"):
        ending += event(choices=[], usage=_usage(step, request))
    await response.write_eof(ending + b"data: [DONE]\n\n")
    return response


async def _stream_in(dialect, step, request, http_request):
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream", **step.headers})
    await response.prepare(http_request)
    usage, pieces = _usage(step, request), _pieces(step.text, step.chunks)
    events = list(dialect.events(step, pieces, usage["prompt_tokens"], usage["completion_tokens"]))
    for event in events:
        if step.seconds:
            await asyncio.sleep(step.seconds / len(events))
        await response.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())
    await response.write_eof()
    return response


def _deltas(step):
    count = max(step.chunks, 2) if step.cut or step.midway else step.chunks
    if step.reasoning:
        yield {"reasoning_content": step.reasoning}
    for piece in _pieces(step.text, count):
        yield {"content": piece}
    for index, (name, arguments) in enumerate(step.calls):
        yield {"tool_calls": [{"index": index, **_tool_call(name, "")}]}
        for piece in _pieces(arguments, count):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def _pieces(text, count):
    pieces = (text[len(text) * n // count : len(text) * (n + 1) // count] for n in range(count))
    return filter(None, pieces)


def _tool_call(name, arguments):
    function = {"name": name, "arguments": arguments}
    return {"id": f"call_{uuid.uuid4().hex[:16]}", "type": "function", "function": function}


def _envelope(kind, request):
    completion_id = f"chatcmpl-{uuid.uuid4().hex}"
    return {"id": completion_id, "object": kind, "created": int(time.time()), "model": request.model}


def _finish_reason(step):
    return step.finish_reason or ("tool_calls" if step.calls else "stop")


def _usage(step, request):
    written = len(step.text) + sum(len(arguments) for _, arguments in step.calls)
    estimate = request.size // CHARACTERS_PER_TOKEN, written // CHARACTERS_PER_TOKEN + 1
    prompt, completion = step.usage or estimate
    return {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}

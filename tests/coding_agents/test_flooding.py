"""A coding agent may write much faster than the store does."""

import json

import pytest
from acp import schema

from bot.runtime.acp import calls, wire
from bot.runtime.acp.exchange import Exchange
from tests.coding_agents.acting import press, question
from tests.harness.acting import slash, statuses

CALLS = 40
DONE = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": "Done"}}
END = (
    {"method": "session/update", "params": {"sessionId": "s", "update": DONE}},
    {"id": 2, "result": {"stopReason": "end_turn"}},
)


def lines(*messages):
    return "\n".join(json.dumps({"jsonrpc": "2.0", **it}) for it in messages)


def request(number):
    call = {"toolCallId": str(number), "title": "Build"}
    options = [{"optionId": "yes", "name": "Yes", "kind": "allow_once"}]
    params = {"sessionId": "s", "toolCall": call, "options": options}
    return {"id": number, "method": "session/request_permission", "params": params}


async def run_agent(scene, *answers):
    """Once it has a session, the agent prints one of these for each line that it reads."""
    opening = {"id": 0, "result": {"protocolVersion": 1}}, {"id": 1, "result": {"sessionId": "s"}}
    script = 'for answer; do read -r _; echo "$answer"; done; read -r _'
    agents = {"flood": {"command": "sh", "args": ["-c", script, "sh", *map(lines, opening), *answers]}}
    await scene.bot.start({"acp": {"enabled": True, "agents": agents, "allowedAgents": ["flood"]}})
    await slash(scene, "subagents spawn", task="Go", agent="flood")


async def test_its_updates_are_read_no_faster_than_they_are_stored(scene, monkeypatch):
    starts = [{"sessionUpdate": "tool_call", "toolCallId": str(it), "title": "Look"} for it in range(CALLS)]
    updates = [{"method": "session/update", "params": {"sessionId": "s", "update": it}} for it in starts]
    waiting, hear = [], Exchange.hear

    def counting(exchange, update):
        waiting.append(exchange._news.qsize())
        hear(exchange, update)

    monkeypatch.setattr(Exchange, "hear", counting)
    await run_agent(scene, lines(*updates, *END))
    await scene.bot.settle()

    assert await statuses(scene) == ["succeeded"]
    assert waiting == [0] * (CALLS + 1)


@pytest.mark.parametrize(("limit", "value"), [("MOST_OPEN_REQUESTS", 2), ("MOST_OPEN_BYTES", 600)])
async def test_too_many_waiting_requests_fail_its_task_and_leave_no_buttons(scene, monkeypatch, limit, value):
    monkeypatch.setattr(wire, limit, value)
    await run_agent(scene, lines(*map(request, range(3))))
    await scene.discord.wait_for_post("waiting requests")
    await scene.bot.settle()

    assert await statuses(scene) == ["failed"]
    assert not [post for post in scene.discord.posts() if "Allow" in post.buttons]


async def test_an_answered_request_makes_room_for_the_next(scene, monkeypatch):
    monkeypatch.setattr(wire, "MOST_OPEN_REQUESTS", 1)
    unknown = {"id": "a", "method": "no/such"}
    await run_agent(scene, lines(unknown), lines(request(0)), lines(unknown), lines(*END))
    await press(scene, await question(scene), "Allow")
    await scene.bot.settle()

    assert await statuses(scene) == ["succeeded"]


@pytest.mark.parametrize(("limit", "value"), [("MOST_CALLS", 2), ("MOST_CHARACTERS", 25_000)])
def test_the_stalest_of_calls_that_never_end_are_forgotten(monkeypatch, limit, value):
    monkeypatch.setattr(calls, limit, value)
    known = calls.OpenCalls()
    for kind in ("read", "edit", "fetch", "execute"):
        known.follow(schema.ToolCallUpdate(tool_call_id=kind, kind=kind, title="x" * 10_000))
    assert known.kinds == ["fetch", "execute"]
    known.follow(schema.ToolCallUpdate(tool_call_id="execute", status="completed"))
    known.follow(schema.ToolCallUpdate(tool_call_id="move", kind="move", title="x" * 10_000))
    assert known.kinds == ["fetch", "move"]

"""A coding agent may write much faster than the store does."""

import json

from bot.runtime.acp.exchange import Exchange
from tests.harness.acting import slash, statuses

CALLS = 40


def lines(*messages):
    return "\n".join(json.dumps({"jsonrpc": "2.0", **it}) for it in messages)


async def test_its_updates_are_read_no_faster_than_they_are_stored(scene, monkeypatch):
    calls = [{"sessionUpdate": "tool_call", "toolCallId": str(it), "title": "Look"} for it in range(CALLS)]
    updates = [{"method": "session/update", "params": {"sessionId": "s", "update": it}} for it in calls]
    answers = [
        lines({"id": 0, "result": {"protocolVersion": 1}}),
        lines({"id": 1, "result": {"sessionId": "s"}}),
        lines(*updates, {"id": 2, "result": {"stopReason": "end_turn"}}),
    ]
    script = 'for answer; do read -r _; echo "$answer"; done; read -r _'
    agents = {"flood": {"command": "sh", "args": ["-c", script, "sh", *answers]}}
    waiting, hear = [], Exchange.hear

    def counting(exchange, update):
        waiting.append(exchange._news.qsize())
        hear(exchange, update)

    monkeypatch.setattr(Exchange, "hear", counting)
    await scene.bot.start({"acp": {"enabled": True, "agents": agents, "allowedAgents": ["flood"]}})
    await slash(scene, "subagents spawn", task="Go", agent="flood")
    await scene.bot.settle()

    assert await statuses(scene) == ["succeeded"]
    assert waiting == [0] * CALLS

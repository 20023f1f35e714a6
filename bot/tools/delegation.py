"""Tools for handing work to sub-agents, and for keeping it in hand."""

from typing import Any, Literal

from pydantic import Field

from bot.core.arguments import Arguments
from bot.core.errors import UserError
from bot.core.sanitising import sanitise
from bot.sessions import speech
from bot.subagents import casting, coding_agents, control, spawning, targets
from bot.subagents.caller import Caller
from bot.subagents.spawn_request import ACP_ARGUMENTS, SpawnRequest
from bot.subagents.views import TaskView
from bot.tools import policy
from bot.tools.tool import Output, StoreTool
from storage import runs
from storage.tables import Task
from storage.transaction import Transaction

LONGEST_STEER = 4000
MOST_LISTED = 40


def sessions_spawn(tx: Transaction, caller: Caller, arguments: SpawnRequest) -> Output:
    """Start a background sub-agent. Returns at once; its result arrives later as a message."""
    task, warning = spawning.spawn(tx, caller, arguments, _acp_obstacle(caller))
    return accepted(task) | ({"warning": warning} if warning else {})


def accepted(task: Task) -> dict[str, Any]:
    return {"status": "accepted", "number": task.number, "runId": task.id, "childSessionKey": task.child_key}


class Yield(Arguments):
    message: str | None = Field(None, description="Shown to the user meanwhile.")
    wait_for: Literal["any", "all"] = "any"


def sessions_yield(tx: Transaction, caller: Caller, arguments: Yield) -> Output:
    """End your turn until any, or all, of your sub-agents have finished."""
    assert caller.run
    waiting_for = control.wait(tx, caller, arguments.wait_for)
    if not speech.speaks_by_tool(caller.config, caller.run, caller.tools):
        text = sanitise(arguments.message or "", caller.config.redact)
        speech.say(tx, caller.config, caller.session, caller.run, text)
    runs.note(tx, caller.run, yielded=True)
    return {"status": "yielded", "waitingFor": waiting_for}


class Control(Arguments):
    ignored = ("recentMinutes",)

    action: Literal["list", "kill", "steer"] = "list"
    target: str | None = Field(None, description="taskName, label, number, runId, last, or all.")
    message: str | None = Field(None, max_length=LONGEST_STEER)


def subagents(tx: Transaction, caller: Caller, arguments: Control) -> Output:
    """List or kill your sub-agents, or steer one that is at work with a message."""
    if arguments.action == "list":
        listed = targets.listed(tx, caller.session.key)
        return {
            "status": "ok",
            "total": len(listed),
            "tasks": [TaskView.load(tx, task).to_tool_json() for task in listed[:MOST_LISTED]],
        }
    if not arguments.target:
        raise UserError(f"To {arguments.action}, give a target: a taskName, label, number or runId, or last.")
    if arguments.action == "kill":
        killed, ended = control.kill(tx, caller, arguments.target)
        return {"status": "ok", "killed": ended, "labels": [it.label for it in targets.one_per_child(killed)]}
    if not arguments.message:
        raise UserError("To steer, give a message.")
    task = targets.resolve(tx, caller.session, arguments.target)
    control.steer(tx, caller, task, arguments.message)
    return accepted(task)


def agents_list(tx: Transaction, caller: Caller, arguments: Arguments) -> Output:
    """List the agents that you may spawn."""
    agents = [
        {
            "id": agent.id,
            "name": agent.name,
            "model": casting.default_model(caller, agent),
            "runtime": "subagent",
        }
        for agent in casting.spawnable_agents(caller.config, caller.agent)
        if not agent.harness
    ] + [
        {"id": name, "name": name, "model": f"acp/{harness}", "runtime": "acp"}
        for name, harness in _coding_agents(caller).items()
    ]
    return {"requester": caller.agent.id, "agents": agents}


def _acp_obstacle(caller: Caller) -> str:
    return policy.acp_obstacle(caller.config, caller.session, caller.origin)


def _coding_agents(caller: Caller) -> dict[str, str]:
    return {} if _acp_obstacle(caller) else coding_agents.on_offer(caller.config, caller.agent)


TOOLS = (
    StoreTool(sessions_spawn, hidden_from=lambda caller: () if _coding_agents(caller) else ACP_ARGUMENTS),
    StoreTool(sessions_yield, goes_last=True),
    StoreTool(subagents),
    StoreTool(agents_list),
)

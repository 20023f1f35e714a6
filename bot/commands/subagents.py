"""`/subagents`."""

import re
from collections.abc import Sequence

from bot.commands import task_views
from bot.commands.command import Answer, Call, CommandSet
from bot.commands.options import AgentId, Message, ModelName, Target, TargetOrAll, ThinkingLevel
from bot.core.amounts import counted
from bot.core.channel import Button
from bot.core.errors import UserError
from bot.core.markdown import code_block, escape, plain_text, shorten
from bot.core.quoting import RUNTIME, STEERING, SUBAGENT_TASK
from bot.core.thinking import THINKING_LEVELS
from bot.sessions import speech
from bot.sessions.retries import retry_buttons
from bot.subagents import control, logs, spawning, targets
from bot.subagents.completions import title
from bot.subagents.spawn_request import SpawnRequest
from bot.subagents.views import SubagentList, TaskDetails, TaskView
from bot.tools import policy
from storage import sessions, tasks
from storage.tables import Task
from storage.transaction import Transaction

DEFAULT_LOG_ROWS = 20
MOST_LOG_ROWS = 200
MAX_EARLIER_RESULTS = 8

_INPUTS = {SUBAGENT_TASK: "Task", STEERING: "Steering"}
# What the runtime says before or after somebody's words. Their own text cannot hold its heading.
_ASIDES = re.compile(rf"\A{re.escape(RUNTIME)}.*\n|\n\n{re.escape(RUNTIME)}(?s:.*)")
_SPEAKERS = {"user": "Input", "assistant": "Sub-agent", "tool": "Tool"}

commands = CommandSet("Sub-agents", groups={"subagents": "Start, watch and control sub-agents"})


@commands.add("subagents list", shell="threadwright tasks")
def list_tasks(tx: Transaction, call: Call) -> Answer:
    """List this conversation's sub-agents"""
    lines = "\n".join(task_views.tree(SubagentList.load(tx, call.caller.session.key)))
    return Answer(
        lines
        or f"{targets.NONE_HERE} Start one with `/subagents spawn`, or find older results with `/search`."
    )


@commands.add("subagents spawn", positional=("agent", "task"))
def spawn(
    tx: Transaction,
    call: Call,
    task: Message,
    agent: AgentId = None,
    model: ModelName = None,
    thinking: ThinkingLevel = None,
    label: str | None = None,
    thread: bool = False,
) -> Answer:
    """Start a sub-agent on a task"""
    if not task.strip():
        raise UserError("Say what the sub-agent should do.")
    if thinking and thinking.lower() not in THINKING_LEVELS:
        raise UserError(f"Thinking can be {', '.join(THINKING_LEVELS)}.")
    order = {
        "task": task,
        "agentId": agent,
        "model": model,
        "thinking": thinking and thinking.lower(),
        "label": label,
        "thread": thread,
    }
    obstacle = policy.acp_obstacle(call.caller.config, call.caller.session, call.caller.origin)
    started, warning = spawning.spawn(tx, call.caller, SpawnRequest.parse(order), obstacle)
    reports = call.approach.route.reports
    where = "in a new thread" if thread else f"in <#{reports}>" if reports else "here"
    what = f"{title(started)}. The result will come {where}.\n{escape(warning)}".strip()
    if thread and not (warning or call.approach.route.parent):  # the thread's opener says it
        return Answer(f"Started {what}", is_posted=True)
    return Answer(f"Started {what}", f"{call.person} started {what}")


@commands.add("subagents kill")
def kill(tx: Transaction, call: Call, target: TargetOrAll) -> Answer:
    """Stop a sub-agent, and all that it started"""
    return stopped(tx, call, *control.kill(tx, call.caller, target))


def stopped(tx: Transaction, call: Call, killed: Sequence[Task], ended: int) -> Answer:
    meant = len({task.child_key for task in killed})
    what = title(killed[0]) if meant == 1 else counted(meant, "sub-agent")
    if below := ended - len(killed):
        what += f", and {below} more that {'it' if meant == 1 else 'they'} had started"
    if all(speech.is_bound_at(tx, task.child_key, call.approach.route) for task in killed):
        return Answer(f"Stopped {what}.", is_posted=True)  # a task's end is told in its own thread
    return Answer(f"Stopped {what}.", f"{call.person} stopped {what}.")


@commands.add("subagents log")
def log(
    tx: Transaction, call: Call, target: Target, limit: int = DEFAULT_LOG_ROWS, tools: bool = False
) -> Answer:
    """Show a sub-agent's latest messages"""
    if not 1 <= limit <= MOST_LOG_ROWS:
        raise UserError(f"The limit can be 1 to {MOST_LOG_ROWS}.")
    return Answer(log_of(tx, call, targets.resolve(tx, call.caller.session, target), limit, tools=tools))


def log_of(tx: Transaction, call: Call, task: Task, limit: int, *, tools: bool) -> str:
    page = logs.read_log(tx, call.caller.config, sessions.get(tx, task.child_key), limit=limit, tools=tools)
    rows = [_log_row(row) for row in page.rows] or ["Nothing yet."]
    older = [f"-# Only the last {counted(len(page.rows), 'message')}."] if page.next_offset else []
    ending = task_views.why_it_ended(TaskView.load(tx, task))
    return "\n".join([task_views.headline(task), *older, *rows, *ending])


def _log_row(row: logs.Row) -> str:
    speaker, text = _SPEAKERS[row.role], row.text
    if row.role == "user":
        heading, _, rest = (text := _ASIDES.sub("", text)).partition("\n")
        if heading in _INPUTS:
            speaker, text = _INPUTS[heading], rest
    return f"-# {speaker}\n{code_block(text)}"


@commands.add("subagents info")
def info(tx: Transaction, call: Call, target: Target) -> Answer:
    """Show a sub-agent's task, result and cost"""
    task = targets.resolve(tx, call.caller.session, target)
    details = TaskDetails.load(tx, task)
    failed = details.view.delivery.status == "failed"
    buttons = [Button("Show result", "result", task.id)] if failed or task.status == "succeeded" else []
    buttons += [Button("Retry", "retry", task.id)] if failed else retry_buttons(tx, [task])
    earlier = [
        Button(f"Earlier: {shorten(plain_text(it.text[:300]), 30)}", "result", it.id)
        for it in reversed(tasks.of_child(tx, task.child_key))
        if it.status == "succeeded" and it.root_key == task.root_key and it.created_at < task.created_at
    ]
    return Answer(task_views.details(details), buttons=[*buttons, *earlier[:MAX_EARLIER_RESULTS]])


@commands.add("subagents send")
def send(tx: Transaction, call: Call, target: Target, message: Message) -> Answer:
    """Send a sub-agent a follow-up, also after it has ended"""
    task = targets.resolve(tx, call.caller.session, target)
    follow_up = control.send(tx, call.caller, task, message, reply_route=call.caller.origin.route)
    when = "" if task.ended_at else ", once it has finished its present task"
    return Answer(
        f"Sent to {title(follow_up)}. It will answer here{when}.",
        f"{call.person} asked {title(follow_up)}: {escape(shorten(message, 200))}",
    )


@commands.add("subagents steer")
def steer(tx: Transaction, call: Call, target: Target, message: Message) -> Answer:
    """Redirect a sub-agent while it works"""
    return steer_all(tx, call, [targets.resolve(tx, call.caller.session, target)], message)


def steer_all(tx: Transaction, call: Call, steered: Sequence[Task], message: str) -> Answer:
    for task in steered:
        control.steer(tx, call.caller, task, message)
    who, their = (
        (title(steered[0]), "its") if len(steered) == 1 else (counted(len(steered), "sub-agent"), "their")
    )
    return Answer(
        f"{who} will read that at {their} next step.",
        f"{call.person} steered {who}: {escape(shorten(message, 200))}",
    )

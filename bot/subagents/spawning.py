"""Starting a sub-agent. It only writes rows, so it never blocks and never half happens."""

from dataclasses import replace
from typing import Literal, NamedTuple
from uuid import uuid4

from bot.agent.history import open_calls
from bot.config.channels import policy_class, policy_of
from bot.config.config import Agent, Config
from bot.core import keys
from bot.core.amounts import counted
from bot.core.entries import Reply
from bot.core.errors import Refused, UserError
from bot.core.exposure import Exposure
from bot.core.markdown import shorten
from bot.core.policy import ACP, matches
from bot.core.quoting import RUNTIME, SUBAGENT_TASK, defuse
from bot.core.routes import decode_route
from bot.core.zones import timestamp
from bot.sessions import exposure, history, threads
from bot.sessions.choices import models_of
from bot.subagents import casting, coding_agents, lifecycle, output_schema, placing
from bot.subagents.caller import Caller
from bot.subagents.spawn_request import SpawnRequest
from storage import bindings, cards, mail, sessions, tasks, transcripts, trees
from storage.tables import Origin, Session, Task
from storage.transaction import Transaction


class TasksUsedUp(Refused):
    def __init__(self, most: int) -> None:
        super().__init__(
            f"This request has started its {most} tasks (budget.tasksPerTree). Do the rest yourself."
        )
        self.most = most


class Spawned(NamedTuple):
    task: Task
    warning: str


def spawn(
    tx: Transaction, caller: Caller, request: SpawnRequest, acp_obstacle: str = "No coding agent can be had."
) -> Spawned:
    """`acp_obstacle` is what the tool policy has against a coding agent for this caller."""
    config = caller.config
    if "sessions_spawn" not in caller.tools:
        raise Refused("Starting sub-agents is turned off here. /tools names the rule.")
    if not coding_agents.is_meant(config, request.runtime, request.agent_id):
        passing_on = caller if acp_obstacle else replace(caller, tools=[*caller.tools, ACP])
        child, warning = _native_child(tx, passing_on, request)
    elif acp_obstacle:
        raise Refused(acp_obstacle)
    else:
        child, warning = coding_agents.child_for(tx, caller, request)
    stays = _check_thread(caller, request)
    sessions.change(tx, child, cleanup="keep" if stays else request.cleanup)
    if request.thread and not bindings.of_session(tx, child.key):
        threads.open_for(tx, config, child, caller.origin, for_one_task=not stays)
    task = assign(
        tx,
        caller,
        child,
        request.task,
        exposure.hand_down(tx, caller.exposure, child, request.task),
        name=request.task_name or "",
        timeout_seconds=request.run_timeout_seconds,
        schema=output_schema.checked(request.output_schema) if request.output_schema else "",
    )
    return Spawned(task, warning)


def assign(
    tx: Transaction,
    caller: Caller,
    child: Session,
    text: str,
    brings: Exposure,
    *,
    name: str = "",
    note: str = "",
    timeout_seconds: float | None = None,
    schema: str = "",
    reply_route: str = "",
    card_id: str | None = None,
    source: Literal["cron"] | None = None,
) -> Task:
    """Gives a child session a task, which it begins once it has finished those that it has.

    The task is stamped with the time, unless a `note` is given to say that.
    """
    config = caller.config
    if source != "cron":
        _check_limits(tx, caller, child)
        if not caller.session.depth:
            card_id = open_card(tx, caller.origin, card_id or (caller.run.id if caller.run else None))
    if timeout_seconds is None:
        timeout_seconds = casting.default_timeout(config, child)
    task = tasks.create(
        tx,
        caller.session,
        child.key,
        caller.origin,
        text=config.redact.known(text),
        label=child.label,
        name=name,
        source=source or casting.source_of(child),
        model=models_of(config, child)[0],
        timeout_seconds=timeout_seconds,
        output_schema=schema,
        reply_route=reply_route,
        card_id=card_id,
    )
    trees.charge(tx, task.tree_id, tasks=1)
    message = f"{SUBAGENT_TASK}\n{defuse(task.text)}{placing.briefing(caller, child)}"
    message += "\n\n" + (f"{RUNTIME} {note}" if note else time_note(tx, config))
    if schema:
        message += output_schema.instruction(schema)
    mail.put(
        tx,
        child.key,
        task,
        "task",
        message,
        key=_mail_key(task),
        task_id=task.id,
        exposure=brings,
        message_key=caller.message_key,
    )
    lifecycle.advance(tx, config, child)
    return task


def open_card(tx: Transaction, origin: Origin, card_id: str | None = None) -> str | None:
    """Opens a new card, or this one, where the work was asked for, if that channel can edit posts."""
    if not policy_class(decode_route(origin.route)).can_edit:
        return None
    cards.keep_open(tx, card_id := card_id or str(uuid4()), origin)
    return card_id


def time_note(tx: Transaction, config: Config) -> str:
    """Returns the line that tells a model the present time."""
    return f"{RUNTIME} It is {timestamp(tx.now, config.timezone)}."


def exposure_of(tx: Transaction, task: Task) -> Exposure:
    """Returns what the task's text brings to its child."""
    stored = mail.exposure_of(tx, _mail_key(task))
    return Exposure.BOTH if stored is None else Exposure(stored)


def _mail_key(task: Task) -> str:
    return f"task:{task.id}"


def _native_child(tx: Transaction, caller: Caller, request: SpawnRequest) -> tuple[Session, str]:
    config, requester = caller.config, caller.session
    agent = casting.agent_for(caller, request.agent_id)
    if request.context == "fork" and agent.id != requester.agent_id:
        raise UserError(
            'Only the same agent can be forked. Use context "isolated", and put the facts in the task.'
        )
    model, warning = casting.model_for(caller, agent, request.model)
    child = sessions.create(
        tx,
        keys.child_key(agent.id, requester.key, requester.depth),
        agent.id,
        requester,
        can_spawn=requester.depth + 1 < config.agents.defaults.subagents.max_spawn_depth,
        label=request.label_in(config),
        model=model,
        thinking=request.thinking or casting.default_thinking(caller, agent),
        tool_rules=caller.rules_for_child(request.tools),
    )
    placing.check_sandbox(caller, child, required=request.sandbox == "require")
    child = placing.place(tx, caller, child, request.cwd, in_worktree=request.worktree)
    if _context(caller, request, agent) == "fork":
        _fork(tx, caller, child)
    return child, f"{warning} {_tools_warning(caller, request.tools or [])}".strip()


def _check_thread(caller: Caller, request: SpawnRequest) -> bool:
    """Returns whether the child stays in its thread for follow-ups."""
    if not request.thread:
        if request.mode == "session":
            raise UserError('mode: "session" needs thread: true.')
        return False
    route = decode_route(caller.origin.route)
    threads.require_enabled(caller.config, route)
    if not policy_of(caller.config, route).thread_bindings().spawn_sessions:
        raise Refused(
            "Spawning into threads is turned off (`threadBindings.spawnSessions`). Spawn without one."
        )
    if not policy_class(route).has_threads:
        raise UserError("There are no threads outside Discord. Spawn without one.")
    if route.is_direct:
        raise UserError("A DM has no threads. Spawn without one; `/focus` then binds the DM itself.")
    if route.private:
        raise Refused("A new thread would be public, and this one is private. Spawn without one.")
    return request.mode != "run"


def _context(caller: Caller, request: SpawnRequest, agent: Agent) -> str:
    if request.context or not request.thread or agent.id != caller.session.agent_id:
        return request.context or "isolated"
    return policy_of(caller.config, decode_route(caller.origin.route)).thread_bindings().default_spawn_context


def _tools_warning(caller: Caller, wanted: list[str]) -> str:
    missing = [name for name in wanted if not any(matches(own, [name]) for own in caller.tools)]
    return f"You cannot pass on tools that you lack: {shorten(', '.join(missing), 200)}." if missing else ""


def _check_limits(tx: Transaction, caller: Caller, child: Session) -> None:
    most = caller.config.agents.defaults.subagents.max_children_per_agent
    busy = [task.child_key for task in tasks.unfinished_delegated(tx, caller.session.key)]
    # Another child counts once, however many messages wait in its thread.
    if len(set(busy) - {child.key}) + busy.count(child.key) >= most:
        raise Refused(
            f"Only {counted(most, 'sub-agent')} can be unfinished here at a time (maxChildrenPerAgent). "
            "Wait for one, or kill one."
        )
    if child.harness:
        coding_agents.check_room(tx, caller.config, child)
    most = caller.agent.budget.tasks_per_tree
    if most and trees.get(tx, caller.origin.tree_id).tasks >= most:
        raise TasksUsedUp(most)


def _fork(tx: Transaction, caller: Caller, child: Session) -> None:
    """Copies the requester's history, up to the step that is spawning or whose tools are still running."""
    original = transcripts.get(tx, caller.session.id)
    stop = original.length
    if caller.run or open_calls(history.newest_first(tx, original.id, original.kept_from)):
        newest = enumerate(history.newest_first(tx, original.id), start=1)
        stop -= next(back for back, entry in newest if isinstance(entry, Reply))
    transcripts.fork(tx, original, stop, child.id)
    exposure.inherit(tx, child, caller.session.key)

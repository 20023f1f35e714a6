"""Which outside coding agent a spawn means, and whether it can be had."""

from typing import NamedTuple

from bot.config.config import Agent, Config
from bot.config.harnesses import Harness, allowed_harnesses
from bot.core import keys
from bot.core.amounts import counted
from bot.core.errors import Refused, UserError
from bot.core.markdown import shorten
from bot.subagents import casting, placing
from bot.subagents.caller import Caller
from bot.subagents.spawn_request import SpawnRequest
from storage import sessions, tasks
from storage.tables import Session
from storage.transaction import Transaction


class Cast(NamedTuple):
    name: str  # as it was asked for
    agent: Agent  # whose workspace, budget and rules apply: for a bare program, the requester's
    harness: str


def is_meant(config: Config, runtime: str | None, agent_id: str | None) -> bool:
    name = (agent_id or "").lower()
    if agent := config.agents_by_id.get(name):
        return runtime == "acp" or bool(agent.harness)
    return runtime == "acp" or (not runtime and config.acp.is_on and name in allowed_harnesses(config.acp))


def installed(config: Config) -> list[str]:
    return [name for name, harness in allowed_harnesses(config.acp).items() if harness.locate()]


def on_offer(config: Config, requester: Agent) -> dict[str, str]:
    """The program behind each agentId that would start one."""
    present = installed(config) if config.acp.is_on else []
    own = {it.id: it.harness for it in casting.spawnable_agents(config, requester) if it.harness in present}
    return {name: name for name in present if name not in config.agents_by_id} | own


def require_allowed(config: Config, name: str) -> Harness:
    if not (harness := allowed_harnesses(config.acp).get(name)):
        raise Refused(
            f"{shorten(name, 64)!r} is no coding agent, or not in acp.allowedAgents. {_choices(config)}"
        )
    return harness


def require_host(agent: Agent) -> None:
    if agent.harness and agent.sandbox.mode in ("all", "non-main"):
        raise Refused(
            f"The agent {agent.id} is sandboxed (`sandbox.mode`), and a coding agent runs on the host."
        )


def usable(config: Config, name: str) -> Harness:
    if not (harness := require_allowed(config, name)).locate():
        raise UserError(f"{harness.absence} {harness.remedy} {_choices(config)}")
    return harness


def child_for(tx: Transaction, caller: Caller, request: SpawnRequest) -> tuple[Session, str]:
    """Returns a warning too, which may be empty."""
    if request.sandbox == "require" or request.tools is not None or request.context == "fork":
        raise Refused(
            "A coding agent runs on the host, with its own tools and history. "
            'Leave out tools, context "fork" and sandbox "require".'
        )
    if request.stream_to not in (None, "parent"):
        raise UserError('streamTo can only be "parent".')
    unheeded = {"model": request.model, "thinking": request.thinking}
    if request.resume_session_id:
        child = _reopened(tx, caller, request.resume_session_id, request.agent_id)
        unheeded |= {"cwd": request.cwd, "worktree": "worktree" if request.worktree else None}
    else:
        name, agent, harness = _cast(caller, request.agent_id)
        label = request.label_in(caller.config)
        child = sessions.create(
            tx,
            keys.acp_key(name),
            agent.id,
            caller.session,
            harness=harness,
            label=label,
            tool_rules=caller.rules_for_child(()),
        )
        cwd = request.cwd or (str(agent.workspace) if agent.harness and agent.workspace.is_dir() else None)
        child = placing.place(tx, caller, child, cwd, in_worktree=request.worktree)
    sessions.change(tx, child, can_spawn=False, relays_progress=bool(request.stream_to))
    names = ", ".join(name for name, value in unheeded.items() if value)
    return child, names and f"Ignored, as the coding agent keeps its own: {names}."


def _cast(caller: Caller, agent_id: str | None) -> Cast:
    config = caller.config
    if not (name := (agent_id or "").lower()) and caller.agent.subagents.require_agent_id:
        raise Refused(f"An agentId is required. {_choices(config)}")
    if not (name := name or config.acp.default_agent or ""):
        raise UserError(f"Name a coding agent as agentId. {_choices(config)}")
    if not ((agent := config.agents_by_id.get(name)) and agent.harness):
        return Cast(name, caller.agent, usable(config, name).name)
    require_host(agent)
    return Cast(name, casting.agent_for(caller, name), usable(config, agent.harness).name)


def _reopened(tx: Transaction, caller: Caller, known_as: str, agent_id: str | None) -> Session:
    """The agent also keeps sessions that were made outside the bot, so only those on record count."""
    for session in sessions.known_to_harness(tx, caller.session.root_key, known_as):
        first = next(iter(tasks.of_child(tx, session.key)), None)
        is_named = not agent_id or agent_id.lower() in (session.harness, session.agent_id)
        if is_named and session.requester_key == caller.session.key and first and caller.may_control(first):
            usable(caller.config, session.harness)
            sessions.rouse(tx, session)
            return sessions.get(tx, session.key)
    raise Refused("No coding agent that you started here has that resumeSessionId. Spawn without it.")


def check_room(tx: Transaction, config: Config, child: Session) -> None:
    busy = {task.child_key for task in tasks.all_unfinished(tx) if task.source == "acp"}
    if len(busy - {child.key}) >= config.acp.max_concurrent_sessions:
        raise no_room(config)


def no_room(config: Config) -> Refused:
    most = counted(config.acp.max_concurrent_sessions, "coding agent")
    return Refused(
        f"Only {most} can be open at a time (acp.maxConcurrentSessions). Wait for one, or end one."
    )


def _choices(config: Config) -> str:
    names = installed(config)
    return f"Installed: {', '.join(names)}." if names else "None is installed."

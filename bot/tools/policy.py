"""Gathers the stages of the tool policy that apply to one session, asker and place."""

from collections.abc import Iterable, Iterator, Mapping

from bot.config.channels import policy_of
from bot.config.config import Config
from bot.config.schema.tools import AgentTools, ToolRules
from bot.core.policy import (
    ACP,
    ORCHESTRATOR_TOOLS,
    OWNER_ONLY_TOOLS,
    PROFILES,
    REQUESTER_ONLY_TOOLS,
    Stage,
    is_mcp,
    matches,
    removed_by,
)
from bot.core.routes import DISCORD, Route, decode_route
from bot.sessions.choices import agent_of, is_sandboxed, models_of
from bot.subagents.caller import Caller
from bot.tools.shell.rules import settings_of
from bot.tools.tool import Tool
from storage.tables import Origin, Session

MOST_MCP_TOOLS = 96  # with the bot's own, within the 128 that some providers allow a request

_ACTIONS_BY_TOOL = {"message": ("send",), "discord_read": ("read", "search", "list-pins")}

_OWNERS_ONLY = "only owners have it"
_NOT_PASSED_ON = "its requester did not pass it on"


def removals(
    config: Config, session: Session, origin: Origin, tools: Mapping[str, Tool]
) -> dict[str, str | None]:
    """For each tool, the rule that removes it, or None if it may be used."""
    own, inherited = _narrowing(_stages(config, session, origin)), _inherited(session)
    stages, for_mcp = [*own, *inherited], [*own, *_mcp_stages(config, session, origin), *inherited]

    def removal(name: str) -> str | None:
        if is_mcp(name):
            return removed_by(name, for_mcp)
        owner_only = matches(name, OWNER_ONLY_TOOLS) and not has_owners_rights(config, session, origin, name)
        return removed_by(name, stages) or (_OWNERS_ONLY if owner_only else None)

    reasons = {name: removal(name) or tool.unavailable(config) for name, tool in tools.items()}
    surplus = [name for name, reason in reasons.items() if not reason and is_mcp(name)][MOST_MCP_TOOLS:]
    return reasons | dict.fromkeys(surplus, f"only {MOST_MCP_TOOLS} MCP tools fit; choose with toolFilter")


def mcp_rules(config: Config, session: Session, origin: Origin) -> list[Stage]:
    """All that decides about MCP tools, for when their names are not known yet."""
    if not config.mcp.servers:
        return [Stage("no MCP server is configured", ())]
    stages = (*_stages(config, session, origin), *_mcp_stages(config, session, origin), *_inherited(session))
    return _narrowing(stages)


def has_owners_rights(config: Config, session: Session, origin: Origin, tool: str) -> bool:
    """As an owner, or because `toolsBySender` names the tool for this person."""
    return config.is_owner(origin.asker) or matches(tool, _granted(config, session, origin))


def acp_obstacle(config: Config, session: Session, origin: Origin) -> str:
    """Why the session can have no coding agent for this asker."""
    if not config.acp.is_on:
        return "Coding agents are turned off (acp.enabled, acp.dispatch.enabled)."
    if is_sandboxed(agent_of(config, session), session.key):
        return "A coding agent runs on the host, so a sandboxed session cannot have one."
    # By its own name: a grant of `*` or `group:plugins` is not meant to hand over the host.
    if not (config.is_owner(origin.asker) or ACP in map(str.lower, _granted(config, session, origin))):
        return "Only owners can use a coding agent, unless toolsBySender grants acp."
    if removed_by(ACP, _inherited(session)):
        return f"This session can have no coding agent: {_NOT_PASSED_ON}."
    rule = next((it.name for it in _stages(config, session, origin) if matches(ACP, it.deny)), None)
    return f"Coding agents are denied by {rule}." if rule else ""


def action_disabled_by(config: Config, session: Session, route: Route, action: str) -> str | None:
    """Returns the config key that turns off an action of `message` or `discord_read`, if any does."""
    for tools in (config.tools, agent_of(config, session).tools):
        if not tools.message.actions.allows(action):
            return "tools.message.actions.allow"
    return policy_of(config, route).disabling_key(action)


def allowed(config: Config, session: Session, origin: Origin, tools: Mapping[str, Tool]) -> list[str]:
    return [name for name, rule in removals(config, session, origin, tools).items() if rule is None]


def caller_for(config: Config, session: Session, origin: Origin, tools: Mapping[str, Tool]) -> Caller:
    """One that acts outside a run: a person's command, or a scheduled job."""
    names = allowed(config, session, origin, tools)
    return Caller(config, session, origin, names, mcp_rules=mcp_rules(config, session, origin))


def _narrowing(stages: Iterable[Stage]) -> list[Stage]:
    return [stage for stage in stages if stage.allow is not None or stage.deny]


def _stages(config: Config, session: Session, origin: Origin) -> Iterator[Stage]:
    agent, models = agent_of(config, session), models_of(config, session)
    for name, settings in (("fetch", config.tools.web.fetch), ("search", config.tools.web.search)):
        if not settings.enabled:
            yield Stage(f"tools.web.{name} is off", deny=(f"web_{name}",))
    profile = agent.tools.profile or config.tools.profile
    if profile != "full":
        yield Stage(
            f"the {profile} profile", (*PROFILES[profile], *config.tools.also_allow, *agent.tools.also_allow)
        )
    yield from _scope("the global tool rules", config.tools, models)
    yield from _scope(f"the rules of the agent {agent.id}", agent.tools, models)
    for name, rules in (
        *policy_of(config, decode_route(origin.route)).tool_rules,
        *_sender_rules(config, session, origin),
    ):
        yield _stage(name, rules)
    yield from _action_stages(config, session, decode_route(origin.route))
    if settings_of(config, agent).mode == "deny":
        yield Stage("tools.exec.mode is deny", deny=("group:runtime",))
    if is_sandboxed(agent, session.key):
        if not agent.sandbox.browser.allow_host_control:
            yield Stage("a sandboxed session needs sandbox.browser.allowHostControl", deny=("browser",))
        yield _stage("tools.sandbox.tools", config.tools.sandbox.tools)
        yield _stage(f"tools.sandbox.tools of the agent {agent.id}", agent.tools.sandbox.tools)
    if session.depth:
        yield from _subagent_stages(config, session)


def _action_stages(config: Config, session: Session, route: Route) -> Iterator[Stage]:
    """Removes a tool that has no action left."""
    for tool, actions in _ACTIONS_BY_TOOL.items():
        keys = [action_disabled_by(config, session, route, action) for action in actions]
        if all(keys):
            yield Stage(", ".join(dict.fromkeys(filter(None, keys))), deny=(tool,))


def _subagent_stages(config: Config, session: Session) -> Iterator[Stage]:
    yield Stage("sub-agents do not get it", deny=REQUESTER_ONLY_TOOLS)
    if not session.can_spawn:
        yield Stage("maxSpawnDepth", deny=ORCHESTRATOR_TOOLS)
    yield _stage("tools.subagents.tools", config.tools.subagents.tools)


def _inherited(session: Session) -> list[Stage]:
    return [Stage(_NOT_PASSED_ON, allow, deny) for allow, deny in session.tool_rules or ()]


def _mcp_stages(config: Config, session: Session, origin: Origin) -> Iterator[Stage]:
    if not config.is_owner(origin.asker):
        yield Stage(_OWNERS_ONLY, _granted(config, session, origin))
    if is_sandboxed(agent := agent_of(config, session), session.key):  # servers run outside the sandbox
        scopes = (config.tools.sandbox.tools, agent.tools.sandbox.tools)
        yield Stage("a sandboxed session needs it named in tools.sandbox.tools", _named(scopes))


def _granted(config: Config, session: Session, origin: Origin) -> list[str]:
    return _named(rules for _, rules in _sender_rules(config, session, origin))


def _named(scopes: Iterable[ToolRules]) -> list[str]:
    return [pattern for rules in scopes for pattern in (*rules.allow, *rules.also_allow)]


def _scope(name: str, tools: AgentTools, models: Iterable[str]) -> Iterator[Stage]:
    yield _stage(name, tools)
    # Any of the fallbacks may answer, so the rules of all of them hold.
    for key in dict.fromkeys(key for model in models for key in (model.partition("/")[0], model.lower())):
        if rules := tools.by_provider.get(key):
            if rules.profile:
                yield Stage(f"{name}, byProvider {key}", (*PROFILES[rules.profile], *rules.also_allow))
            yield _stage(f"{name}, byProvider {key}", rules)


def _sender_rules(config: Config, session: Session, origin: Origin) -> Iterator[tuple[str, ToolRules]]:
    user_id = origin.asker.removeprefix(f"{DISCORD}:")  # a bare id in the config is one of Discord's
    for by_sender in (
        config.tools.tools_by_sender,
        agent_of(config, session).tools.tools_by_sender,
        *policy_of(config, decode_route(origin.route)).tool_rules_by_sender,
    ):
        if rules := by_sender.get(user_id) or by_sender.get("*"):
            yield "toolsBySender", rules


def _stage(name: str, rules: ToolRules) -> Stage:
    """Denying `message` stops reading too, as in OpenClaw, unless the same rules name `discord_read`."""
    stops_reading = matches("message", rules.deny) and "discord_read" not in _named([rules])
    return Stage(name, rules.allow or None, (*rules.deny, "discord_read") if stops_reading else rules.deny)

"""`agents`: the defaults, and each agent as it is written."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, model_validator

from bot.config.schema.base import (
    Amount,
    Count,
    LowerName,
    Name,
    Positive,
    Range,
    Section,
    flattened,
    renamed,
    section,
)
from bot.config.schema.cron import Zone
from bot.config.schema.exec import Sandbox
from bot.config.schema.ids import DistinctKeys, OneChannelId, OneGuildId
from bot.config.schema.tools import AgentTools
from bot.core.thinking import Thinking


def _safe_in_keys_and_paths(agent_id: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", agent_id):
        raise ValueError("must be 1 to 64 letters, digits, - or _, and start with a letter or a digit")
    return agent_id


def _without_control_characters(folder: str) -> str:
    if re.search(r"[\x00-\x1f]", folder):
        raise ValueError("has a control character; separate folders with /, not with a backslash")
    return folder


def _as_choice(written: object) -> object:
    if isinstance(written, str):
        return {"primary": written}
    if not isinstance(written, dict):
        raise ValueError('must be "provider/id", an alias, or {primary, fallbacks}')
    return written


Folder = Annotated[Name, AfterValidator(_without_control_characters)]
AgentId = Annotated[LowerName, AfterValidator(_safe_in_keys_and_paths)]


class ModelChoice(Section):
    primary: Name | None = None
    fallbacks: tuple[Name, ...] | None = None


class ModelAlias(Section):
    alias: Name | None = None


class ModelPolicy(Section):
    allow: tuple[Name, ...] = ()


class Compaction(Section):
    model: Name | None = None


class Budget(Section):
    """0 turns a limit off."""

    model_calls_per_run: Count = 200
    model_calls_per_tree: Count = 1000
    tasks_per_tree: Count = 100
    usd_per_tree: Amount = 20
    usd_per_day: Amount = 50
    usd_per_person_per_day: Amount | None = None


class AgentSubagents(Section):
    """The sub-agent settings that an agent can have of its own."""

    model: Name | None = None
    thinking: Thinking | None = None
    allow_agents: tuple[LowerName, ...] | None = None
    require_agent_id: StrictBool = False
    delegation_mode: Literal["suggest", "prefer"] = "suggest"

    @classmethod
    def respell(cls, written: dict[str, Any]) -> dict[str, Any]:
        return renamed(flattened(written, "model"), {"model.primary": "model"})


class Subagents(AgentSubagents):
    max_concurrent: Positive = 8
    max_children_per_agent: Annotated[int, Range(1, 20)] = 5
    max_spawn_depth: Annotated[int, Range(1, 5)] = 1
    archive_after_minutes: Amount = 60
    run_timeout_seconds: Amount = 0
    announce_timeout_ms: Positive = 120_000
    announce_to: OneChannelId | None = None


class Defaults(Section):
    model: Annotated[ModelChoice, BeforeValidator(_as_choice)] = section()
    models: dict[Name, ModelAlias] = Field(default_factory=dict)
    model_policy: ModelPolicy = section()
    workspace: Folder | None = None
    workspace_guild: OneGuildId | None = None
    timeout_seconds: Amount | None = None  # chat turns and the command line have different defaults
    max_concurrent: Positive = 8
    thinking_default: Thinking | None = None
    skills: tuple[Name, ...] | None = None  # None is all
    user_timezone: Zone | None = None  # None is the machine's
    bootstrap_max_chars: Positive = 12_000
    bootstrap_total_max_chars: Positive = 60_000
    budget: Budget = section()
    compaction: Compaction = section()
    sandbox: Sandbox = section()
    subagents: Subagents = section()


class Identity(Section):
    name: Name | None = None


class AgentGroupChat(Section):
    mention_patterns: tuple[str, ...] | None = None  # None stands for those under `messages`


class AgentAuth(Section):
    isolated: StrictBool = False


class AcpRuntime(Section):
    agent: LowerName | None = None
    cwd: Folder | None = None


class Runtime(Section):
    type: Literal["embedded", "acp"] = "embedded"
    acp: AcpRuntime = section()

    def harness_of(self, agent_id: str) -> str:
        return (self.acp.agent or agent_id) if self.type == "acp" else ""


class AgentEntry(Section):
    default: StrictBool = False
    name: Name | None = None
    identity: Identity = section()
    group_chat: AgentGroupChat = section()
    workspace: Folder | None = None
    workspace_guild: OneGuildId | None = None
    agent_dir: Folder | None = None
    model: Annotated[ModelChoice, BeforeValidator(_as_choice)] = section()
    thinking_default: Thinking | None = None
    budget: Budget = section()
    subagents: AgentSubagents = section()
    sandbox: Sandbox = section()
    tools: AgentTools = section()
    skills: tuple[Name, ...] | None = None
    auth: AgentAuth = section()
    runtime: Runtime = section()


class ListedAgent(AgentEntry):
    id: AgentId


class Agents(Section):
    ownership: Literal["explicit"] | None = None  # if set, what no binding matches reaches no agent
    defaults: Defaults = section()
    list: tuple[ListedAgent, ...] = ()
    entries: Annotated[dict[AgentId, AgentEntry], DistinctKeys] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _at_least_one(cls, written: Any) -> Any:
        if isinstance(written, dict) and not written.get("list") and written.get("entries", {}) == {}:
            return written | {"entries": {"main": {}}}
        return written

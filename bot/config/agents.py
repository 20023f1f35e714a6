"""Agents as they run: each one's own settings over the defaults."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from os.path import realpath
from pathlib import Path
from typing import TypeVar

from bot.config.locations import expand
from bot.config.model_names import ModelNames
from bot.config.problems import KeyPath, Problems
from bot.config.schema.agents import (
    AgentEntry,
    Agents,
    AgentSubagents,
    Budget,
    Defaults,
    ModelChoice,
    Subagents,
)
from bot.config.schema.base import overlaid
from bot.config.schema.exec import Sandbox
from bot.config.schema.tools import AgentTools
from bot.core.thinking import Thinking

DEFAULTS = ("agents", "defaults")

A = TypeVar("A", bound=AgentSubagents)


@dataclass(frozen=True, slots=True)
class Agent:
    id: str
    name: str
    workspace: Path
    workspace_guild: str | None  # the server that has it, if the config names one
    agent_dir: Path
    models: tuple[str, ...]  # "provider/id": the primary, then its fallbacks
    thinking: Thinking | None
    budget: Budget
    subagents: Subagents
    sandbox: Sandbox
    tools: AgentTools  # only its own: the global rules are an earlier stage of the policy
    skills: tuple[str, ...] | None  # None is all
    harness: str  # the coding agent that does its tasks, if it is not the bot's own loop


@dataclass(frozen=True, slots=True)
class Declared:
    """An agent of the file, with its folders worked out."""

    id: str
    path: KeyPath
    entry: AgentEntry
    workspace: Path
    agent_dir: Path


def declare_agents(
    agents: Agents, *, file: Path, state_dir: Path, environ: Mapping[str, str], problems: Problems
) -> list[Declared]:
    """The default agent comes first."""

    def folder(written: str | None, otherwise: str | Path) -> Path:
        return expand(written or otherwise, environ, beside=file.parent)

    shared = folder(agents.defaults.workspace, state_dir / "workspace")
    declared: list[Declared] = []
    for agent_id, (path, entry) in _entries(agents, problems).items():
        own = (entry.runtime.type == "acp" and entry.runtime.acp.cwd) or entry.workspace
        workspace = folder(own, f"{shared}-{agent_id}" if declared else shared)
        agent_dir = folder(entry.agent_dir, state_dir / "agents" / agent_id / "agent")
        declared.append(Declared(agent_id, path, entry, workspace, agent_dir))
    return declared


def check_workspaces(declared: Sequence[Declared], private: Iterable[Path], problems: Problems) -> None:
    """An agent that could write to a file of the config could give itself any right."""
    places = [Path(realpath(place)) for place in (*private, *(agent.agent_dir for agent in declared))]
    held_by = {folder: place for place in reversed(places) for folder in (place, *place.parents)}
    for agent in declared:
        if exposed := held_by.get(agent.workspace.resolve()):
            problems.error(
                _key_of_workspace(agent),
                f"holds {exposed}, which the agent must not reach; choose a folder of its own",
            )


def _key_of_workspace(agent: Declared) -> KeyPath:
    if agent.entry.runtime.type == "acp" and agent.entry.runtime.acp.cwd:
        return (*agent.path, "runtime", "acp", "cwd")
    return (*(agent.path if agent.entry.workspace else DEFAULTS), "workspace")


def _entries(agents: Agents, problems: Problems) -> dict[str, tuple[KeyPath, AgentEntry]]:
    entries: dict[str, tuple[KeyPath, AgentEntry]] = {
        agent_id: (("agents", "entries", agent_id), entry) for agent_id, entry in agents.entries.items()
    }
    for index, listed in enumerate(agents.list):
        if listed.id in entries:
            problems.error(("agents", "list", index, "id"), f'another agent is already called "{listed.id}"')
        entries.setdefault(listed.id, (("agents", "list", index), listed))
    marked = [agent_id for agent_id, (_, entry) in entries.items() if entry.default]
    for agent_id in marked[1:]:
        problems.error((*entries[agent_id][0], "default"), f'"{marked[0]}" is already the default agent')
    return {agent_id: entries[agent_id] for agent_id in (*marked, *entries)}


class AgentResolver:
    """Checks the models and agents that agents name, and merges the defaults in."""

    def __init__(self, defaults: Defaults, ids: list[str], names: ModelNames, problems: Problems) -> None:
        self._ids = ids
        self._names = names
        self._problems = problems
        self._primary, self._fallbacks = self._choice(defaults.model, DEFAULTS)
        self._primary = self._primary or names.first_usable()
        summariser = self._model(defaults.compaction.model, (*DEFAULTS, "compaction", "model"))
        self.defaults = defaults.model_copy(
            update={
                "compaction": defaults.compaction.model_copy(update={"model": summariser}),
                "subagents": self._subagents(defaults.subagents, DEFAULTS),
            }
        )

    def resolve(self, declared: Declared) -> Agent:
        entry = declared.entry
        primary, fallbacks = self._choice(entry.model, declared.path)
        if primary is None:
            primary = self._primary
            fallbacks = self._fallbacks if entry.model.fallbacks is None else fallbacks
        return Agent(
            id=declared.id,
            name=entry.identity.name or entry.name or declared.id,
            workspace=declared.workspace,
            workspace_guild=entry.workspace_guild or self.defaults.workspace_guild,
            agent_dir=declared.agent_dir,
            models=tuple(dict.fromkeys([primary, *fallbacks])) if primary else (),
            thinking=entry.thinking_default or self.defaults.thinking_default,
            budget=overlaid(self.defaults.budget, entry.budget),
            subagents=overlaid(self.defaults.subagents, self._subagents(entry.subagents, declared.path)),
            sandbox=overlaid(self.defaults.sandbox, entry.sandbox),
            tools=entry.tools,
            skills=self.defaults.skills if entry.skills is None else entry.skills,
            harness=entry.runtime.harness_of(declared.id),
        )

    def _model(self, name: str | None, path: KeyPath) -> str | None:
        return name and self._names.require(name, path)

    def _choice(self, choice: ModelChoice, owner: KeyPath) -> tuple[str | None, list[str]]:
        primary = self._model(choice.primary, (*owner, "model"))
        return primary, [
            self._names.require(name, (*owner, "model", "fallbacks", index))
            for index, name in enumerate(choice.fallbacks or ())
        ]

    def _subagents(self, subagents: A, owner: KeyPath) -> A:
        for index, agent_id in enumerate(subagents.allow_agents or ()):
            if agent_id not in (*self._ids, "*"):
                self._problems.error(
                    (*owner, "subagents", "allowAgents", index),
                    f'"{agent_id}" is not an agent; use {", ".join(self._ids)} or "*"',
                )
        model = self._model(subagents.model, (*owner, "subagents", "model"))
        return subagents.model_copy(update={"model": model}) if model else subagents

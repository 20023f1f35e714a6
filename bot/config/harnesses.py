"""The programs of outside coding agents: the built-in ones, under what the admin has written."""

import os
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from bot.config.agents import Declared
from bot.config.problems import KeyPath, Problems
from bot.config.schema.acp import Acp, Program

# How each speaks ACP, and its npm package.
_BUILT_IN = {
    "claude": ("claude-agent-acp", "@agentclientprotocol/claude-agent-acp"),
    "codex": ("codex-acp", "@agentclientprotocol/codex-acp"),
    "gemini": ("gemini --acp", "@google/gemini-cli"),
    "opencode": ("opencode acp", "opencode-ai"),
    "droid": ("droid exec --output-format acp", "droid"),
}


@dataclass(frozen=True, slots=True)
class Harness:
    name: str
    command: str
    args: tuple[str, ...]
    variables: Mapping[str, str] = field(repr=False)
    auth_method: str | None
    remedy: str  # for a program that is missing

    def locate(self) -> str | None:
        found = shutil.which(os.path.expanduser(self.command), path=self.variables.get("PATH"))  # noqa: PTH111
        return found and os.path.abspath(found)  # noqa: PTH100 (a link's own name can matter to a program)

    @property
    def absence(self) -> str:
        return f"The program of the coding agent {self.name}, {self.command}, was not found."


def allowed_harnesses(acp: Acp) -> dict[str, Harness]:
    return {
        name: _harness(name, acp.agents.get(name) or Program())
        for name in (*_BUILT_IN, *acp.agents)
        if not acp.allowed_agents or not {name, "*"}.isdisjoint(acp.allowed_agents)
    }


def check_harnesses(acp: Acp, agents: Iterable[Declared], problems: Problems) -> None:
    for name, program in acp.agents.items():
        if not (program.command or name in _BUILT_IN):
            problems.error(("acp", "agents", name, "command"), "is needed, as this agent is not built in")
    named: dict[KeyPath, str | None] = {("acp", "defaultAgent"): acp.default_agent}
    named |= {(*it.path, "runtime"): it.entry.runtime.harness_of(it.id) for it in agents}
    for path, wanted in named.items():
        if acp.is_on and wanted and wanted not in (*_BUILT_IN, *acp.agents):
            problems.error(path, f'"{wanted}" is not built in; give its command in acp.agents.{wanted}')


def _harness(name: str, program: Program) -> Harness:
    if program.command:
        command, args, remedy = program.command, [], f"Install it, or correct acp.agents.{name}.command."
    else:
        line, package = _BUILT_IN[name]
        (command, *args), remedy = line.split(), f"Install it with `npm install --global {package}`."
    variables = {key: value.get_secret_value() if value else "" for key, value in program.env.items()}
    given = tuple(args) if program.args is None else program.args
    return Harness(name, command, given, variables, program.auth_method, remedy)

"""From what a model wrote to where it runs, as what, and whether a person must allow it first."""

import asyncio
import math
import os
import re
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import AfterValidator, Field

from bot.config.schema.exec import Exec
from bot.core.arguments import Arguments
from bot.core.errors import Refused, UserError
from bot.core.markdown import shorten
from bot.core.questions import Question
from bot.host import git_wrapper, sandbox
from bot.host.environment import clean_environment, passed_on
from bot.subagents.caller import Caller
from bot.tools import redacted
from bot.tools.shell import rules
from bot.tools.shell.allowlist import find_program, listed_call


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("cannot hold a NUL character")
    return text


# Linux takes 128 KiB for one argument, and a character can be four bytes.
Argument = Annotated[str, Field(max_length=30_000), AfterValidator(_without_nul)]
VariableName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,99}$")]


class Command(Arguments):
    ignored = ("yieldMs", "pty", "host", "ask", "security", "node", "description")
    parameter_aliases: ClassVar = {
        "workdir": ("cwd", "workingDirectory"),
        "timeout": ("timeoutSeconds",),
        "background": ("runInBackground", "isBackground"),
    }

    command: Argument
    workdir: str = "."
    env: dict[VariableName, Argument] = Field(default_factory=dict, max_length=50)
    timeout: float = Field(0, ge=0, description="Seconds")
    background: bool = Field(False, description="Return a sessionId for `process`. Ends when your work does")
    elevated: bool = Field(False, description="Ask to run outside the sandbox")


@dataclass(frozen=True, slots=True)
class Plan:
    argv: list[str]
    workdir: Path
    writable: tuple[Path, ...]
    environment: Mapping[str, str]
    seconds: float
    on_host: bool
    question: Question | None


async def plan(caller: Caller, command: Command) -> Plan:
    redacted.check_command(command.command, *command.env.values())
    settings = rules.settings_of(caller.config, caller.agent)
    on_host = await _runs_on_host(caller, elevated=command.elevated)
    return await asyncio.to_thread(_plan, caller, command, settings, on_host=on_host)


async def _runs_on_host(caller: Caller, *, elevated: bool) -> bool:
    place = rules.place_of(caller.config, caller.agent, caller.session.key)
    if place == "host":
        return True
    why_no_sandbox = await sandbox.why_unusable(caller.holdings)
    if why_no_sandbox and place == "sandbox":
        raise Refused(f"Commands must run in the sandbox, but {why_no_sandbox}. `doctor` has the fix.")
    if why_no_sandbox:
        return True
    may_leave = caller.config.tools.elevated.enabled and caller.agent.tools.elevated.enabled
    if elevated and (place == "sandbox" or not may_leave):
        raise Refused("No command can leave the sandbox here. Do without `elevated`.")
    return elevated


def _plan(caller: Caller, command: Command, settings: Exec, *, on_host: bool) -> Plan:
    start = command.workdir if on_host else _start_in_sandbox(caller, command)
    workdir, mode = _workdir(caller, start), rules.mode_of(settings, on_host=on_host)
    environment = (clean_environment() if on_host else sandbox.ENVIRONMENT) | passed_on(settings.pass_env)
    listed = None
    if mode in ("allowlist", "ask") and not command.env:  # a variable can make any program run another
        workspaces = (agent.workspace.resolve() for agent in caller.config.agents_by_id.values())
        writable = (*caller.reach.writable, *workspaces)
        listed = listed_call(
            command.command, settings.allowlist, search_path=environment["PATH"], writable=writable
        )
    if not listed and mode in ("allowlist", "deny"):
        raise Refused(
            f"Only these programs can run: {shorten(', '.join(settings.allowlist), 600) or 'none'}. "
            "Call one at a time, with no chaining, redirection, substitution, wildcards or variables."
        )
    question = None if listed or mode == "full" else _question(command, workdir, on_host=on_host)
    seconds = min(filter(None, (command.timeout, settings.timeout_seconds)), default=math.inf)
    argv = listed or _in_a_shell(command)
    if on_host and not settings.trust_repositories:
        is_git = Path(argv[0]).name == "git"
        git = argv[0] if is_git else find_program("git", environment["PATH"])
        environment = git_wrapper.guarded(environment, str(git) if git else None)
        argv = [f"{git_wrapper.FOLDER}/git", *argv[1:]] if is_git else argv
    return Plan(argv, workdir, caller.reach.writable, environment, seconds, on_host, question)


def _start_in_sandbox(caller: Caller, command: Command) -> str:
    """Where it starts decides which folder it can write, and models often use `cd` in place of `workdir`."""
    beside = caller.reach.beside
    if not (command.workdir == "." and beside and beside.shared in caller.reach.writable):
        return command.workdir
    goes_there = re.match(rf"""\s*cd\s+["']?{re.escape(str(beside.shared))}[/"'\s;&]""", command.command)
    return str(beside.shared) if goes_there else "."


def _workdir(caller: Caller, written: str) -> Path:
    reach = caller.reach
    reach.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (workdir := reach.locate(written)).is_dir():
        raise UserError(f"workdir: {shorten(written, 200)} is not a folder.")
    return workdir


def _in_a_shell(command: Command) -> list[str]:
    """The model's variables are set last, so that they reach neither bubblewrap nor the watchdog."""
    shell = [shutil.which("bash", path=os.defpath) or "/bin/sh", "-c", "--", command.command]
    settings = [f"{name}={value}" for name, value in command.env.items()]
    return ["/usr/bin/env", *settings, *shell] if settings else shell


def _question(command: Command, workdir: Path, *, on_host: bool) -> Question:
    exports = (f"export {name}={shlex.quote(value)}" for name, value in command.env.items())
    return Question(
        f"run a command {'on the host' if on_host else 'in the sandbox'}",
        "\n".join([f"cd {shlex.quote(str(workdir))}", *exports, command.command]),
        "tools.exec.mode",
    )

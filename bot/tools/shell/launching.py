"""From a plan to the program that is started: in its sandbox, and under its limits."""

import asyncio
from functools import partial
from pathlib import Path
from typing import NamedTuple

from bot.host import sandbox
from bot.host.file_watch import FileWatch
from bot.host.mounts import guarded_files, is_inside, make_mount_points
from bot.host.processes import Guard, Limits
from bot.host.resources import Resources
from bot.sessions.reach import MEMORY, PROMPT_FILES, SKILLS, in_workspaces
from bot.subagents.caller import Caller
from bot.tools.shell import rules
from bot.tools.shell.planning import Plan


class Launch(NamedTuple):
    argv: list[str]
    cwd: Path
    limits: Limits
    resources: Resources


async def prepare(caller: Caller, plan: Plan) -> Launch:
    config = caller.config
    folders = (plan.workdir, config.state_dir) if plan.on_host else plan.writable
    resources = Resources(caller.holdings, rules.settings_of(config, caller.agent), config.state_dir, folders)
    if plan.on_host:
        return Launch(plan.argv, plan.workdir, Limits(plan.seconds, guards=[resources.applied]), resources)
    argv, watch = await asyncio.to_thread(_sandboxed, caller, plan, caller.holdings.shared(FileWatch))
    return Launch(argv, Path("/"), Limits(plan.seconds, guards=[resources.applied, watch]), resources)


def _sandboxed(caller: Caller, plan: Plan, files: FileWatch) -> tuple[list[str], Guard]:
    config = caller.config
    make_mount_points(caller.reach)
    guarded = guarded_files(caller.reach)
    reach = caller.reach  # as it is now, since any later change shows in `guarded`
    skills = [it for it in in_workspaces(config, SKILLS) if it in guarded]
    watch = partial(
        files.watching,
        paths={step for path in guarded for step in (path, *path.parents) if is_inside(reach, step)},
        folders=[*skills, *(folder for it in skills for folder in it.glob("*/"))],  # a link may be added
        is_unchanged=lambda: guarded_files(caller.reach) == guarded,
    )
    argv = sandbox.wrap(
        plan.argv,
        reach,
        workdir=plan.workdir,
        network=caller.agent.sandbox.network,
        private=(
            *(config.state_dir, config.path, *config.sources.stamps),
            *(folder for it in config.agents_by_id.values() for folder in (it.agent_dir, it.workspace)),
        ),
        # Replacing one of these would lay it open in other people's sandboxes.
        pinned=in_workspaces(config, *PROMPT_FILES, SKILLS, MEMORY),
        keeps_environment=True,
    )
    return argv, watch

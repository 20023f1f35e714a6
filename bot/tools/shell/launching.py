"""From a plan to the program that is started: in its sandbox, and under its limits."""

import asyncio
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from bot.host import sandbox
from bot.host.file_watch import FileWatch
from bot.host.mounts import guarded_files, is_inside, make_mount_points
from bot.host.processes import Ending, Guard, Limits
from bot.host.resources import Resources
from bot.sessions.audience import audience_of
from bot.sessions.reach import GIT, SKILLS, Reach, in_workspaces
from bot.subagents.caller import Caller
from bot.tools.shell import rights, rules
from bot.tools.shell.planning import Plan


class Launch(NamedTuple):
    """A command that is ready to start."""

    argv: list[str]
    cwd: Path
    limits: Limits
    resources: Resources
    reach: Reach | None = None  # of its sandbox

    def explain(self, command: str, ending: Ending, output: str) -> Iterator[str]:
        """Says which of our limits and guards it has met."""
        yield from self.resources.limits_reached(ending, output)
        yield from rights.hints(self.reach, command, output) if self.reach else ()


async def prepare(caller: Caller, plan: Plan) -> Launch:
    config = caller.config
    folders = (plan.workdir, config.state_dir) if plan.on_host else plan.writable
    resources = Resources(caller.holdings, rules.settings_of(config, caller.agent), config.state_dir, folders)
    if plan.on_host:
        return Launch(plan.argv, plan.workdir, Limits(plan.seconds, guards=[resources.applied]), resources)
    lasting = partial(
        rights.while_audience_lasts, caller, audience_of(config, caller.session, caller.origin).key
    )
    files, histories = caller.holdings.shared(FileWatch), await rights.open_histories(caller)
    reach, watch = await asyncio.to_thread(_watched_reach, caller, plan, histories, files)
    argv = await asyncio.to_thread(_sandboxed, caller, plan, reach)
    limits = Limits(plan.seconds, guards=[resources.applied, watch, lasting])
    return Launch(argv, Path("/"), limits, resources, reach)


def _watched_reach(
    caller: Caller, plan: Plan, histories: Collection[Path], files: FileWatch
) -> tuple[Reach, Guard]:
    present = partial(rights.reach_in_sandbox, caller, plan.workdir, histories)
    make_mount_points(first := present())
    guarded = guarded_files(first)
    reach = present()  # again, so that any change from here on differs from `guarded`
    skills = [it for it in in_workspaces(caller.config, SKILLS) if it in guarded]
    return reach, partial(
        files.watching,
        paths={step for path in guarded for step in (path, *path.parents) if is_inside(reach, step)},
        folders=[*skills, *(folder for it in skills for folder in it.glob("*/"))],  # a link may be added
        is_unchanged=lambda: guarded_files(present()) == guarded,
    )


def _sandboxed(caller: Caller, plan: Plan, reach: Reach) -> list[str]:
    config = caller.config
    return sandbox.wrap(
        plan.argv,
        reach,
        workdir=plan.workdir,
        network=caller.agent.sandbox.network,
        private=(
            *(config.state_dir, config.path, *config.sources.stamps),
            *(folder for it in config.agents_by_id.values() for folder in (it.agent_dir, it.workspace)),
        ),
        git_folders=[it for it in in_workspaces(config, GIT) if is_inside(reach, it)],
        keeps_environment=True,
    )

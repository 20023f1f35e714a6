"""Anyone may have written what a command runs. So a sandbox has a member's rights, and approvers are told."""

import asyncio
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from bot.config.config import Config
from bot.config.sources import Stamp, stamp_of
from bot.core.routes import LOCAL_ASKER, user_id_of
from bot.host import processes, sandbox
from bot.host.processes import Process
from bot.sessions.audience import TEAM, admits_members, audience_of
from bot.sessions.reach import GIT, Reach, owners_notes, prompt_paths, real, trusted_folders
from bot.sessions.worktree_paths import worktree_of
from bot.subagents.caller import Caller
from storage import folder_changes

MAX_SEARCH_SECONDS = 10
MAX_NAMED = 3

# Prints something if the index or any commit, even an abandoned one, has something at one of the paths.
_SEARCH_HISTORY = r"""
set -e -o pipefail
git() { command git --no-replace-objects -c core.fsmonitor=false -c protocol.allow=never "$@"; }
for path; do
  {
    git ls-files --stage -- ":(literal)$path" | cut -d ' ' -f 2
    git cat-file --batch-all-objects --unordered --batch-check='%(objecttype) %(objectname)' |
      path=$path awk '$1 == "commit" { print $2 ":" ENVIRON["path"] }'
  } | git cat-file --batch-check='%(objectsize)' | awk '/^[1-9][0-9]*$/'
done
"""


class Histories:
    """Knows which repositories have never held the notes. One is searched again only when it has changed."""

    def __init__(self) -> None:
        self._known: dict[Path, tuple[object, bool]] = {}

    async def is_free_of(self, git_folder: Path, notes: Sequence[Path]) -> bool:
        """In doubt, it is not."""
        stamps = await asyncio.to_thread(_stamps, git_folder)
        if not stamps:
            return stamps is not None
        state = notes, stamps
        if git_folder not in self._known or self._known[git_folder][0] != state:
            self._known[git_folder] = state, await _search(git_folder, notes)
        return self._known[git_folder][1]

    async def close(self) -> None:
        self._known.clear()


def _stamps(git_folder: Path) -> list[Stamp | None] | None:
    """They change with any object that is added. Empty if there is none, and None if they are elsewhere."""
    if real(git_folder) != git_folder or git_folder.is_file():
        return None
    folders = list(git_folder.glob("objects/*"))
    return [stamp_of(it) for it in (git_folder / "index", *folders)] if folders else []


async def _search(git_folder: Path, notes: Sequence[Path]) -> bool:
    paths = [str(it.relative_to(git_folder.parent)) for it in notes if it.is_relative_to(git_folder.parent)]
    argv = ["env", f"GIT_DIR={git_folder}", "bash", "-c", _SEARCH_HISTORY, "bash", *paths]
    reach = Reach(git_folder, (git_folder,), ())
    argv = await asyncio.to_thread(sandbox.wrap, argv, reach, workdir=git_folder.parent)
    ending, found, _ = await processes.run(argv, cwd=Path("/"), seconds=MAX_SEARCH_SECONDS)
    return ending == 0 and not found


async def open_histories(caller: Caller) -> list[Path]:
    """The git folders around the notes that an owner's sandbox shows all the same, as they hold none."""
    if not caller.is_owner:
        return []
    notes, histories = await asyncio.to_thread(_notes_and_histories, caller.config)
    readable, known = caller.reach.readable, caller.holdings.shared(Histories)
    in_reach = [it for it in histories if any(map(it.is_relative_to, readable))]
    return [it for it in in_reach if await known.is_free_of(it, notes)]


def reach_in_sandbox(caller: Caller, workdir: Path, shown: Collection[Path]) -> Reach:
    """An owner's can still change the workspace's own repository. `shown` is from `open_histories`."""
    config, reach = caller.config, caller.reach
    if not caller.is_owner:
        return reach
    notes, histories = _notes_and_histories(config)
    closed = [it for it in histories if it not in shown]
    if worktree := worktree_of(config, caller.session):
        inside = (
            it.relative_to(worktree.repository) for it in notes if it.is_relative_to(worktree.repository)
        )
        notes += filter(Path.exists, [worktree.root / it for it in inside])
    # No member can have written in a trusted folder, so a command that starts in one may change it.
    own = (workdir, *reach.writable)
    trusted = [it for it in trusted_folders(config) if not any(path.is_relative_to(it) for path in own)]
    reach = replace(
        reach,
        writable=tuple(it for it in reach.writable if not any(map(it.is_relative_to, closed))),
        hidden=tuple(it for it in reach.hidden if it not in shown),
    )
    reach = _keeping_private(caller, reach, worktree.repository if worktree else workdir)
    return reach.hiding((*notes, *closed)).protecting((*prompt_paths(config), *trusted))


def _keeping_private(caller: Caller, reach: Reach, project: Path) -> Reach:
    """No sandbox both reads a private folder and writes the workspace, where members read along."""
    config, workspace = caller.config, real(caller.agent.workspace)
    if workspace not in reach.readable or not admits_members(config):
        return reach
    audience = audience_of(config, caller.session, caller.origin)
    if audience.key == TEAM or audience.server:
        return reach
    if not project.is_relative_to(workspace):
        return reach.protecting([workspace])
    worktree = worktree_of(config, caller.session)
    shared = (workspace, worktree.root) if worktree else (workspace,)
    readable, writable = (
        tuple(it for it in folders if any(map(it.is_relative_to, shared)))
        for folders in (reach.readable, reach.writable)
    )
    return replace(reach, readable=readable, writable=writable)


@contextmanager
def while_audience_lasts(caller: Caller, audience: str, process: Process) -> Iterator[Sequence[str]]:
    """Ends a sandbox when its channel is restricted or opened, since it has the folders of before."""

    def check() -> None:
        if audience_of(caller.config, caller.session, caller.origin).key != audience:
            process.cut("audience")

    listeners = caller.config.places.listeners
    listeners.add(check)
    try:
        check()
        yield ()
    finally:
        listeners.discard(check)


async def other_writers(caller: Caller, command: str, workdir: Path) -> str:
    """Mentions those who have written in the folders that a command starts in or names, for its approver.

    An owner's own changes and the machine's user's are left out.
    """
    worktree = worktree_of(caller.config, caller.session)
    places = (workdir, worktree.repository) if worktree else (workdir,)
    folders = [
        it
        for it in caller.reach.readable
        if it.name in command or any(at.is_relative_to(it) for at in places)
    ]
    assert caller.store
    askers = await caller.store.read(
        lambda tx: {it for at in folders for it in folder_changes.writers(tx, str(at))}
    )
    others = sorted(askers - {LOCAL_ASKER, caller.origin.asker if caller.is_owner else ""})
    more = f" and {len(others) - MAX_NAMED} more" if len(others) > MAX_NAMED else ""
    return ", ".join(f"<@{user_id_of(asker)}>" for asker in others[:MAX_NAMED]) + more


def hints(reach: Reach, command: str, output: str) -> Iterator[str]:
    """What explains a result that would else mislead."""
    hidden = {path.name for path in reach.hidden}
    if "MEMORY.md" in hidden and re.search(r"(?<!\w)MEMORY\.md", command):
        yield "In the sandbox, the workspace's MEMORY.md is always empty. An owner's file tools can reach it."
    if reach.beside and reach.beside.is_workspace:
        own, workspace, _ = reach.beside
        if workspace in reach.protected and "Read-only file system" in output:
            yield f"To change the workspace from here, give a workdir in {workspace}."
        if own not in reach.readable and "No such file" in output:
            yield f"A command that starts in the workspace cannot see {own}. The file tools reach both."
    if GIT in hidden and "not a git repository" in output:
        yield "The sandbox hides the workspace's own .git while that may hold the owners' notes."


def _notes_and_histories(config: Config) -> tuple[list[Path], list[Path]]:
    paths = owners_notes(config)
    return [it for it in paths if it.name != GIT], [it for it in paths if it.name == GIT]

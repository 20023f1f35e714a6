"""Making and removing worktrees. Either can be cut off anywhere, and is then simply done again."""

import asyncio
import shutil
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from bot.core.errors import Refused, UserError
from bot.sessions import folders
from bot.sessions.reach import reach_of, real
from bot.sessions.worktree_paths import Worktree, own_worktree, worktree_of
from bot.subagents.worktrees import archiving, diffs
from bot.subagents.worktrees.git import Git, Surroundings, git_for
from bot.subagents.worktrees.record import Record
from storage import sessions
from storage.tables import Origin, Session


class Locks(defaultdict[Path, asyncio.Lock]):
    """By repository: git trips over a worktree that another git has half made."""

    def __init__(self) -> None:
        super().__init__(asyncio.Lock)

    async def close(self) -> None:
        self.clear()


async def prepare(bot: Surroundings, session: Session, origin: Origin) -> None:
    """Makes the session's worktree, if it is to have one and that is not there."""
    if not session.worktree_of:
        return
    config, worktree = bot.config, worktree_of(bot.config, session)
    if not worktree or worktree.root not in reach_of(config, session, origin).writable:
        raise Refused("This sub-agent works on a repository that is out of reach for this request.")
    if not own_worktree(config, session):
        if not worktree.root.is_dir():
            raise UserError("The worktree that it shared with its requester is gone. Spawn a new sub-agent.")
        return
    git = await git_for(bot, session, origin, worktree)
    async with bot.holdings.shared(Locks)[worktree.repository]:
        if worktree.root.is_dir() and (record := Record.read(worktree.record)) and record.base:
            await record.update(kept=False)
            return
        above = worktree_of(config, await bot.store.read(sessions.get, str(session.requester_key)))
        is_source = above and above.repository == worktree.repository and above.root.is_dir()
        record = Record(worktree, session.key)
        await record.update()  # first, so that whatever is left of it can be found
        await asyncio.to_thread(clear, worktree)
        worktree.root.mkdir(mode=0o700)
        base = await _copy(git, worktree, above if is_source else None)
        if earlier := await diffs.latest(bot, session):
            await _restore(git, worktree, earlier)
        if not (folder := Path(session.folder)).is_dir():
            raise UserError(f"Git holds nothing in {folder.relative_to(worktree.root)}. Give another cwd.")
        await record.update(base=base)
        await asyncio.to_thread(archiving.bring_back, worktree)


def clear(worktree: Worktree) -> None:
    """`git worktree prune` would also take every worktree that the sandbox does not show."""
    for folder in (worktree.root, worktree.own_git):
        if real(folder) == folder and folder.is_dir():
            archiving.allow_removal(folder)
            shutil.rmtree(folder)


async def _copy(git: Git, worktree: Worktree, above: Worktree | None) -> str:
    """Checks out the files as the requester sees them, and returns the commit that holds just those."""
    files, git_folder = (above.root, above.own_git) if above else (worktree.repository, worktree.shared_git)
    source = git.at(git_folder, files)
    if not (base := await source.text("rev-list", "--ignore-missing", "--max-count=1", "HEAD", "--")):
        raise UserError(f"{worktree.repository} has no commit yet. Make one, or leave out worktree.")
    # Locked, or a `git gc` in a sandbox that does not show it would prune it.
    await source.text("worktree", "add", "--detach", "--no-checkout", "--lock", str(worktree.root), base)
    tree = await git.at(worktree.own_git, files).snapshot()
    if tree != await git.text("rev-parse", f"{base}^{{tree}}"):
        base = await git.text("commit-tree", "--no-gpg-sign", "-p", base, "-m", "Uncommitted changes", tree)
    await git.text("reset", "--hard", "--no-recurse-submodules", base)
    return base


async def _restore(git: Git, worktree: Worktree, patch: bytes) -> None:
    """Brings back the work of a session that was archived, unless the repository has taken it or moved on."""
    await asyncio.to_thread(folders.replace_file, path := worktree.own_git / "earlier.diff", patch)
    with suppress(UserError):
        await git.text("apply", "--whitespace=nowarn", str(path))

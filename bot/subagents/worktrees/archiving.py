"""Keeps what a worktree's diff leaves out: ignored files, nested repositories and the child's own commits.

The files are moved and not copied, so that neither their size nor a full disk can lose them.
"""

import asyncio
import os
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from loguru import logger

from bot.config.config import Config
from bot.core.errors import UserError
from bot.sessions.reach import GIT
from bot.sessions.worktree_paths import ARCHIVES, Worktree
from bot.subagents.worktrees import diffs
from bot.subagents.worktrees.git import Git, Surroundings, git_for
from bot.subagents.worktrees.record import Record
from storage.folder_changes import KEPT_DAYS, KEPT_SECONDS


async def archive(bot: Surroundings, record: Record) -> None:
    """Takes the worktree's folder away. Where git cannot say what is saved elsewhere, all of it is kept."""
    worktree, saved, commits = record.worktree, set(), b""
    if not worktree.root.is_dir():
        return
    if found := await bot.store.read(diffs.last_task, record.session_key):
        with suppress(UserError):
            git = await git_for(bot, *found, worktree)
            commits = await git.output("format-patch", "--stdout", "--no-textconv", f"{record.base}..HEAD")
            saved = await _saved_elsewhere(git, bot.config, record, await diffs.latest(bot, found[0]))
    folder = worktree.archive / f"{bot.store.clock():.3f}"
    await asyncio.to_thread(_move_out, worktree.root, folder, saved, commits)
    if folder.exists():
        logger.info(
            "What the diff of {} leaves out is kept for {} days in {}.", record.session_key, KEPT_DAYS, folder
        )


def bring_back(worktree: Worktree) -> None:
    """Moves the kept files into a worktree that has been made again, where nothing has taken their place."""
    for files in sorted(worktree.archive.glob("*/files"), reverse=True):
        _merge(files, worktree.root)


def expire(config: Config, now: float) -> None:
    for folder in config.state_dir.glob(f"{ARCHIVES}/*"):
        with suppress(OSError, ValueError):
            if float(folder.name) < now - KEPT_SECONDS:
                allow_removal(folder)
                shutil.rmtree(folder)
                folder.parent.rmdir()


def allow_removal(top: Path) -> None:
    """Some build tools leave read-only folders."""
    top.chmod(0o700)
    for parent, names, _ in os.walk(top):
        for folder in (Path(parent, name) for name in names):
            if not folder.is_symlink():
                folder.chmod(0o700)


async def _saved_elsewhere(git: Git, config: Config, record: Record, saved_diff: bytes) -> set[str]:
    """The files that are as in the first commit, and those in the diff if that is up to date."""
    tree = await git.snapshot()
    then, now = [
        set((await git.output("ls-tree", "-r", "-z", it)).split(b"\0")) for it in (record.base, tree)
    ]
    paths = [entry.partition(b"\t")[2] for entry in then & now]
    if await diffs.compare(git, config, record, tree, "--patch", "--binary") == saved_diff:
        paths += (await diffs.compare(git, config, record, tree, "-r", "-z", "--name-only")).split(b"\0")
    return set(map(os.fsdecode, paths))


def _move_out(root: Path, folder: Path, saved: Collection[str], commits: bytes) -> None:
    folder.mkdir(mode=0o700, parents=True)
    if commits:
        (folder / "commits.patch").write_bytes(commits)
    allow_removal(root)
    root.rename(files := folder / "files")
    for parent, inner, names in os.walk(files, topdown=False):
        links = (it for it in inner if Path(parent, it).is_symlink())
        for path in (Path(parent, it) for it in (*names, *links)):
            if (name := str(path.relative_to(files))) in saved or name == GIT:
                path.unlink()
        if GIT not in Path(parent).relative_to(files).parts:  # a repository needs its empty folders
            _remove_if_empty(Path(parent))
    _remove_if_empty(folder)
    _remove_if_empty(folder.parent)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _merge(source: Path, target: Path) -> None:
    for path in source.iterdir():
        if not os.path.lexists(there := target / path.name):
            path.rename(there)
        elif all(it.is_dir() and not it.is_symlink() for it in (path, there)):
            _merge(path, there)

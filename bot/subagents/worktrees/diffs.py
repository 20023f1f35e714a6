"""Saving a worktree's changes where its requester can read them."""

import asyncio
from contextlib import suppress
from functools import partial
from pathlib import Path

from bot.config.config import Config
from bot.core.errors import UserError
from bot.host.disk import require_room_to_save
from bot.sessions import folders, saved_files
from bot.sessions.reach import owners_notes
from bot.sessions.worktree_paths import diff_name, own_worktree
from bot.subagents.worktrees.git import LARGEST_DIFF, Git, Surroundings, git_for
from bot.subagents.worktrees.record import Record
from storage import runs, sessions, tasks
from storage.tables import Run, Session, Task
from storage.transaction import Transaction


async def take(bot: Surroundings, session: Session, run: Run) -> None:
    """Comes just before an answer is recorded, since that may end the task."""
    if not (run.task_id and own_worktree(bot.config, session)):
        return
    diff, fault = None, ""
    try:
        diff = await save(bot, session, await bot.store.read(tasks.get, run.task_id))
    except UserError as error:
        fault = bot.config.redact(str(error))
    await bot.store.write(_note, run, diff, fault)


async def save(bot: Surroundings, session: Session, task: Task) -> str:
    """Returns the file's path, or "" if the task changed nothing."""
    worktree = own_worktree(bot.config, session)
    if not (worktree and worktree.root.is_dir() and (record := Record.read(worktree.record))):
        raise UserError("The worktree is gone.")
    git = await git_for(bot, session, task, worktree)
    patch = await compare(git, bot.config, record, await git.snapshot(), "--patch", "--binary")
    if not patch or patch == await latest(bot, session, handed_over=True):
        return ""
    requester = await bot.store.read(sessions.get, task.requester_key)
    home_now, name = partial(saved_files.home_of, bot.config, requester, task), diff_name(task)
    async with saved_files.saving(bot.store, home_now, name, source=task.id, record_id=task.id) as home:
        path = saved_files.folder_of(bot.config, home) / name
        try:
            require_room_to_save(bot.config, path.parent, len(patch))
            await asyncio.to_thread(folders.replace_file, path, patch)
        except OSError as error:
            raise UserError(f"{path} cannot be written: {error.strerror}.") from None
    return str(path)


async def compare(git: Git, config: Config, record: Record, tree: str, *options: str) -> bytes:
    """How a tree differs from the worktree's first commit, apart from the owner's notes."""
    repository = record.worktree.repository
    notes = (it for it in owners_notes(config) if it.is_relative_to(repository))
    public = [f":(exclude){it.relative_to(repository)}" for it in notes]
    # Unlike `git diff`, this heeds no setting that would keep the result from applying.
    return await git.output("diff-tree", *options, "-M", record.base, tree, "--", *public)


def last_task(tx: Transaction, session_key: str) -> tuple[Session, Task] | None:
    """The last that started, with its session."""
    last = next((it for it in reversed(tasks.of_child(tx, session_key)) if it.started_at is not None), None)
    return (session, last) if last and (session := sessions.find(tx, session_key)) else None


async def latest(bot: Surroundings, session: Session, *, handed_over: bool = False) -> bytes:
    """The session's newest diff, if its file is still there."""
    for task in reversed(await bot.store.read(tasks.of_child, session.key)):
        if task.diff and (task.status == "succeeded" or not handed_over):
            return await asyncio.to_thread(_read, Path(task.diff))
    return b""


def _read(path: Path) -> bytes:
    with suppress(OSError), folders.opened(path) as stream:
        return stream.read(LARGEST_DIFF)
    return b""


def _note(tx: Transaction, run: Run, diff: str | None, fault: str) -> None:
    tasks.note_diff(tx, str(runs.current(tx, run).task_id), diff, fault)

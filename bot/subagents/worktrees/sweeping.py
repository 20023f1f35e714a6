"""Removing the worktrees of sessions that were archived or deleted."""

import asyncio

from loguru import logger

from bot.core.errors import UserError
from bot.sessions.reach import real
from bot.sessions.worktree_paths import RECORDS
from bot.subagents.worktrees import archiving, diffs, making
from bot.subagents.worktrees.git import Surroundings
from bot.subagents.worktrees.record import Record
from bot.undo import forgetting
from storage import folder_changes, outbox, sessions, tasks
from storage.tables import Session, Task
from storage.transaction import Transaction


async def sweep(bot: Surroundings) -> None:
    for path in real(bot.config.state_dir).glob(RECORDS):
        if not (seen := Record.read(path)):
            continue
        async with bot.holdings.shared(making.Locks)[seen.worktree.repository]:
            if not (record := Record.read(path)):  # another sweep was first
                continue
            if await bot.store.read(_is_spent, record):
                await _remove(bot, record)
    await asyncio.to_thread(archiving.expire, bot.config, bot.store.clock())


async def _remove(bot: Surroundings, record: Record) -> None:
    try:
        if record.base and (unsaved := await bot.store.read(_unsaved, record.session_key)):
            session, task = unsaved
            await bot.store.write(tasks.note_diff, task.id, await diffs.save(bot, session, task), "")
        if record.base:
            await archiving.archive(bot, record)
        await asyncio.to_thread(making.clear, record.worktree)
        await asyncio.to_thread(forgetting.forget_paths, bot.config, [record.worktree.root])
        await bot.store.write(folder_changes.forget_folder, str(record.worktree.root))
        record.worktree.record.unlink()
    except (UserError, OSError) as error:
        logger.warning("The worktree {} is kept: {}", record.worktree.root, error)
        await record.update(kept=True)


def _is_spent(tx: Transaction, record: Record) -> bool:
    if not (session := sessions.find(tx, record.session_key)):
        return True
    if record.kept or not session.archived_at:
        return False
    users = [it for it in sessions.under_root(tx, session.root_key) if record.worktree.root.name in it.folder]
    unsent = (post for post in outbox.all_pending(tx) if record.worktree.root.name in post.content)
    return not (users or any(unsent) or _is_on_its_way(tx, session))


def _is_on_its_way(tx: Transaction, session: Session | None) -> bool:
    """A result's files are looked for only when it reaches people, which may be several hand-overs later."""
    while session and session.requester_key:
        if any(it.delivery in ("pending", "reading", "failed") for it in tasks.of_child(tx, session.key)):
            return True
        session = sessions.find(tx, session.requester_key)
    return False


def _unsaved(tx: Transaction, session_key: str) -> tuple[Session, Task] | None:
    found = diffs.last_task(tx, session_key)
    return found if found and (found[1].diff is None or found[1].status != "succeeded") else None

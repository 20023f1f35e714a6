"""Erases a conversation for good: its sessions, and every copy that the bot has made of what was said."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from bot.config.config import Config
from bot.core.entries import Input, Reply, ToolResult, decode
from bot.core.errors import Refused, UserError
from bot.core.places import Places
from bot.core.routes import TERMINAL, decode_route
from bot.models import images
from bot.sessions.audience import TEAM, audience_of_history, named, of_conversation
from bot.sessions.reach import real
from bot.sessions.saved_files import path_of, remove_path
from bot.sessions.worktree_paths import own_worktree
from bot.subagents import stopping
from bot.turns import course
from bot.undo import forgetting
from storage import database, erasure, mail, runs, saved_files, sessions, tasks, turns
from storage.sqlite.files import scrub
from storage.tables import Mail, Session
from storage.transaction import Transaction

SETTLE_SECONDS = 0.6  # for another process to notice the stop, and to answer a script that waits

_STOPPED = "Its conversation was deleted."


class Erased(NamedTuple):
    sessions: int
    files: int


def erase(config: Config, key: str, *, stop: bool, quick: bool = False) -> Erased:
    """`quick` leaves traces in a SQLite file, which only writing all of it anew removes."""
    if stop:
        with database.exclusively(config.store) as tx:
            if was_at_work := _is_at_work(tx, _family(tx, key)):
                _stop(tx, config, key)
        time.sleep(SETTLE_SECONDS if was_at_work else 0)
    with database.exclusively(config.store) as tx:
        if _is_at_work(tx, family := _family(tx, key)):
            raise Refused("That conversation is at work. Wait for it, or add --stop.")
        unread = [letter for session in family for letter in mail.unread(tx, session.key)]
        copies = {
            config.state_dir / file
            for it in erasure.transcripts_of(tx, key)
            for file in (it.file, it.copied_file)
        }
        # Files go first: once the rows are gone, nothing could find one that was left.
        saved = [path for it in saved_files.of_conversation(tx, key) if (path := path_of(config, it))]
        made = [*copies, *_images(tx, config, key, unread), *_own_folders(tx, config, family)]
        for worktree in filter(None, (own_worktree(config, it) for it in family)):
            made += (worktree.root, worktree.archive)
        # Only the admin can have put a link on the way to the state folder's own files.
        files = _remove([*saved, *(real(it.parent) / it.name for it in made)])
        forgetting.forget_paths(config, [*saved, *made])
        forgetting.forget_conversation(config, key)
        speakers = dict(erasure.speakers(tx, key))
        erasure.blank_posts(tx, set(speakers), {decode_route(it).place for it in speakers.values()})
        mail.remove(tx, unread)
        erasure.erase(tx, key)
    try:
        if not (quick or config.store.url):
            scrub(config.state_dir)
    finally:
        _remove(real(it.parent) / it.name for it in copies)  # the gateway may have been writing one
    return Erased(len(family), files)


def _family(tx: Transaction, key: str) -> Sequence[Session]:
    if not (session := sessions.find(tx, key)):
        raise UserError("That conversation has just been deleted.")
    if session.depth:
        raise Refused(
            f"That is a sub-agent, and its conversation holds its words too. Delete {session.root_key}."
        )
    return erasure.sessions_of(tx, key)


def _is_at_work(tx: Transaction, family: Sequence[Session]) -> bool:
    busy = {run.session_key for run in runs.all_live(tx)} | {turn.session_key for turn in turns.all_open(tx)}
    busy |= {key for task in tasks.all_unfinished(tx) for key in (task.child_key, task.requester_key)}
    return any(session.key in busy for session in family)


def _stop(tx: Transaction, config: Config, key: str) -> None:
    family = sorted(erasure.sessions_of(tx, key), key=lambda session: session.depth)
    for turn in turns.all_open(tx):
        if any(turn.session_key == session.key for session in family):
            course.abort(tx, config, turn.id, _STOPPED)
    # The root comes last again, since stopping a child can wake it.
    for session in (*family, family[0]):
        stopping.halt(tx, config, session, lambda _: True, _STOPPED)


def _own_folders(tx: Transaction, config: Config, family: Sequence[Session]) -> set[Path]:
    """The conversation's, and that of its restricted channel, thread or DM unless another shares it."""
    closed = replace(config, places=Places())  # a channel keeps such a folder even once it is public

    def folder_of(agent_id: str, root_key: str, last_route: str) -> Path | None:
        key = audience_of_history(closed, config.default_agent, root_key, last_route).key
        return None if key in (TEAM, TERMINAL) else named(config, agent_id, key).folder

    root, agent_ids = sessions.get(tx, family[0].root_key), {it.agent_id for it in family}
    folders = {folder_of(agent_id, root.key, root.last_route) for agent_id in agent_ids}
    folders -= {folder_of(*other) for other in erasure.other_conversations(tx, root.key)}
    return {*filter(None, folders), *(of_conversation(config, it, root.key).folder for it in agent_ids)}


def _images(tx: Transaction, config: Config, key: str, unread: Sequence[Mail]) -> list[Path]:
    """A copy is named for its content, so another conversation may have the same one."""
    if not (own := _image_names([*_told(erasure.entries_saying(tx, key, '"images":["')), *unread])):
        return []
    waiting = [letter for letter in erasure.all_unread(tx) if letter not in unread]
    shared = _image_names([*_told(erasure.other_entries_with_images(tx, key)), *waiting])
    return [images.file_of(config.state_dir, name) for name in own - shared]


def _told(bodies: Iterable[str]) -> list[Input | ToolResult]:
    return [entry for entry in map(decode, bodies) if not isinstance(entry, Reply)]


def _image_names(said: Iterable[Input | ToolResult | Mail]) -> set[str]:
    return {name for it in said for name in it.images or ()}


def _remove(paths: Iterable[Path]) -> int:
    removed = 0
    for path in paths:
        try:
            removed += remove_path(path)
        except OSError as error:
            raise UserError(
                f"{path} cannot be removed: {error.strerror}. Mend that, and try again."
            ) from None
    return removed

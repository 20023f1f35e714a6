"""Answers a query with the newest matches in a scope."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bot.config.config import Config
from bot.core.routes import PERSON, Route, decode_route
from bot.sessions.search import indexing, passages, words
from storage import database, outbox, search, sessions, tasks
from storage.search import Found
from storage.search_index import Wanted
from storage.store import Store
from storage.tables import Session, Task
from storage.transaction import Transaction

EVERYWHERE = ()

_TELLINGS = 3  # a result may be repeated word for word by those above its sub-agent


@dataclass(frozen=True, slots=True)
class Hit:
    session_key: str
    session_id: str  # of the transcript, which after /new is not the session's present one
    label: str  # of a sub-agent
    role: str
    speaker: str
    at: float
    text: str
    snippet: str
    link: str  # empty if it was not on Discord
    task: Task | None  # that a sub-agent was working on


async def find(store: Store, config: Config, query: str, marks: Sequence[str], most: int) -> list[Hit]:
    wanted = Wanted(words.parse(query), marks)
    await indexing.catch_up(store, config)
    return await store.read(hits, config, wanted, most)


def find_alone(config: Config, query: str, marks: Sequence[str], most: int) -> list[Hit]:
    """For a command, whether or not the bot is running."""
    wanted = Wanted(words.parse(query), marks)
    indexing.catch_up_alone(config)
    with database.snapshot(config.store) as tx:
        return hits(tx, config, wanted, most) if tx else []


def hits(tx: Transaction, config: Config, wanted: Wanted, most: int) -> list[Hit]:
    chosen: list[Hit] = []
    first_said_in: dict[tuple[str, str], str] = {}
    for found in search.newest(tx, wanted, min(most * _TELLINGS, sys.maxsize)):
        # Read from the entry again, since a secret may have been configured after it was indexed.
        session, saying = sessions.find(tx, found.session_key), passages.saying_in(found.body, config.redact)
        if not (session and saying):
            continue
        if first_said_in.setdefault((session.root_key, saying.text), session.key) != session.key:
            continue
        task = passages.task_at(tasks.of_child(tx, session.key), found.created_at) if session.depth else None
        snippet = words.snippet(saying.text, wanted.phrases)
        link = _link(tx, session, task, found, saying.role)
        who = (session.key, found.transcript_id, session.label, saying.role, saying.speaker)
        chosen.append(Hit(*who, found.created_at, saying.text, snippet, link, task))
        if len(chosen) == most:
            break
    return chosen


def _link(tx: Transaction, session: Session, task: Task | None, found: Found, role: str) -> str:
    """To the message itself or the one that told its result, else to its channel."""
    if not (stored := task.route if task else session.last_route):
        return ""
    home = decode_route(stored)
    for route, message_id in (*_messages(tx, session, task, found, role), (home, "")):
        if route.channel == "discord" and not route.target.startswith(PERSON):
            return f"{route.link}/{message_id}" if message_id else route.link
    return ""


def _messages(
    tx: Transaction, session: Session, task: Task | None, found: Found, role: str
) -> Iterator[tuple[Route, str]]:
    """An entry is stored in one transaction with the mail that it was read from, or the posts it caused."""
    if role == "user":
        for letter in search.mail_read_at(tx, session.key, found.created_at):
            if letter.key.startswith(prefix := f"{(route := decode_route(letter.route)).sender}:"):
                yield route, letter.key.removeprefix(prefix)
    if task:
        posts = outbox.of_source(tx, task.told_by or task.id)
    else:
        home = decode_route(session.last_route)
        made = search.posts_made_at(tx, found.created_at)
        posts = [it for it in made if it.place == home.place or decode_route(it.route) == home.for_reports]
    for post in sorted(posts, key=lambda post: post.id):
        if post.message_id and post.content and post.kind in ("message", "bound"):
            yield decode_route(post.route), post.message_id

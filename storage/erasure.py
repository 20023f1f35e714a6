"""Removes a conversation from the store. It is rare, so it may read whole tables where that is quick."""

from collections.abc import Iterator, Sequence

from sqlalchemy import bindparam, or_, select

from storage import search
from storage.compiling import Statement
from storage.tables import (
    Approval,
    Binding,
    Card,
    Event,
    FolderChange,
    Grant,
    HistoryRead,
    Job,
    KnownUrl,
    Mail,
    Note,
    Post,
    Quote,
    Run,
    SavedFile,
    SeenFile,
    Session,
    Task,
    Transcript,
    TranscriptEntry,
    Tree,
    Turn,
)
from storage.topics import Topic
from storage.transaction import Transaction, rows_of, table_of

_BLANK = '{"text":""}'

_sessions, _transcripts, _entries = table_of(Session), table_of(Transcript), table_of(TranscriptEntry)
_tasks, _mail, _outbox, _trees = table_of(Task), table_of(Mail), table_of(Post), table_of(Tree)
_events = table_of(Event)
_KEYS = select(_sessions.c.key).where(_sessions.c.root_key == bindparam("root"))
_ITS_TASKS = or_(_tasks.c.child_key.in_(_KEYS), _tasks.c.requester_key.in_(_KEYS))
_root = _sessions.alias("its_root")
_OTHER_ROOTS = (
    select(_sessions.c.agent_id, _root.c.key, _root.c.last_route)
    .where(_root.c.key == _sessions.c.root_key, _root.c.key != bindparam("root"))
    .distinct()
)
_ITS_TRANSCRIPTS = select(_transcripts.c.id).where(_transcripts.c.session_key.in_(_KEYS))
_ITS_ENTRIES = _entries.c.transcript_id.in_(_ITS_TRANSCRIPTS)
_WORK = [
    (it, it.c.session_key.in_(_KEYS))
    for it in (table_of(Run), table_of(Turn), table_of(Binding), table_of(Approval))
]

_SESSIONS = rows_of(Session).where(_sessions.c.root_key == bindparam("root"))
_TRANSCRIPTS = rows_of(Transcript).where(_transcripts.c.session_key.in_(_KEYS))
_BODIES = select(_entries.c.body).where(_ITS_ENTRIES, _entries.c.body.contains(bindparam("words")))
_OTHERS_WITH_IMAGES = select(_entries.c.body).where(~_ITS_ENTRIES, _entries.c.body.contains('"images":["'))
_UNREAD = rows_of(Mail).where(_mail.c.read_at.is_(None))
_SPEAKERS = tuple(
    select(table.c.id, table.c.route).where(its) for table, its in (*_WORK, (_tasks, _ITS_TASKS))
)
_NUMBERED_SOURCES = select(_outbox.c.source).where(_outbox.c.source.contains(":")).distinct()
_POSTS = select(_outbox.c.id, _outbox.c.place, _outbox.c.settled_at).where(
    _outbox.c.source == bindparam("source"), _outbox.c.content != "", _outbox.c.content != _BLANK
)
_ERASE: tuple[Statement, ...] = (
    # The keys of mail stay, so that Discord cannot bring a message a second time.
    _mail.update().where(_mail.c.session_key.in_(_KEYS)).values(text="", images=None),
    table_of(Card).delete().where(table_of(Card).c.id.in_(select(_tasks.c.card_id).where(_ITS_TASKS))),
    _trees.update().where(_trees.c.id.in_(select(_tasks.c.tree_id).where(_ITS_TASKS))).values(job_name=""),
    table_of(Job).delete().where(table_of(Job).c.session_key == bindparam("root")),
    _tasks.delete().where(_ITS_TASKS),
    _events.delete().where(or_(_events.c.root_key == bindparam("root"), _events.c.session_key.in_(_KEYS))),
    *(table.delete().where(its) for table, its in _WORK),
    table_of(Note).delete().where(table_of(Note).c.session_key == bindparam("root")),
    table_of(FolderChange).delete().where(table_of(FolderChange).c.root_key == bindparam("root")),
    table_of(SeenFile).delete().where(table_of(SeenFile).c.transcript_id.in_(_ITS_TRANSCRIPTS)),
    table_of(SavedFile).delete().where(table_of(SavedFile).c.root_key == bindparam("root")),
    *(
        it.delete().where(it.c.root_key == bindparam("root"))
        for it in (table_of(KnownUrl), table_of(Grant), table_of(HistoryRead))
    ),
    table_of(Quote)
    .delete()
    .where(table_of(Quote).c.quoted_in.in_(select(_entries.c.message_key).where(_ITS_ENTRIES))),
    _entries.delete().where(_ITS_ENTRIES),
    _transcripts.delete().where(_transcripts.c.session_key.in_(_KEYS)),
    _sessions.delete().where(_sessions.c.root_key == bindparam("root")),
)


def sessions_of(tx: Transaction, root_key: str) -> Sequence[Session]:
    return tx.all(_SESSIONS, root=root_key)


def other_conversations(tx: Transaction, root_key: str) -> list[tuple[str, str, str]]:
    """Each agent that has worked in one, with the conversation's key and last route."""
    return tx.tuples(_OTHER_ROOTS, root=root_key)


def transcripts_of(tx: Transaction, root_key: str) -> Sequence[Transcript]:
    return tx.all(_TRANSCRIPTS, root=root_key)


def entries_saying(tx: Transaction, root_key: str, words: str) -> list[str]:
    return [body for (body,) in tx.tuples(_BODIES, root=root_key, words=words)]


def other_entries_with_images(tx: Transaction, root_key: str) -> list[str]:
    return [body for (body,) in tx.tuples(_OTHERS_WITH_IMAGES, root=root_key)]


def all_unread(tx: Transaction) -> Sequence[Mail]:
    return tx.all(_UNREAD)


def speakers(tx: Transaction, root_key: str) -> Iterator[tuple[str, str]]:
    """The id and the route of everything in the conversation that can cause a post."""
    for statement in _SPEAKERS:
        yield from tx.tuples(statement, root=root_key)


def blank_posts(tx: Transaction, sources: set[str], places: set[str]) -> None:
    """Those of `sources`, and the notices in `places`. The rows stay, since one may be on its way."""
    payloads = [it for (it,) in tx.tuples(_NUMBERED_SOURCES) if it.rpartition(":")[0] in sources]  # of turns
    posts = [post for source in (*sources, *payloads) for post in tx.tuples(_POSTS, source=source)]
    notices = [post for post in tx.tuples(_POSTS, source="") if post.place in places]
    for post in (*posts, *notices):
        settled_at = post.settled_at or tx.now
        tx.update(Post, post.id, content=_BLANK, speech=None, error=None, settled_at=settled_at)


def erase(tx: Transaction, root_key: str) -> None:
    for transcript in transcripts_of(tx, root_key):
        search.forget(tx, transcript.id, transcript.length)
    for statement in _ERASE:
        tx.run(statement, root=root_key)
    tx.wake(*Topic)

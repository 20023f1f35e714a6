"""The mailbox: input that has been accepted and not yet read."""

from collections.abc import Iterable, Sequence
from uuid import uuid4

from sqlalchemy import bindparam, exists, func, select

from storage import outbox
from storage.tables import Mail, MailKind, Origin, Recording, Run
from storage.topics import Topic
from storage.transaction import Transaction, origin_columns, rows_of, table_of

MESSAGE_KINDS = ("message", "followup", "collect", "steer")

_mail, _runs = table_of(Mail), table_of(Run)
_UNREAD = (
    rows_of(Mail)
    .where(_mail.c.session_key == bindparam("session"), _mail.c.read_at.is_(None))
    .order_by(_mail.c.id)
)
_WITH_RECORDINGS = (
    rows_of(Mail)
    .where(_mail.c.recordings.is_not(None), _mail.c.owner == bindparam("process"))
    .order_by(_mail.c.id)
)
_EXPOSURE = select(_mail.c.exposure).where(_mail.c.key == bindparam("wanted"))
_WAITING_FROM = select(func.count(), func.min(_mail.c.key)).where(
    _mail.c.asker == bindparam("asker"),
    _mail.c.kind.in_(MESSAGE_KINDS),
    _mail.c.read_at.is_(None),
)
_TO_NOTICE = (_mail.c.notice_at.is_not(None), _mail.c.owner == bindparam("process"))
_NOTICES_DUE = rows_of(Mail).where(*_TO_NOTICE, _mail.c.notice_at <= bindparam("now"))
# Most messages are read by a run that starts in the commit that accepts them, and need no timer.
_ABOUT_TO_BE_READ = exists().where(
    _runs.c.session_key == _mail.c.session_key,
    _runs.c.ended_at.is_(None),
    _runs.c.state == "running",
    _runs.c.steps == 0,
    _runs.c.tree_id == _mail.c.tree_id,
)
_NEXT_NOTICE = (
    select(_mail.c.notice_at).where(*_TO_NOTICE, ~_ABOUT_TO_BE_READ).order_by(_mail.c.notice_at).limit(1)
)


def put(
    tx: Transaction,
    session_key: str,
    origin: Origin,
    kind: MailKind,
    text: str,
    *,
    key: str = "",
    task_id: str | None = None,
    wakes: bool = True,
    held: bool = False,
    images: Sequence[str] = (),
    notice_at: float | None = None,
    exposure: int = 0,
    message_key: str | None = None,
    layout: list[int] | None = None,
    recordings: Sequence[Recording] = (),
) -> None:
    row = {
        "session_key": session_key,
        "kind": kind,
        "text": text,
        "task_id": task_id,
        "wakes": wakes,
        "held": held,
        "images": list(images) or None,
        "notice_at": notice_at,
        "exposure": int(exposure),
        "message_key": message_key,
        "layout": layout,
        "recordings": list(recordings) or None,
    }
    if recordings:
        tx.wake(Topic.RECORDINGS)
    if notice_at:
        tx.wake(Topic.DEADLINES)
    tx.insert(Mail, {"key": key or uuid4().hex, **origin_columns(origin), **row})


def unread(tx: Transaction, session_key: str) -> Sequence[Mail]:
    return tx.all(_UNREAD, session=session_key)


def is_unread(tx: Transaction, letter: Mail) -> bool:
    return tx.get(Mail, letter.id).read_at is None


def exposure_of(tx: Transaction, key: str) -> int | None:
    exposure: int | None = tx.scalar(_EXPOSURE, wanted=key)
    return exposure


def waiting_from(tx: Transaction, asker: str) -> tuple[int, str]:
    """How many of this person's messages are unread in all sessions, and the least of their keys."""
    count, key = tx.tuples(_WAITING_FROM, asker=asker)[0]
    return count, key or ""


def remove(tx: Transaction, letters: Iterable[Mail]) -> None:
    """Takes letters out of the mailbox. Their keys stay, so that none can arrive a second time."""
    for letter in letters:
        tx.update(Mail, letter.id, read_at=tx.now, text="", notice_at=None)
        outbox.withdraw(tx, letter.notice)
        if letter.recordings:
            set_recordings(tx, letter, ())


def with_recordings(tx: Transaction, owner: str) -> Sequence[Mail]:
    """Returns the mail that waits for a transcript, oldest first."""
    return tx.all(_WITH_RECORDINGS, process=owner)


def set_recordings(tx: Transaction, letter: Mail, recordings: Sequence[Recording]) -> None:
    tx.update(Mail, letter.id, recordings=list(recordings) or None)
    tx.wake(Topic.RECORDINGS)


def set_file_text(tx: Transaction, letter: Mail, text: str) -> None:
    """Stores a text that differs only in what it says of files, so that an edit still finds the words."""
    change, layout = len(text) - len(letter.text), letter.layout
    layout = layout and [layout[0] + change, layout[1] + change, *layout[2:]]
    tx.update(Mail, letter.id, text=text, layout=layout)


def notices_due(tx: Transaction, owner: str) -> list[Mail]:
    return sorted(tx.all(_NOTICES_DUE, process=owner, now=tx.now), key=lambda letter: letter.id)


def next_notice(tx: Transaction, owner: str) -> float | None:
    notice_at: float | None = tx.scalar(_NEXT_NOTICE, process=owner)
    return notice_at


def set_notice(
    tx: Transaction, letter: Mail, *, due_at: float | None = None, post: str | None = None
) -> None:
    tx.update(Mail, letter.id, notice_at=due_at, notice=post)


def set_urgency(tx: Transaction, letter: Mail, *, wakes: bool, held: bool = False) -> None:
    tx.update(Mail, letter.id, wakes=wakes, held=held)


def forward(tx: Transaction, letter: Mail, session_key: str) -> None:
    tx.update(Mail, letter.id, session_key=session_key, held=False)

"""The mailbox: input that has been accepted and not yet read."""

from collections.abc import Iterable, Sequence
from uuid import uuid4

from sqlalchemy import bindparam, func, literal_column, select

from storage.tables import Mail, MailKind, Origin
from storage.transaction import Transaction, origin_columns, rows_of, table_of

_mail = table_of(Mail)
_UNREAD = (
    rows_of(Mail)
    .where(_mail.c.session_key == bindparam("session"), _mail.c.read_at.is_(None))
    .order_by(_mail.c.id)
)
_WAITING_FROM = select(func.count(), func.min(_mail.c.key)).where(
    _mail.c.asker == bindparam("asker"),
    _mail.c.kind.in_([literal_column(f"'{kind}'") for kind in ("message", "followup", "collect", "steer")]),
    _mail.c.read_at.is_(None),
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
) -> None:
    row = {
        "session_key": session_key,
        "kind": kind,
        "text": text,
        "task_id": task_id,
        "wakes": wakes,
        "held": held,
        "images": list(images) or None,
    }
    tx.insert(Mail, {"key": key or uuid4().hex, **origin_columns(origin), **row})


def unread(tx: Transaction, session_key: str) -> Sequence[Mail]:
    return tx.all(_UNREAD, session=session_key)


def waiting_from(tx: Transaction, asker: str) -> tuple[int, str]:
    """How many of this person's messages are unread in all sessions, and the least of their keys."""
    count, key = tx.tuples(_WAITING_FROM, asker=asker)[0]
    return count, key or ""


def remove(tx: Transaction, letters: Iterable[Mail]) -> None:
    """Takes letters out of the mailbox. Their keys stay, so that none can arrive a second time."""
    for letter in letters:
        tx.update(Mail, letter.id, read_at=tx.now, text="")


def set_urgency(tx: Transaction, letter: Mail, *, wakes: bool, held: bool = False) -> None:
    tx.update(Mail, letter.id, wakes=wakes, held=held)


def forward(tx: Transaction, letter: Mail, session_key: str) -> None:
    tx.update(Mail, letter.id, session_key=session_key, held=False)

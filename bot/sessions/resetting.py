"""`session.reset`: a conversation that has gone stale starts afresh with its next message."""

from datetime import datetime, timedelta

from bot.config.config import Config
from bot.config.schema.conversation import Reset
from bot.core.routes import Route
from storage import mail, runs, sessions, tasks, transcripts
from storage.tables import Session
from storage.transaction import Transaction

IDLE_MINUTES = 60  # when the mode is "idle" and no time is given


def renewed_if_stale(tx: Transaction, config: Config, session: Session, route: Route) -> Session:
    if not is_due_for_reset(tx, config, session, route):
        return session
    sessions.start_afresh(tx, session)
    return sessions.get(tx, session.key)


def is_due_for_reset(tx: Transaction, config: Config, session: Session, route: Route) -> bool:
    policy = config.session.reset_at(route)
    if not policy or session.depth:
        return False
    length = transcripts.get(tx, session.id).length
    last = transcripts.entries(tx, session.id, length - 1, length)
    return bool(last) and _is_stale(policy, last[0].created_at, tx.now) and not _is_at_work(tx, session)


def _is_stale(policy: Reset, last_word_at: float, now: float) -> bool:
    if policy.mode == "none":
        return False
    if policy.mode == "daily" and last_word_at < _latest(policy.at_hour, now):
        return True
    minutes = policy.idle_minutes or (IDLE_MINUTES if policy.mode == "idle" else 0)
    return 0 < minutes * 60 < now - last_word_at


def _latest(hour: int, now: float) -> float:
    """When this machine's clock last struck that hour."""
    local = datetime.fromtimestamp(now)  # noqa: DTZ006 (a fixed offset would be wrong across a clock change)
    today = local.replace(hour=hour, minute=0, second=0, microsecond=0, fold=0)
    return (today if today <= local else today - timedelta(days=1)).timestamp()


def _is_at_work(tx: Transaction, session: Session) -> bool:
    return bool(
        runs.live(tx, session.key)
        or tasks.unfinished_children(tx, session.key)
        or any(letter.wakes for letter in mail.unread(tx, session.key))
    )

"""Parks a run that cannot call its model yet, and tells the people who wait for it.

A parked run is a queued row with a due time, and holds no slot. It wakes at least every 30 seconds, even
while a provider's `Retry-After` keeps it from asking, so that it sees a new model, config or message.
"""

from bot.config.config import Config
from bot.core.durations import in_words
from bot.core.routes import SCRIPT, decode_route
from bot.models.gates import MAX_RETRY_SECONDS, PROBE_SECONDS, retry_delay
from bot.models.interface import Unavailable
from bot.runtime import accounting, outcomes
from bot.sessions import posts, speech
from storage import mail, outbox, runs, tasks
from storage.tables import Origin, Run, Session
from storage.transaction import Transaction

MAX_WAIT_SECONDS = 2 * 3600
NOTICE_AFTER_SECONDS = 5  # a shorter wait is not worth a message
FOR_BUDGET = "other model calls have reserved the rest of a spending limit"

# A gate may be kept closed by requests that always fail. After this, queued tasks try for themselves.
MAX_HOLD_SECONDS = 120


def wait_for_model(
    tx: Transaction, config: Config, claimed: Run, session: Session, outage: Unavailable
) -> str:
    """Parks the run, or fails it if it has waited long enough. Returns the notice, once that is due."""
    run = accounting.release(tx, runs.current(tx, claimed))
    since, retry_at = _since(tx, run), outage.retry_at
    if outage.was_asked:
        retry_at = max(retry_at, tx.now + retry_delay(tx.now - since))
    limit = _time_limit(config, run)
    if not _can_wait(config, run, outage, tx.now):
        how_long = (
            f"I tried for {in_words(limit)}."
            if tx.now >= since + limit
            else f"The provider asks for a wait of {in_words(outage.retry_at - tx.now)}."
        )
        outcomes.abandon(tx, config, run, session, "failed", f"{outage} {how_long}")
        return ""
    wake_at = min(retry_at + outage.head_start, tx.now + MAX_RETRY_SECONDS + PROBE_SECONDS, since + limit)
    runs.wait(tx, run, wake_at, since, outage.problem, outage.retry_after)
    if retry_at - since < NOTICE_AFTER_SECONDS:
        return ""
    hint = f" If it lasts, {outage.hint}." if outage.hint else ""
    return _tell(tx, config, run, session, f"Waiting, because {outage.problem}. I will keep trying.{hint}")


def wait_for_budget(tx: Transaction, config: Config, claimed: Run, session: Session) -> str:
    """Parks the run until calls in flight may have ended. Returns the notice, once that is due."""
    run = runs.current(tx, claimed)
    since = _since(tx, run)
    runs.wait(tx, run, tx.now + retry_delay(tx.now - since), since, FOR_BUDGET, run.retry_after or {})
    is_due = tx.now - since >= NOTICE_AFTER_SECONDS
    return _tell(tx, config, run, session, f"Waiting, because {FOR_BUDGET}.") if is_due else ""


def stays_queued(tx: Transaction, config: Config, run: Run, outage: Unavailable) -> bool:
    """Whether a task that has not begun is held back. One with a timeout always is, or that would run."""
    is_held = tasks.get(tx, str(run.task_id)).timeout_seconds or tx.now < _since(tx, run) + MAX_HOLD_SECONDS
    return bool(is_held) and _can_wait(config, run, outage, tx.now)


def _can_wait(config: Config, run: Run, outage: Unavailable, now: float) -> bool:
    """Whether the run has time left, and the provider's `Retry-After` ends within it."""
    deadline = (run.waiting_since or now) + _time_limit(config, run)
    is_put_off = bool(outage.retry_after) and outage.retry_at > max(deadline, now + MAX_RETRY_SECONDS)
    return now < deadline and not is_put_off


def _since(tx: Transaction, run: Run) -> float:
    return min(run.waiting_since or tx.now, tx.now)  # the clock may have been set back


def _time_limit(config: Config, run: Run) -> float:
    """Tasks and scripts have deadlines of their own, which end them while they are parked too."""
    is_chat = not run.task_id and decode_route(run.route).channel != SCRIPT
    timeout = config.agents.defaults.timeout_seconds if is_chat else None
    return min(timeout or MAX_WAIT_SECONDS, MAX_WAIT_SECONDS)


def _tell(tx: Transaction, config: Config, run: Run, session: Session, notice: str) -> str:
    """Posts the notice once for each person. A script is told by an event, and a sub-agent's card says it."""
    outbox.withdraw(tx, run.draft)  # after a shorter wait, the next try takes it over
    if not (stage := speech.stage_of(tx, session, run)):
        return notice
    behind = [it for it in mail.unread(tx, session.key) if it.wakes and it.kind != "completion"]
    people: dict[str, Origin] = {it.asker: it for it in (*behind, run)}
    for asker, origin in people.items():
        route = stage.route if session.depth else decode_route(origin.route)
        if route.channel != SCRIPT:
            once = f"waiting:{run.tree_id}:{asker}:{route.place}"
            posts.post(tx, config, origin, f"-# {notice}", route=route, once=once)
    return notice

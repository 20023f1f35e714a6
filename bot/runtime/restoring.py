"""Makes a backup's store safe to start from. The bot lived on after the backup, and nobody knows how far."""

from typing import NamedTuple

from bot.config.config import Config
from bot.runtime import recovery
from bot.schedules.control import skip_missed
from bot.sessions import threads
from storage import bindings, cards, facts, outbox, runs, tasks, turns
from storage.transaction import Transaction

_WITHHELD = "It was waiting at the time of a backup, and may have been sent since."


class Dropped(NamedTuple):
    replies: int
    tasks: int
    messages: int


def drop_unfinished(tx: Transaction, config: Config) -> Dropped:
    """What was unfinished may have been done since, so going on with it could do it twice."""
    live, unfinished, waiting = runs.all_live(tx), tasks.all_unfinished(tx), outbox.all_pending(tx)
    recovery.cancel_work_of(tx, config, {work.owner for work in (*live, *unfinished, *turns.all_open(tx))})
    messages = [post for post in waiting if post.kind in ("message", "bound", "script")]
    for post in messages:
        outbox.give_up(tx, post, _WITHHELD)
    for post in outbox.all_pending(tx):
        outbox.confirm(tx, post, None)
        if post.kind == "thread" and (binding := bindings.find(tx, post.source)):
            threads.end(tx, config, binding)
    for card in cards.all_open(tx):
        cards.close_if_finished(tx, card.id, len(cards.tasks_on(tx, card.id)))
    skip_missed(tx)
    # Catching up from the backup's time would answer all that was said since a second time.
    facts.forget_all(tx, facts.CURSOR_OF)
    return Dropped(sum(not run.task_id for run in live), len(unfinished), len(messages))

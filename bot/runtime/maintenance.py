"""Finds records that no process will put right by itself, and puts them right."""

from collections.abc import Callable, Iterator
from functools import partial

from bot.config.config import Config
from bot.core.amounts import counted
from bot.runtime import expiry, recovery
from storage import outbox, owners, retention, runs, transcript_files
from storage.transaction import Transaction

Finding = tuple[str, Callable[[], None]]

_DAY = 86_400
_UNSENT = "The command that was to send it has ended."


def maintain(tx: Transaction, config: Config, *, apply: bool) -> list[str]:
    """One sentence for each finding. Without `apply` nothing is written, so a snapshot will do."""
    looks = (_orphaned_work, _stale_work, _unsent_posts, _tombstones, _expired_records, _harmed_files)
    findings = [finding for look in looks for finding in look(tx, config)]
    for _, mend in findings if apply else ():
        mend()
    return [sentence for sentence, _ in findings]


def _orphaned_work(tx: Transaction, config: Config) -> Iterator[Finding]:
    if dead := recovery.dead_commands(tx):
        yield (
            f"Work to cancel was left by {counted(len(dead), 'command')} that died.",
            partial(recovery.cancel_work_of, tx, config, dead),
        )


def _stale_work(tx: Transaction, config: Config) -> Iterator[Finding]:
    stale = recovery.stale_runs(tx, owners.GATEWAY)
    # A message that no run has begun on is still answered, however late.
    begun = [run for run in stale if run.task_id or run.steps or run.state == "running"]
    if begun and not tx.link.is_alive(owners.GATEWAY):
        yield (
            f"The gateway has been down for too long to resume {counted(len(begun), 'run')}.",
            partial(recovery.lose, tx, config, owners.GATEWAY, stale),
        )


def _unsent_posts(tx: Transaction, config: Config) -> Iterator[Finding]:
    pending = outbox.all_pending(tx)
    dead = recovery.dead_among(tx, {post.owner for post in pending})
    unsent = [post for post in pending if post.owner in dead]

    def give_up() -> None:
        for post in unsent:
            outbox.give_up(tx, post, _UNSENT)

    if unsent:
        yield f"No process is left to send {counted(len(unsent), 'message')}.", give_up


def _tombstones(tx: Transaction, config: Config) -> Iterator[Finding]:
    for run in runs.tombstoned(tx):
        yield (
            f"A run of {run.session_key} has a tombstone, since the bot crashed each time it worked on it.",
            partial(runs.relabel, tx, run, "lost"),
        )


def _harmed_files(tx: Transaction, config: Config) -> Iterator[Finding]:
    # With a server, the files may be on another machine.
    if not config.store.url and (harmed := transcript_files.harmed(tx, config.store.state_dir)):
        yield (
            f"The bot has to write {counted(len(harmed), 'missing or shortened transcript file')} again.",
            partial(transcript_files.copy_again, tx, harmed),
        )


def _expired_records(tx: Transaction, config: Config) -> Iterator[Finding]:
    days = config.session.retention_days

    def forget() -> None:
        while retention.forget_before(tx, tx.now - days * _DAY):
            pass
        if not config.store.url:  # or the files may be on another machine, whose gateway removes them
            expiry.remove_expired_now(tx, config, tx.now - days * _DAY)

    # A running gateway is never a day behind.
    if days and retention.holds_older_than(tx, tx.now - (days + 1) * _DAY):
        yield f"The store holds records that ended over {days:g} days ago (session.retentionDays).", forget

"""The work that nobody asks for, one kind at a time."""

from pathlib import Path
from types import SimpleNamespace
from uuid import uuid4

from bot.config.loading import config_from
from bot.core.entries import Input
from bot.core.holdings import Holdings
from bot.runtime.copier import TranscriptCopier
from bot.sessions import history
from bot.sessions.search import indexing
from bot.sessions.worktree_paths import Worktree, new_root
from bot.subagents.worktrees import sweeping
from bot.subagents.worktrees.record import Record
from storage import sessions
from storage.owners import GATEWAY
from storage.store import Store
from storage.tables import Session
from tests.harness.config import merged
from tests.harness.in_process import run_every_job

SESSIONS, WORKTREES = 1000, 20


async def time_all(bot, watch):
    async with Store(bot.store, GATEWAY) as store:

        def services(days):
            settings = merged(bot.config, {"session": {"retentionDays": days}})
            config = config_from(settings, state_dir=bot.state_dir)
            return SimpleNamespace(store=store, config=config, owner=GATEWAY, holdings=Holdings())

        keeping = services(400)
        children = await store.write(_add_children)
        with watch.timing(f"Indexing {SESSIONS:,} transcripts"):
            await indexing.catch_up(store, keeping.config)
        with watch.timing(f"Copying {SESSIONS:,} transcripts"):
            await TranscriptCopier(store).copy()
        for name, days in (
            ("The sweep", 400),
            ("Retention, 30 days behind", 335),
            ("The sweep, once retention has caught up", 335),
        ):
            process = services(days)
            with watch.timing(name):
                await run_every_job(process)
        for child in children[:WORKTREES]:
            (root := new_root(keeping.config, child)).mkdir(parents=True)
            await Record(Worktree(root, Path(bot.state_dir)), child.key).update()
        with watch.timing(f"Removing {WORKTREES} worktrees"):
            await sweeping.sweep(keeping)


def _add_children(tx):
    """Archived ones, under the conversation that was active last."""
    (latest,) = sessions.most_recent(tx, None, 1)
    root = sessions.get(tx, latest.root_key)
    children = [sessions.create(tx, f"agent:main:subagent:{uuid4()}", "main", root) for _ in range(SESSIONS)]
    for child in children:
        history.append(tx, child.id, *[Input("Some words that are worth finding again.")] * 5)
        tx.update(Session, child.key, archived_at=tx.now)
    return children

"""Search and the usage report on a full store. With `--postgres`, on that database."""

import itertools
import random
import time

from benchmarks.timing import ms
from bot.config.loading import config_from
from bot.core.entries import Input, Reply
from bot.sessions import history
from bot.sessions.search import indexing
from bot.sessions.search.finding import EVERYWHERE, find
from bot.sessions.search.passages import mark
from bot.sessions.usage.report import days_up_to, report_of
from storage import sessions
from storage.store import Store
from storage.tables import Spend
from tests.harness.config import default_config
from tests.harness.postgres import store_in

MESSAGES, WORDS_EACH, CONVERSATIONS = 100_000, 40, 200
QUERIES = {
    "a rare word": "needle",
    "a word in nearly every message": "w1",
    "a common word that is only in the older half": "legacy",
    "a rare phrase of common words": '"w1 w2 w3 w1 w2 w3"',
}
SCOPES = {
    "everywhere": EVERYWHERE,
    "one agent": [mark("agent", "main")],
    "a small, old conversation": [mark("conversation", "small"), mark("asker", "nobody")],
}


async def search(world):
    config = config_from(default_config(world.discord, world.model), state_dir=world.bot.state_dir)
    async with Store(store_in(config.state_dir), "benchmark") as store:
        await _fill(store)
        began = time.monotonic()
        await indexing.catch_up(store, config)
        yield f"Indexing {MESSAGES:,} messages", f"{time.monotonic() - began:.0f} s"
        for (what, query), (where, marks) in itertools.product(QUERIES.items(), SCOPES.items()):
            yield f"Search for {what}, {where}", await _timed(find, store, config, query, marks, 8)


async def usage(world):
    async with Store(store_in(world.bot.state_dir), "benchmark") as store:
        year = days_up_to(time.time(), 365)
        amounts = {"calls": 9, "input_tokens": 90_000, "output_tokens": 900, "usd": 0.1, "unpriced_calls": 0}
        rows = [
            {"day": day, "agent_id": "main", "asker": f"discord:{person}", "root_key": f"channel:{channel}"}
            | {"model": f"model/{model}", "job_id": "", **amounts}
            for day, person, channel, model in itertools.product(year, range(50), range(3), range(2))
        ]
        await store.write(lambda tx: tx.insert(Spend, *rows))
        for days in (30, 365):
            yield f"Usage of 50 people over {days} days", await _timed(store.read, report_of, year[-days:])


async def _fill(store):
    """Words are as unevenly common as a language's."""
    chance, vocabulary = random.Random(0), [f"w{rank}" for rank in range(1, 30_000)]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, 30_000)))

    def add(tx, key, texts):
        session = sessions.find(tx, key) or sessions.create(tx, key, "main")
        history.append(
            tx, session.id, *(kind(it) for kind, it in zip(itertools.cycle((Input, Reply)), texts))
        )

    await store.write(add, "small", ["w1 legacy needle"] * 3)
    for turn in range(turns := MESSAGES // 100):
        extra = " legacy" if turn < turns / 2 else ""
        texts = [
            " ".join(chance.choices(vocabulary, cum_weights=weights, k=WORDS_EACH)) + extra
            for _ in range(100)
        ]
        await store.write(add, f"channel:{turn % CONVERSATIONS}", texts)


async def _timed(work, *arguments):
    times = []
    for _ in range(7):
        began = time.monotonic()
        await work(*arguments)
        times.append(time.monotonic() - began)
    return ms(*times)


WORKLOADS = (search, usage)

"""The store that a year of use leaves: 100,000 sessions and a million entries, written by bulk SQL.

Each request is a message, a sub-agent that uses two tools, its card and its retold result.
Two in five were made in one busy channel, whose conversation was often summarised and never reset.
"""

import atexit
import itertools
import os
import random
import shutil
import time
from contextlib import closing
from functools import cache
from pathlib import Path
from tempfile import mkdtemp

from bot.core.entries import Input, Reply, ToolCall, ToolResult, encode
from bot.core.routes import Route
from bot.sessions.search.passages import mark
from storage import tables
from storage.database import connect, exclusively
from storage.location import Location
from storage.transaction import table_of

BUSY_CHANNEL = 10**17
CHANNELS, REQUESTS, TEXTS = 500, 99_500, 997
DAY = 86_400

_SPOKEN = (Input("%s"), Reply("%s", model="scripted/main"))
_CALL, _RESULT = Reply("", (ToolCall("call", "read", "{}"),)), ToolResult("call", "read", "%s")
_IN_CHILD = (Input("%s", "task"), _CALL, _RESULT, _CALL, _RESULT, _SPOKEN[1])
_IN_CHANNEL = (_SPOKEN[0], _SPOKEN[1], Input("%s", "completion"), _SPOKEN[1])
_ORIGIN = {"tree_id": "tree", "asker": "asker", "route": "route", "owner": "'gateway'"}


def copy_to(location):
    if not location.url:
        shutil.copy(_built().file, location.file)
        os.sync()  # or the first checkpoint would wait for the whole copy
        return
    from storage.postgres import copying

    with closing(connect(_built())) as file, exclusively(location) as tx:
        tx.link.driver.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        copying.to_server(file, tx.link)
    with closing(connect(location)) as server:
        server.driver.execute("VACUUM")  # or the server would do that while it is being timed


@cache
def _built():
    atexit.register(shutil.rmtree, folder := Path(mkdtemp(prefix="threadwright-year-")))
    with closing(connect(location := Location(folder))) as link:
        database = link.driver
        database.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -1000000; BEGIN")
        database.create_function("mark", 2, cache(mark))
        _plan_requests(database)
        for model, source, columns in (*_sessions(), *_entries(), *_work(), *_traces()):
            _insert(database, model, source, columns)
        database.execute("INSERT INTO fulltext (fulltext) VALUES ('rebuild')")
        link.commit(None)
    return location


def _plan_requests(database):
    chance, numbers = random.Random(0), [itertools.count(1) for _ in range(CHANNELS)]
    words, weights = zip(*((f"w{rank}", 1 / rank) for rank in range(1, 3000)), strict=True)
    texts = [" ".join(chance.choices(words, weights, k=20)) for _ in range(TEXTS)]
    routes = [
        Route("discord", "default", str(BUSY_CHANNEL + it), kind="channel", guild="1")
        for it in range(CHANNELS)
    ]
    began = time.time() - 365 * DAY - 7200

    def request(n):
        route = routes[channel := 0 if n % 5 < 2 else chance.randrange(1, CHANNELS)]
        uid, root = f"{chance.getrandbits(128):032x}", f"agent:main:discord:channel:{route.target}"
        who = f"discord:{chance.randrange(50)}", route.encode(), route.place, f"discord:default:{n}"
        what = next(numbers[channel]), began + n * 365 * DAY / REQUESTS, texts[n % TEXTS]
        return n, uid, f"agent:main:subagent:{uid}", root, route.target, *who, *what

    names = "n, uid, child, root, channel, asker, route, place, tree, number, at, said"
    database.execute(f"CREATE TEMP TABLE requests ({names})")
    database.executemany(
        f"INSERT INTO requests VALUES ({', '.join('?' * 12)})", map(request, range(REQUESTS))
    )


def _insert(database, model, source, columns):
    """`columns` are SQL expressions over `source`. The others get their defaults."""
    table = table_of(model)
    defaults = {it.name: it.default.arg for it in table.c if it.default and it.name not in columns}
    names = ", ".join(f'"{name}"' for name in (*columns, *defaults))
    values = ", ".join([*map(str, columns.values()), *"?" * len(defaults)])
    database.execute(
        f"INSERT INTO {table.name} ({names}) SELECT {values} FROM {source}", [*defaults.values()]
    )


def _sessions():
    def transcript(id_, key, length, **more):
        file = f"'agents/main/sessions/' || {id_} || '.jsonl'"
        lengths = dict.fromkeys(("length", "indexed_length", "copied_length"), length)
        return {"id": id_, "session_key": key, "file": file, "copied_file": file, **lengths, **more}

    channels, common = (
        "requests GROUP BY root",
        {"agent_id": "'main'", "root_key": "root", "last_route": "route"},
    )
    child = {"key": "child", "id": "uid", "requester_key": "root", "depth": 1, "label": "'Errand ' || n"}
    summarised = {"summary": "said", "kept_from": "max(0, count(*) - 10) * 4"}
    yield tables.Session, channels, common | {"key": "root", "id": "channel", "active_at": "max(at)"}
    yield tables.Session, "requests", common | child | {"active_at": "at", "archived_at": "at + 3600"}
    yield tables.Transcript, channels, transcript("channel", "root", "count(*) * 4", **summarised)
    yield tables.Transcript, "requests", transcript("uid", "child", 6, closed_at="at + 3600")


def _entries():
    for transcript, key, first, entries, later in (
        ("uid", "child", 0, _IN_CHILD, 1),
        ("channel", "root", "(number - 1) * 4", _IN_CHANNEL, 0),
    ):
        scopes = (("session", key), ("below", "root"), ("conversation", "root"), ("agent", "'main'"))
        words = " || ' ' || ".join(["said", *(f"mark('{scope}', {name})" for scope, name in scopes)])
        for step, entry in enumerate(entries):
            where, at = (
                {"transcript_id": transcript, "position": f"{first} + {step}"},
                f"at + {step + later / 2}",
            )
            body = f"printf('{encode(entry)}', said)"
            yield tables.TranscriptEntry, "requests", where | {"body": body, "created_at": at}
            if step in (0, len(entries) - 1):
                yield (
                    tables.Passage,
                    "requests",
                    where | {"id": f"cast(({at}) * 1e5 AS int) << 14", "words": words},
                )


def _work():
    task = {"id": "uid", "number": "number", "requester_key": "root", "child_key": "child", "text": "said"}
    task |= {"label": "'Errand ' || n", "model": "'scripted/main'", "card_id": "uid", "result": "said"}
    task |= {
        "status": "'succeeded'",
        "recipient_key": "root",
        "delivery": "'delivered'",
        "told_by": "uid || 2",
    }
    yield (
        tables.Task,
        "requests",
        _ORIGIN | task | {"created_at": "at", "started_at": "at", "ended_at": "at + 6"},
    )
    used = {"model": "'scripted/main'", "input_tokens": 3000, "output_tokens": 200, "usd": 0.0032}
    for step, key, lane in ((0, "root", "chat"), (1, "child", "subagent"), (2, "root", "chat")):
        run = {"id": f"uid || {step}", "session_key": key, "root_key": "root", "lane": f"'{lane}'", "turn": 1}
        ended = {"state": "'succeeded'", "active_at": f"at + {step}", "ended_at": f"at + {step}"}
        yield tables.Run, "requests", _ORIGIN | run | used | ended | ({"task_id": "uid"} if step == 1 else {})
    spend = {"day": "date(at, 'unixepoch')", "agent_id": "'main'", "asker": "asker", "root_key": "root"}
    spend |= {"job_id": "''", "calls": "count(*) * 6", "unpriced_calls": 0}
    yield tables.Spend, "requests GROUP BY date(at, 'unixepoch'), asker, root", spend | used


def _traces():
    yield tables.Tree, "requests", {"id": "tree", "created_at": "at"}
    yield tables.Card, "requests", _ORIGIN | {"id": "uid", "created_at": "at", "closed_at": "at + 6"}
    binding = {"id": "uid", "session_key": "child", "place": "place || n", "idle_seconds": DAY}
    binding |= {"max_age_seconds": 0, "created_at": "at", "active_at": "at", "ended_at": "at + 6"}
    yield tables.Binding, "requests WHERE n % 10 = 0", _ORIGIN | binding
    for step, kind in ((0, "message"), (2, "completion")):
        letter = {"key": f"tree || ':{step}'", "session_key": "root", "kind": f"'{kind}'", "text": "''"}
        yield tables.Mail, "requests", _ORIGIN | letter | {"read_at": f"at + {step}"}
        post = {"key": f"uid || {step}", "source": f"uid || {step}", "place": "place", "kind": "'message'"}
        post |= {"content": "json_object('text', said)", "nonce": "n", "message_id": "n"}
        post |= {"owner": "'gateway'", "asker": "asker", "route": "route"}
        yield tables.Post, "requests", post | dict.fromkeys(("created_at", "settled_at"), f"at + {step + 1}")

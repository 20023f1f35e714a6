"""`/healthz` for a supervisor, and `/metrics` for Prometheus."""

import asyncio
import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from aiohttp import web

from bot.channels.discord.client import Client
from bot.runtime.services import Services
from storage import facts, outbox, runs, spend, tasks
from storage.errors import StoreError
from storage.store import Store
from storage.supervision import failing_loops
from storage.transaction import Transaction

WRITE_SECONDS = 2.0

_FORMAT = "text/plain; version=0.0.4; charset=utf-8"


class Metric(NamedTuple):
    name: str
    meaning: str
    values: Mapping[tuple[str, ...], float]
    labels: tuple[str, ...] = ()


def health_routes(services: Services, clients: Mapping[str, Client]) -> list[web.RouteDef]:
    probe = _StoreProbe(services.store)

    async def health(_: web.Request) -> web.Response:
        can_write, condition = await probe.can_write(), services.store.condition
        store = "damaged" if condition.damage else "ok" if can_write else "unwritable"
        accounts = {name: client.watchdog.state for name, client in clients.items()}
        failing = failing_loops()
        ok = store == "ok" and not failing and all(state == "connected" for state in accounts.values())
        report = {"ok": ok, "store": store, "discord": accounts} | ({"failing": failing} if failing else {})
        return web.json_response(report, status=200 if ok else 503)

    async def metrics(_: web.Request) -> web.Response:
        found = [
            Metric("store_writable", "1 if a write succeeds", {(): await probe.can_write()}),
            Metric(
                "discord_connected",
                "1 if the account hears Discord",
                {(name,): it.watchdog.state == "connected" for name, it in clients.items()},
                ("account",),
            ),
            Metric("failing_loops", "Background loops that have just failed", {(): len(failing_loops())}),
            *_process_metrics(),
            *await services.store.read(_stored_metrics),
        ]
        if services.workers is not None:
            found.append(Metric("workers", "Workers that are alive", {(): services.workers}))
        text = "".join(line for metric in found for line in _lines(metric))
        return web.Response(body=text.encode(), headers={"Content-Type": _FORMAT})

    return [web.get("/healthz", health), web.get("/metrics", metrics)]


class _StoreProbe:
    """Only a real write meets a full disk. Checks share one, so that they cannot pile up behind it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._write: asyncio.Future[None] | None = None

    async def can_write(self) -> bool:
        try:
            if not self._write or self._write.done():
                self._write = self._store.write(facts.remember, "health checked", str(time.time()))
            await asyncio.wait_for(asyncio.shield(self._write), WRITE_SECONDS)
        except (TimeoutError, StoreError):
            return False
        return True


def _process_metrics() -> Iterator[Metric]:
    yield Metric("cpu_seconds_total", "Processor time used by the gateway", {(): time.process_time()})
    yield Metric("open_files", "Open files, sockets and pipes", {(): len([*Path("/dev/fd").iterdir()])})
    yield Metric("threads", "Python's threads", {(): threading.active_count()})
    yield Metric("asyncio_tasks", "Coroutines that have not ended", {(): len(asyncio.all_tasks())})
    yield Metric("memory_blocks", "Small objects that Python has allocated", {(): sys.getallocatedblocks()})
    if sys.platform == "linux":
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        yield Metric("resident_bytes", "Memory in use", {(): pages * os.sysconf("SC_PAGE_SIZE")})


def _stored_metrics(tx: Transaction) -> list[Metric]:
    load, statuses = runs.load(tx), Counter(task.status for task in tasks.all_unfinished(tx))
    pending, today = outbox.all_pending(tx), spend.today_by_model(tx)
    lanes = [(lane, state) for lane in ("chat", "subagent") for state in ("queued", "running")]
    oldest = min((post.created_at for post in pending), default=tx.now)
    return [
        Metric("runs", "Unfinished runs", {it: load.get(it, 0) for it in lanes}, ("lane", "state")),
        Metric(
            "tasks",
            "Unfinished tasks",
            {(it,): statuses[it] for it in ("queued", "running", "waiting")},
            ("status",),
        ),
        Metric("outbox_pending", "Messages that wait to be sent", {(): len(pending)}),
        Metric("outbox_oldest_seconds", "How long the oldest has waited", {(): tx.now - oldest}),
        *(
            Metric(
                f"model_{name}_total",
                f"Model use since midnight UTC: {name.replace('_', ' ')}",
                {(row.agent_id, row.model): getattr(row, name) for row in today},
                ("agent", "model"),
            )
            for name in ("calls", *spend.Cost._fields)
        ),
    ]


def _lines(metric: Metric) -> Iterator[str]:
    name = f"threadwright_{metric.name}"
    yield f"# HELP {name} {metric.meaning}\n"
    yield f"# TYPE {name} {'counter' if name.endswith('_total') else 'gauge'}\n"
    for labels, value in metric.values.items():
        pairs = ",".join(f'{key}="{_escaped(it)}"' for key, it in zip(metric.labels, labels, strict=True))
        yield f"{name}{f'{{{pairs}}}' if pairs else ''} {float(value)}\n"


def _escaped(label: str) -> str:
    return label.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")

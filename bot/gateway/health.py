"""`/healthz` for a supervisor, and `/metrics` for Prometheus."""

import asyncio
import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import prometheus_client
from aiohttp import web
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector

from bot.channels.discord.client import Client
from bot.runtime.services import Services
from storage import facts, outbox, runs, spend, tasks
from storage.errors import StoreError
from storage.store import Store
from storage.supervision import failing_loops
from storage.tables import Event
from storage.transaction import Transaction

WRITE_SECONDS = 2.0

_BUCKET_SECONDS = (0.01, 0.1, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800)


class EventMetrics(Collector):
    """Counts and durations of the stored events since the gateway started, whichever process wrote them."""

    def __init__(self) -> None:
        self._total = prometheus_client.Counter(
            "threadwright_events", "Events in the event log", ["kind", "outcome"], registry=None
        )
        self._seconds = prometheus_client.Histogram(
            "threadwright_duration_seconds",
            "How long runs, tasks and calls took",
            ["kind"],
            buckets=_BUCKET_SECONDS,
            registry=None,
        )

    def count(self, event: Event) -> None:
        self._total.labels(event.kind, event.outcome or "").inc()
        if event.seconds is not None:
            self._seconds.labels(event.kind).observe(event.seconds)

    def collect(self) -> list[Metric]:
        return [*self._total.collect(), *self._seconds.collect()]


def health_routes(
    services: Services, clients: Mapping[str, Client], event_metrics: EventMetrics
) -> list[web.RouteDef]:
    probe = _StoreProbe(services.store)

    async def health(_: web.Request) -> web.Response:
        can_write, condition = await probe.can_write(), services.store.condition
        store = "damaged" if condition.damage else "ok" if can_write else "unwritable"
        accounts = {name: client.watchdog.state for name, client in clients.items()}
        failing = failing_loops()
        ok = store == "ok" and not failing and all(state == "connected" for state in accounts.values())
        report = {"ok": ok, "store": store, "discord": accounts} | ({"failing": failing} if failing else {})
        return web.json_response(report, status=200 if ok else 503)

    async def metrics(request: web.Request) -> web.Response:
        connected = {(name,): it.watchdog.state == "connected" for name, it in clients.items()}
        found = [
            _metric("store_writable", "1 if a write succeeds", await probe.can_write()),
            _labelled("discord_connected", "1 if the account hears Discord", ["account"], connected),
            _metric("failing_loops", "Background loops that have just failed", len(failing_loops())),
            *_process_metrics(),
            *event_metrics.collect(),
            *await services.store.read(_stored_metrics),
        ]
        if services.workers is not None:
            found.append(_metric("workers", "Workers that are alive", services.workers))
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        return web.Response(body=encode(_Scrape(found)), headers={"Content-Type": content_type})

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


@dataclass(frozen=True)
class _Scrape(Collector):
    """The metrics of one request. They are gathered beforehand, since a collector cannot await the store."""

    metrics: list[Metric]

    def collect(self) -> list[Metric]:
        return self.metrics


def _process_metrics() -> Iterator[Metric]:
    yield _metric("cpu_seconds_total", "Processor time used by the gateway", time.process_time())
    yield _metric("open_files", "Open files, sockets and pipes", len([*Path("/dev/fd").iterdir()]))
    yield _metric("threads", "Python's threads", threading.active_count())
    yield _metric("asyncio_tasks", "Coroutines that have not ended", len(asyncio.all_tasks()))
    yield _metric("memory_blocks", "Small objects that Python has allocated", sys.getallocatedblocks())
    if sys.platform == "linux":
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        yield _metric("resident_bytes", "Memory in use", pages * os.sysconf("SC_PAGE_SIZE"))


def _stored_metrics(tx: Transaction) -> list[Metric]:
    load, statuses = runs.load(tx), Counter(task.status for task in tasks.all_unfinished(tx))
    pending, today = outbox.all_pending(tx), spend.today_by_model(tx)
    lanes = [(lane, state) for lane in ("chat", "subagent") for state in ("queued", "running")]
    by_status = {(status,): statuses[status] for status in ("queued", "running", "waiting")}
    oldest = min((post.created_at for post in pending), default=tx.now)
    return [
        _labelled("runs", "Unfinished runs", ["lane", "state"], {it: load.get(it, 0) for it in lanes}),
        _labelled("tasks", "Unfinished tasks", ["status"], by_status),
        _metric("outbox_pending", "Messages that wait to be sent", len(pending)),
        _metric("outbox_oldest_seconds", "How long the oldest has waited", tx.now - oldest),
        *(
            _labelled(
                f"model_{name}_total",
                f"Model use since midnight UTC: {name.replace('_', ' ')}",
                ["agent", "model"],
                {(row.agent_id, row.model): getattr(row, name) for row in today},
            )
            for name in spend.SUMS
        ),
    ]


def _metric(name: str, meaning: str, value: float) -> Metric:
    return _labelled(name, meaning, [], {(): value})


def _labelled(name: str, meaning: str, labels: list[str], values: Mapping[Any, float]) -> Metric:
    """Build a counter if the name ends in `_total`, or else a gauge. Each key is a tuple of label values."""
    family = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    metric = family(f"threadwright_{name}", meaning, labels=labels)
    for label_values, value in values.items():
        metric.add_metric(label_values, value)
    return metric

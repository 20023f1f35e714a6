"""Carries a worker's progress to the gateway, for cards, typing and streaming. A lost one does no harm."""

import asyncio
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

import orjson

from bot.core.routes import decode_route
from bot.runtime.progress import (
    ProgressUpdate,
    RunEnded,
    RunStarted,
    RunWaiting,
    TextArrived,
    TextEnded,
    ToolsInUse,
)
from bot.runtime.services import Services
from storage import runs, sessions
from storage.postgres import news
from storage.transaction import Transaction

GATHER_SECONDS = 0.1
LONGEST_PIECE = 1000  # characters; even escaped, they fit into one announcement

Item = list[Any]  # its kind, its run's id, and the rest


class Transmitter:
    """A listener. What happens between two transmissions goes out together."""

    def __init__(self, services: Services) -> None:
        self._store = services.store
        self._waiting: list[Item] = []
        self._heard: set[str] = set()  # the runs whose words people wait for
        self._has_news = asyncio.Event()

    def on_progress(self, update: ProgressUpdate) -> None:
        match update:
            case RunStarted(run, _, route, streams):
                self._heard.add(run.id)
                self._waiting.append(["started", run.id, route and route.encode(), streams])
            case TextArrived(run_id, piece):
                self._waiting.append(["text", run_id, piece])
            case TextEnded(run_id) if run_id in self._heard:
                self._waiting.append(["text ended", run_id])
            case ToolsInUse(run, names):
                self._waiting.append(["tools", run.id, list(names)])
            case RunWaiting(run, notice):
                self._waiting.append(["waiting", run.id, notice[:LONGEST_PIECE]])
            case RunEnded(run_id) if run_id in self._heard:
                self._heard.remove(run_id)
                self._waiting.append(["ended", run_id])
            case _:
                return
        self._has_news.set()

    async def transmit(self) -> None:
        while await self._has_news.wait():
            await asyncio.sleep(GATHER_SECONDS)
            self._has_news.clear()
            items, self._waiting = self._waiting, []
            await self._store.write(news.announce, [orjson.dumps(it).decode() for it in _joined(items)])


def _joined(items: list[Item]) -> Iterator[Item]:
    by_run = sorted(items, key=lambda item: item[1])
    for (kind, run_id), alike in groupby(by_run, key=lambda item: item[:2]):
        if kind == "text":
            text = "".join(item[2] for item in alike)
            for start in range(0, len(text), LONGEST_PIECE):
                yield [kind, run_id, text[start : start + LONGEST_PIECE]]
        else:
            yield list(alike)[-1]


class Receiver:
    def __init__(self, services: Services) -> None:
        self._services = services
        self.started: set[str] = set()

    async def listen(self) -> None:
        store = self._services.store
        arrived: asyncio.Queue[str] = asyncio.Queue()
        loop = asyncio.get_running_loop()
        with news.hearing(
            store.location.url, lambda item: loop.call_soon_threadsafe(arrived.put_nowait, item)
        ):
            while True:
                items = [await arrived.get(), *(arrived.get_nowait() for _ in range(arrived.qsize()))]
                for update in await store.read(_updates, items):
                    self._report(update)

    def end(self, run_ids: Iterable[str]) -> None:
        """In the place of a worker that died before it could say so."""
        for run_id in run_ids:
            self._report(RunEnded(run_id))

    def _report(self, update: ProgressUpdate) -> None:
        if isinstance(update, RunStarted):
            self.started.add(update.run.id)
        elif isinstance(update, RunEnded):
            self.started.discard(update.run_id)
        self._services.report_progress(update)


def _updates(tx: Transaction, items: list[str]) -> list[ProgressUpdate]:
    return [update for item in items if (update := _update(tx, orjson.loads(item)))]


def _update(tx: Transaction, item: Item) -> ProgressUpdate | None:
    match item:
        case "started", run_id, route, streams if run := runs.find(tx, run_id):
            return RunStarted(run, sessions.get(tx, run.session_key), route and decode_route(route), streams)
        case "text", run_id, piece:
            return TextArrived(run_id, piece)
        case "text ended", run_id:
            return TextEnded(run_id)
        case "tools", run_id, names if run := runs.find(tx, run_id):
            return ToolsInUse(run, names)
        case "waiting", run_id, notice if run := runs.find(tx, run_id):
            return RunWaiting(run, notice)
        case "ended", run_id:
            return RunEnded(run_id)
    return None

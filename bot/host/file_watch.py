"""Ends a sandbox when a file that it guards is replaced, since the kernel then drops the mount on it."""

import select
import socket
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from inotify_simple import INotify, flags

from bot.host.processes import Process
from storage.supervision import keep_running

_NAME_CHANGES = flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO

_ANY_NAME = None


@dataclass(frozen=True, slots=True)
class _Watch:
    names: set[tuple[int, str | None]]  # each with its folder's watch descriptor
    is_unchanged: Callable[[], bool]


class FileWatch:
    """One thread for all sandboxes, asleep until inotify wakes it. A user gets few inotify instances."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._watches: dict[Process, _Watch] = {}
        self._inotify: INotify | None = None
        self._stop: socket.socket | None = None

    @contextmanager
    def watching(
        self,
        process: Process,
        *,
        paths: Collection[Path],
        folders: Collection[Path],
        is_unchanged: Callable[[], bool],
    ) -> Iterator[Sequence[str]]:
        """Asks `is_unchanged` whenever one of `paths`, or anything in one of `folders`, comes or goes."""
        wanted = {*((it.parent, it.name) for it in paths), *((it, _ANY_NAME) for it in folders)}
        watch = _Watch(set(), is_unchanged)
        try:
            with self._lock:
                self._watches[process] = watch
                for folder, name in wanted:
                    with suppress(FileNotFoundError, NotADirectoryError):
                        watch.names.add((self._started().add_watch(folder, _NAME_CHANGES), name))
            _check(process, watch)  # for a change before the watch began
            yield ()
        finally:
            with self._lock:
                del self._watches[process]
                in_use = {number for other in self._watches.values() for number, _ in other.names}
                for number in {number for number, _ in watch.names} - in_use:
                    with suppress(OSError):  # the folder is gone
                        if self._inotify:
                            self._inotify.rm_watch(number)

    async def close(self) -> None:
        with self._lock:
            if self._stop:
                self._stop.close()
            self._inotify = None

    def _started(self) -> INotify:
        if not self._inotify:
            self._inotify = INotify(nonblocking=True)
            self._stop, stopped = socket.socketpair()
            threading.Thread(target=self._run, args=(self._inotify, stopped), daemon=True).start()
        return self._inotify

    def _run(self, inotify: INotify, stopped: socket.socket) -> None:
        with inotify, stopped:
            keep_running("file watcher", lambda: self._read_events(inotify, stopped))

    def _read_events(self, inotify: INotify, stopped: socket.socket) -> None:
        poll = select.poll()
        for source in (inotify, stopped):
            poll.register(source, select.POLLIN)
        while stopped.fileno() not in dict(poll.poll()):
            events = inotify.read(timeout=0)
            has_lost_some = any(event.mask & flags.Q_OVERFLOW for event in events)
            names = {(event.wd, name) for event in events for name in (event.name, _ANY_NAME)}
            with self._lock:
                touched = [it for it in self._watches.items() if has_lost_some or names & it[1].names]
            for process, watch in touched:
                _check(process, watch)


def _check(process: Process, watch: _Watch) -> None:
    with suppress(OSError):  # what cannot be looked at counts as changed
        if watch.is_unchanged():
            return
    process.cut("unsafe")

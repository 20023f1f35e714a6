"""Inside the bot's process: notes each point that it passes, and sends itself SIGKILL at the chosen one."""

import inspect
import json
import os
import signal
import threading
from contextlib import suppress
from functools import wraps

from discord.http import HTTPClient
from discord.webhook.async_ import AsyncWebhookAdapter

from bot.tools.builtin import TOOLS
from bot.tools.shell.executions import Executions
from storage import transcript_files
from storage.sqlite.link import SqliteLink


class Fuse:
    """Two files that the test and the bot share. Whoever removes the first decides if there is a crash."""

    def __init__(self, folder):
        self._lit, self._trail = folder / "fuse", folder / "points"
        self._lock = threading.Lock()

    def light(self, crash_at):
        """`crash_at` is a point's name, and which passing of it is meant, counted from here on."""
        self._trail.touch()
        (draft := self._lit.with_suffix(".draft")).write_text(json.dumps(crash_at))
        draft.replace(self._lit)

    def put_out(self):
        """False if it is too late."""
        with suppress(FileNotFoundError):
            self._lit.unlink()
            return True
        return False

    def passed(self):
        return self._trail.read_text().splitlines()

    def reach(self, point):
        with self._lock, suppress(FileNotFoundError):
            name, passing = json.loads(self._lit.read_text())
            with self._trail.open("a") as trail:
                print(point, file=trail)
            if point == name and self.passed().count(name) == passing and self.put_out():
                os.kill(os.getpid(), signal.SIGKILL)


def lay(fuse):
    """Puts a point before and after each commit, Discord call, tool, command's start and file copy."""

    def surround(owner, attribute, name):
        wrapped = _between_points(fuse, getattr(owner, attribute), name)
        (setattr if isinstance(owner, type) else object.__setattr__)(owner, attribute, wrapped)

    for client in (HTTPClient, AsyncWebhookAdapter):
        surround(client, "request", lambda _, route, *__: f"Discord {route.method} {route.path}")
    for tool in TOOLS.values():
        surround(tool, "function", lambda *_, name=tool.name: f"tool {name}")
    surround(Executions, "start", lambda *_: "command start")
    surround(transcript_files, "write", lambda *_: "file copy")
    surround(SqliteLink, "commit", _name_of_commit)


def _name_of_commit(link, _):
    """A transaction that has only read leaves nothing on disk, so it has no before and after."""
    earlier, link.changes_seen = getattr(link, "changes_seen", None), link.driver.total_changes
    return "commit" if earlier != link.changes_seen else None


def _between_points(fuse, function, name_of):
    def plain(*args, **kwargs):
        if not (name := name_of(*args)):
            return function(*args, **kwargs)
        fuse.reach(f"before {name}")
        result = function(*args, **kwargs)
        fuse.reach(f"after {name}")
        return result

    async def awaiting(*args, **kwargs):
        fuse.reach(f"before {name_of(*args)}")
        result = await function(*args, **kwargs)
        fuse.reach(f"after {name_of(*args)}")
        return result

    return wraps(function)(awaiting if inspect.iscoroutinefunction(function) else plain)

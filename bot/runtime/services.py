"""What the running parts share. They read `config` at each use, so replacing it takes effect at once."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from loguru import logger

from bot.agent.outcome import Outcome
from bot.config.config import Config
from bot.core.channel import Channel
from bot.core.channel_history import HistoryReader
from bot.core.holdings import Holdings
from bot.core.recent import Recent
from bot.core.routes import Route
from bot.models.client import Models
from bot.plugins import Plugin
from bot.runtime.pacing import Pacer
from bot.runtime.progress import ProgressListener, ProgressUpdate
from bot.runtime.shutdown import Shutdown
from bot.sessions.runtimes import Runtime
from bot.tools.mcp.servers import Servers
from bot.tools.tool import Tool
from storage.store import Store

if TYPE_CHECKING:
    from bot.runtime.runner import RunContext

# Does the work of one attempt. It stores its steps through the context's journal, and resumes from them.
Executor = Callable[["Services", "RunContext"], Awaitable[Outcome]]


@dataclass(slots=True)
class Services:
    config: Config
    store: Store
    models: Models
    tools: Mapping[str, Tool]
    owner: str  # this process's name in the store
    executors: dict[Runtime, Executor] = field(default_factory=dict)
    plugins: Mapping[str, Plugin] = field(default_factory=dict)
    channels: dict[str, Channel] = field(default_factory=dict)  # by `Route.sender`
    # Likewise: whether an asker would be heard at a route now.
    still_hears: dict[str, Callable[[Route, str], Awaitable[bool]]] = field(default_factory=dict)
    # Likewise: waits until Discord has said who can view a server's channels.
    learns_viewers: dict[str, Callable[[str], Awaitable[None]]] = field(default_factory=dict)
    read_history: HistoryReader | None = None
    holdings: Holdings = field(default_factory=Holdings)
    mcp: Servers = field(default_factory=Servers)
    pacer: Pacer = field(default_factory=Pacer)
    shutdown: Shutdown = field(default_factory=Shutdown)
    # Runs that are loaded together write their prompts in one pass of the event loop.
    loading: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(32))
    bound_since: Mapping[str, float] = field(default_factory=dict)  # by place, for checks that cannot wait
    paired_since: Mapping[tuple[str, str], float] = field(default_factory=dict)  # by account and user
    roles_seen: Recent[tuple[str, str], tuple[str, ...]] = field(default_factory=Recent)  # by server and user
    workers: int | None = None  # how many are alive, if the store is on PostgreSQL
    broken_edit: str = ""  # why the config on disk is not the one in force
    awaits_restart: list[str] = field(default_factory=list)  # edited keys that are not in force yet
    progress_listeners: list[ProgressListener] = field(default_factory=list)

    @property
    def has_hooks(self) -> bool:
        return any(plugin.hooks for plugin in self.plugins.values())

    def all_tools(self) -> Mapping[str, Tool]:
        """With those of MCP servers, last: they come and go, and the prompt before them stays cached."""
        return {**self.tools, **self.mcp.tools(self.config)}

    async def learn_viewers(self, route: Route) -> None:
        """After a start, the store has only what Discord said before, and channels may have changed since."""
        if route.guild and (learn := self.learns_viewers.get(route.sender)):
            await learn(route.guild)

    def report_progress(self, update: ProgressUpdate) -> None:
        for listener in self.progress_listeners:
            try:
                listener(update)
            except Exception:
                logger.exception("A progress listener failed")

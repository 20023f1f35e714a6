"""Keeps a process's `config.places` in step with the store, and saved files with their audiences."""

import asyncio
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from loguru import logger

from bot.config.config import Config
from bot.core.background import Background
from bot.core.routes import decode_route
from bot.runtime.services import Services
from bot.sessions import saved_files as files
from bot.sessions.audience import audience_for_files
from bot.sessions.reach import SAVED_FOLDERS
from bot.undo import forgetting
from storage import places, saved_files
from storage.errors import StoreError
from storage.owners import GATEWAY
from storage.saved_files import Shared
from storage.tables import SavedFile
from storage.topics import Topic
from storage.transaction import Transaction

RETRY_SECONDS = 60


class _Stored(NamedTuple):
    public_channels: Mapping[str, list[str]]
    workspace_guilds: Mapping[str, str]
    shared: Sequence[Shared]


class PlaceFollower:
    """Follows who can view which place. In the gateway, it also moves the files of a place that has closed.

    The copy is up to date before anyone who waits for the commit that changed it goes on. Files only ever
    leave a server's folder: opening a channel publishes nothing.
    """

    def __init__(self, services: Services) -> None:
        self._services = services
        self._background = Background()
        self._to_move: list[Shared] = []
        self._changed = asyncio.Event()

    def start(self) -> None:
        self._subscription = self._services.store.subscribe(Topic.PLACES, _fetch, self._update)
        if self._services.owner == GATEWAY:
            self._background.keep_running("file mover", self._keep_moving)

    async def close(self) -> None:
        self._subscription.cancel()
        await self._background.close()

    def _update(self, stored: _Stored) -> None:
        config = self._services.config
        config.places.guild_of_workspace = stored.workspace_guilds
        config.places.guild_of_public_channel = {
            channel: guild for guild, channels in stored.public_channels.items() for channel in channels
        }
        for listener in config.places.listeners.copy():  # other threads add and remove them
            listener()
        misplaced = [it for it in stored.shared if _home_now(config, it) != it]
        holders = {files.folder_of(config, it) for it in misplaced}
        config.places.unsorted = tuple(folder / name for folder in holders for name in SAVED_FOLDERS)
        self._to_move = [it for it in misplaced if not _awaits_discord(config, stored, it)]
        if self._to_move:
            self._changed.set()

    async def _keep_moving(self) -> None:
        while await self._changed.wait():
            self._changed.clear()
            try:
                for shared in self._to_move:
                    await self._move(shared)
            except (OSError, StoreError) as error:
                logger.error("A restricted channel's files cannot be moved, so they stay hidden: {}", error)
                await asyncio.sleep(RETRY_SECONDS)
                self._changed.set()

    async def _move(self, shared: Shared) -> None:
        config, store = self._services.config, self._services.store
        if (home := _home_now(config, shared)) == shared:
            return
        folder = files.folder_of(config, home)
        moved = await store.read(saved_files.of_shared, shared)
        await asyncio.to_thread(_move_files, config, moved, folder)

        def note_moves(tx: Transaction) -> None:
            for file in moved:
                saved_files.note_move(tx, file, home, str(folder / file.name))
            tx.wake(Topic.PLACES)

        await store.write(note_moves)
        if moved:
            logger.info("Moved the saved files of {} to {}.", shared.root_key, folder)


def _move_files(config: Config, moved: Sequence[SavedFile], folder: Path) -> None:
    names = {source: file.name for file in moved if (source := files.path_of(config, file))}
    for source, name in names.items():
        files.move(source, folder, name)
    forgetting.forget_paths(config, names)  # or an undo could put them back


def _fetch(tx: Transaction) -> _Stored:
    return _Stored(places.public_channels(tx), places.workspace_guilds(tx), saved_files.all_shared(tx))


def _home_now(config: Config, shared: Shared) -> Shared:
    if not (agent := config.agents_by_id.get(shared.agent_id)):
        return shared
    audience = audience_for_files(config, agent, decode_route(shared.route), "", shared.root_key)
    return files.home_in(audience, agent.id, shared.root_key, shared.route)


def _awaits_discord(config: Config, stored: _Stored, shared: Shared) -> bool:
    """Right after an upgrade, a public channel's files only look misplaced."""
    route = decode_route(shared.route)
    account = config.account(route.account)
    return bool(
        route.guild and route.guild not in stored.public_channels and account.enabled and account.token
    )


def give_up_on_guilds(tx: Transaction, sender: str, present: set[str]) -> None:
    """Discord will say nothing of a server that the account has left, so nothing there counts as public."""
    routes = (decode_route(it.route) for it in saved_files.all_shared(tx))
    for guild in (
        {it.guild for it in routes if it.sender == sender} - present - set(places.public_channels(tx))
    ):
        places.note_public_channels(tx, guild, ())

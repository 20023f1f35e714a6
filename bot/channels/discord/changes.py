"""Deletions and edits of messages: for the store, and for messages that are still on their way into it."""

import asyncio
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import discord
from loguru import logger

from bot.channels.discord import message_text
from bot.core.exposure import Provenance
from bot.core.recent import Recent
from bot.runtime import deletions
from bot.runtime.inbox import Said
from bot.runtime.services import Services
from bot.sessions.message_text import without_quote, without_quoted_files
from storage.errors import StoreError
from storage.transaction import Transaction

MAX_REMEMBERED_DELETIONS = 2000


class Changes:
    """Passes each change to the store at once, so it is behind every message that was handed in before it."""

    def __init__(self, client: discord.Client, services: Services, account: str) -> None:
        self._client = client
        self._services = services
        self._sender = f"discord:{account}"
        self._deleted: Recent[str, None] = Recent(MAX_REMEMBERED_DELETIONS)
        self._watchers: Counter[int] = Counter()  # a message and its edit can be on their way at once
        self._latest: dict[int, discord.Message] = {}

    def key_of(self, message_id: int) -> str:
        return f"{self._sender}:{message_id}"

    def delete(self, message_ids: Collection[int]) -> None:
        keys = [self.key_of(it) for it in sorted(message_ids)]
        self._deleted.update(dict.fromkeys(keys))
        self._write(lambda tx: deletions.delete(tx, self._services.config, keys))

    def edit(self, message: discord.Message) -> None:
        if message.id in self._watchers:
            self._latest[message.id] = message
        if message.edited_at:  # or Discord has only added a link's preview
            key, said = self.key_of(message.id), self._as_edit(message)
            self._write(lambda tx: deletions.edit(tx, self._services.config, key, said))

    @contextmanager
    def watching(self, message: discord.Message) -> Iterator[None]:
        """Keeps the message's edits while it is being prepared."""
        self._watchers[message.id] += 1
        try:
            yield
        finally:
            self._watchers -= Counter([message.id])
            if message.id not in self._watchers:
                self._latest.pop(message.id, None)

    def latest(self, message: discord.Message) -> discord.Message:
        """Returns the newest version of a message that is being watched."""
        return self._latest.get(message.id, message)

    def as_it_is_now(self, message: discord.Message, said: Said) -> Said | None:
        """Applies the changes since it arrived. If it was deleted, discards its files and returns None."""
        if (key := self.key_of(message.id)) in self._deleted:
            self._discard_files(key, said.images)
            return None
        if (latest := self.latest(message)) is not message and latest.edited_at:
            edited = self._as_edit(latest)
            said = replace(said, text=edited.text) if said.is_plain else said
            if edited.files < said.files:
                self._discard_files(key, said.images)
                said = replace(said, after=deletions.FILES_REMOVED, images=(), files=0)
        for line, quoted in enumerate(said.quoted):
            if quoted in self._deleted:
                said = self._without_quote(said, key, quoted, line)
        return said

    def _without_quote(self, said: Said, key: str, quoted: str, line: int) -> Said:
        after, images = without_quoted_files(said.after, said.images, quoted)
        if after != said.after:
            self._write(
                lambda tx: deletions.discard_quoted_files(tx, key, quoted, {*said.images} - {*images})
            )
        return replace(said, before=without_quote(said.before, line), after=after, images=images)

    def _as_edit(self, message: discord.Message) -> Said:
        words = message_text.own_words(message, self._client.user)
        text = message_text.readable(words, message, self._services.config.timezone)
        provenance = Provenance(message.author.bot)
        return Said(text or message_text.NO_TEXT, 0, provenance=provenance, files=len(message.attachments))

    def _discard_files(self, key: str, images: Iterable[str]) -> None:
        self._write(lambda tx: deletions.discard_files(tx, key, images))

    def _write(self, work: Callable[[Transaction], None]) -> None:
        with suppress(StoreError):  # the bot is stopping
            self._services.store.write(work).add_done_callback(_log_failure)


def _log_failure(write: asyncio.Future[None]) -> None:
    if not write.cancelled() and (error := write.exception()):
        logger.opt(exception=error).error("A message's deletion or edit could not be stored")

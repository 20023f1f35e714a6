"""Reads a place's history and pins, and searches servers, for the `discord_read` tool."""

import asyncio
import heapq
import time
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any, TypeVar

import discord

from bot.channels.discord import attachments, internals, message_text
from bot.channels.discord.history_access import Channel, Found, HistoryAccess, Place, Server
from bot.channels.discord.reading import NETWORK_FAULTS, archived_before, page_before, uncut
from bot.config.config import Config
from bot.core.channel_history import (
    Bound,
    HistoryMessage,
    HistoryPlace,
    HistoryQuery,
    HistoryResult,
    Readers,
    attachments_folder,
)
from bot.core.errors import UserError
from bot.core.markdown import shorten

T = TypeVar("T")
Source = (
    discord.TextChannel | discord.VoiceChannel | discord.StageChannel | discord.Thread | discord.DMChannel
)

REQUESTS_PER_SECOND = 10  # of all calls in a process together; Discord allows the bot 50
BURST = 10
MAX_SECONDS = 180
MAX_CHARACTERS = 4_000_000
MAX_ARCHIVED_THREADS = 500
MAX_SEARCH_PAGES = 20  # in each server
MAX_INDEX_WAIT_SECONDS = 20
PAGE, SEARCH_PAGE, MAX_SEARCH_CHANNELS = 100, 25, 100

_NEWEST = 2**63 - 1
_NO_CONTENT = (
    "The bot lacks the Message Content intent, so Discord blanks other people's messages and refuses to "
    "search them. Its owner can switch that on in the Developer Portal."
)


class DiscordHistory:
    """A process's REST clients for reading.

    They are not the gateway's, so a read never waits in the same queue as a reply, and needs no connection.
    """

    def __init__(self) -> None:
        self._clients: dict[str, discord.Client] = {}  # by token
        self._logging_in, self._queue = asyncio.Lock(), asyncio.Lock()
        self._next_turn = 0.0

    async def read(self, config: Config, readers: Readers, query: HistoryQuery) -> HistoryResult:
        """Once it has some messages, a fault or the time limit ends it with those."""
        result = HistoryResult()
        try:
            async with asyncio.timeout(MAX_SECONDS):
                client = await self._client(config, readers.account)
                await (access := HistoryAccess(client, self.request, config, readers)).load()
                await _Read(self, client, access, query, result, config.timezone).run(config, readers.here)
        except (*NETWORK_FAULTS, discord.LoginFailure) as error:
            if not result.messages:
                raise UserError(f"Nothing was read: {_reason(error)}.") from None
            result.has_older = query.kind in ("history", "search")
            result.notes.append(f"Reading stopped early: {_reason(error)}.")
        return result

    async def request(self, request: Callable[[], Awaitable[T]], /) -> T:
        """Makes a request when its turn has come. Calls take turns, so a short one passes a long one."""
        async with self._queue:
            now = time.monotonic()
            self._next_turn = (
                max(self._next_turn, now - BURST / REQUESTS_PER_SECOND) + 1 / REQUESTS_PER_SECOND
            )
            await asyncio.sleep(max(0, self._next_turn - now))
        return await uncut(request())

    async def close(self) -> None:
        for client in self._clients.values():
            await client.close()

    async def _client(self, config: Config, account: str) -> discord.Client:
        settings = config.accounts.get(account)
        if not (settings and settings.enabled and settings.token):
            raise UserError("The bot has no Discord account to read with.")
        async with self._logging_in:
            if (token := settings.token.get_secret_value()) not in self._clients:
                client = discord.Client(
                    intents=discord.Intents.none(), max_messages=None, proxy=settings.proxy_address
                )
                try:
                    await client.login(token)
                except BaseException:
                    await client.close()
                    raise
                self._clients[token] = client
        return self._clients[token]


class _Read:
    """One call of the tool. It adds to `result` as it goes."""

    def __init__(
        self,
        history: DiscordHistory,
        client: discord.Client,
        access: HistoryAccess,
        query: HistoryQuery,
        result: HistoryResult,
        zone: str,
    ) -> None:
        self._request = history.request
        self._zone = zone
        self._client = client
        self._access = access
        self._query = query
        self._result = result
        self._after = _snowflake(query.after, high=True) or 0
        self._before = _NEWEST if query.before is None else _snowflake(query.before, high=False) or 1
        self._places: dict[int, HistoryPlace] = {}

    async def run(self, config: Config, here: str) -> None:
        query, flags = self._query, self._client.application_flags
        has_content = flags.gateway_message_content or flags.gateway_message_content_limited
        if query.kind == "search":
            if not has_content:
                raise UserError(_NO_CONTENT)
            await self._collect(self._search())
            return
        if not (query.target or here):
            raise UserError("This conversation is not on Discord. Name a channel or a link as target.")
        place, server = found = await self._access.find(query.target or here, query.guild)
        if server and not has_content:
            self._result.notes.append(_NO_CONTENT)
        if query.kind == "history":
            await self._collect(self._history(found))
        elif isinstance(place, discord.ForumChannel):
            raise UserError("That is a forum, which holds only posts. Read it, or name one of its posts.")
        elif query.kind == "pins":
            await self._pins(place, server)
        elif query.kind == "around":
            around = partial(place.history, limit=query.limit, around=discord.Object(query.message_id))
            self._add(await self._request(lambda: _listed(around())), server)
        else:
            await self._message(config, place, server)

    async def _collect(self, newest_first: AsyncIterator[HistoryMessage]) -> None:
        result, size = self._result, 0
        async for message in newest_first:
            if len(result.messages) == self._query.limit or size > MAX_CHARACTERS:
                result.has_older = True
                return
            result.messages.append(message)
            size += len(message.text)

    async def _history(self, found: Found) -> AsyncIterator[HistoryMessage]:
        """Merges a channel with its threads. A thread is asked only once its last message is due."""
        place, server = found
        # An entry is a message, or a place whose unread messages are all older than that id.
        heap: list[tuple[int, int, HistoryMessage | Source]] = []
        if not isinstance(place, discord.ForumChannel):
            heap.append((-self._before, place.id, place))
        for thread in await self._threads_of(server, place) if server else ():
            end = thread.last_message_id + 1 if thread.last_message_id else _NEWEST
            heapq.heappush(heap, (-min(self._before, end), thread.id, thread))
        wanted = min(PAGE, self._query.limit + 1)
        while heap and -heap[0][0] > self._after:
            negative_id, _, entry = heapq.heappop(heap)
            if isinstance(entry, HistoryMessage):
                yield entry
                continue
            before = None if -negative_id == _NEWEST else discord.Object(-negative_id)
            page = []
            with suppress(discord.NotFound):  # it has just been deleted
                page = await self._request(partial(page_before, entry, before, wanted))
            for message in page:
                # Merged with its channel, a thread's first message would only repeat the one there.
                if entry is place or message.type is not discord.MessageType.thread_starter_message:
                    heapq.heappush(heap, (-message.id, -entry.id, self._converted(message, server)))
            if len(page) == wanted:
                heapq.heappush(heap, (-page[-1].id, entry.id, entry))

    async def _threads_of(self, server: Server, channel: Place) -> list[discord.Thread]:
        """Returns the public threads that are read with it, and may have messages in the range."""
        if not isinstance(channel, discord.TextChannel | discord.ForumChannel):
            return []
        if isinstance(channel, discord.TextChannel) and self._query.after is None:
            self._result.notes.append("Its threads were not read. With `after`, they are.")
            return []
        threads = {
            it.id: it for it in await self._access.active_threads(server) if it.parent_id == channel.id
        }
        last = None
        for _ in range(MAX_ARCHIVED_THREADS // PAGE):
            page = await self._request(partial(archived_before, channel, last, PAGE))
            threads |= {it.id: it for it in page}
            if (
                len(page) < PAGE
                or (_snowflake((last := page[-1]).archive_timestamp, high=True) or 0) < self._after
            ):
                break
        else:
            self._result.notes.append(
                f"Only its active threads and the {MAX_ARCHIVED_THREADS} that were archived last were read. "
                "Search it to reach older ones."
            )
        public = (it for it in threads.values() if not it.is_private() and it.id < self._before)
        return [it for it in public if await self._access.may_read(server, it)]

    async def _pins(self, place: Source, server: Server | None) -> None:
        limit = self._query.limit
        pins = await self._request(lambda: _listed(place.pins(limit=limit + 1)))
        self._add(pins[:limit], server)
        if len(pins) > limit:
            self._result.notes.append(f"These are the {limit} latest pins. There are more: raise limit.")

    async def _message(self, config: Config, place: Source, server: Server | None) -> None:
        try:
            message = await self._request(partial(place.fetch_message, self._query.message_id))
        except discord.NotFound:
            raise UserError("That place has no such message. It may have been deleted.") from None
        original = message_text.referenced(message)
        is_reply = original and message.type is discord.MessageType.reply and original.channel.id == place.id
        self._add([message, original] if original and is_reply else [message], server)
        if self._query.folder and (files := message_text.files_of(message)):
            top, proxy = attachments_folder(message.id), internals.proxy_of(self._client)
            saved = await attachments.save_in(config, files, self._query.folder, top, proxy)
            self._result.attachments, self._result.images = saved

    async def _search(self) -> AsyncIterator[HistoryMessage]:
        query, places = self._query, []
        if not query.target:
            servers = await self._access.servers(query.guild)
            self._note_once("Only places that the bot and everyone here can read were searched.")
        else:
            place, server = await self._access.find(query.target, query.guild)
            if not server:
                raise UserError("Discord lets a bot search only servers. Read the DM instead.")
            threads = [it for it in await self._access.active_threads(server) if it.parent_id == place.id]
            # Discord does not document whether a channel stands for its threads too.
            servers, places = [server], [place.id, *(it.id for it in threads if not it.is_private())]
        hits = [it for server in servers for it in await self._search_server(server, places)]
        for hit in sorted(hits, key=lambda it: it.id, reverse=True):
            yield hit

    async def _search_server(self, server: Server, places: list[int]) -> list[HistoryMessage]:
        """Discord searches all that the bot can read, so its hits are filtered and its total is not told."""
        query, hits = self._query, dict[int, HistoryMessage]()
        filters = {
            "content": query.words,
            "author_id": query.author_id,
            "min_id": self._after,
            "max_id": self._before != _NEWEST and self._before,
            "include_nsfw": self._access.allows_age_restricted and "true",
        }
        parameters = [(name, str(value)) for name, value in filters.items() if value]
        parameters += [("channel_id", str(it)) for it in places[:MAX_SEARCH_CHANNELS]]
        guild = server.guild
        # Pages can be short before the last one, so their length says nothing.
        for offset in range(0, MAX_SEARCH_PAGES * SEARCH_PAGE, SEARCH_PAGE):
            page = await self._search_page(guild, [*parameters, ("offset", str(offset))])
            threads = (internals.build_thread(self._client, guild, it) for it in page.get("threads") or ())
            known: dict[int, Channel | discord.Thread] = {**server.channels, **{it.id: it for it in threads}}
            for data in (it for group in page["messages"] for it in group if it.get("hit", True)):
                place = known.get(int(data["channel_id"]))
                if (
                    place
                    and not isinstance(place, discord.ForumChannel)
                    and await self._access.may_read(server, place)
                ):
                    message = internals.build_message(self._client, place, data)
                    hits[message.id] = self._converted(message, server)
            if page.get("doing_deep_historical_index"):
                self._note_once("Discord is still indexing older messages, so some matches may be missing.")
            if len(hits) > query.limit or offset + SEARCH_PAGE >= page["total_results"]:
                break
        else:
            self._note_once(
                "The search stopped at its limit. To look further, give a target or a time range."
            )
        return list(hits.values())

    async def _search_page(self, guild: discord.Guild, parameters: list[tuple[str, str]]) -> dict[str, Any]:
        """Waits a while for a server that Discord has yet to index, which it answers with a 202."""
        waited = 0.0
        while True:
            page = await self._request(partial(internals.search_messages, self._client, guild.id, parameters))
            if "messages" in page:
                return page
            waited += (pause := page.get("retry_after") or 0.5)
            if waited > MAX_INDEX_WAIT_SECONDS:
                raise UserError("Discord has not indexed this server yet. Search later, or read a channel.")
            await asyncio.sleep(pause)

    def _note_once(self, note: str) -> None:
        if note not in self._result.notes:
            self._result.notes.append(note)

    def _add(self, messages: Iterable[discord.Message], server: Server | None) -> None:
        newest_first = sorted(messages, key=lambda it: it.id, reverse=True)
        self._result.messages += [self._converted(it, server) for it in newest_first]

    def _converted(self, message: discord.Message, server: Server | None) -> HistoryMessage:
        rendered, channel = message_text.render(message, self._zone), message.channel
        if channel.id not in self._places:
            link = f"https://discord.com/channels/{server.guild.id if server else '@me'}/{channel.id}"
            self._places[channel.id] = HistoryPlace(_title(channel, server), link)
        is_reply = message.reference and message.type is discord.MessageType.reply
        return HistoryMessage(
            rendered.id,
            self._places[channel.id],
            rendered.sent_at,
            rendered.author_id,
            rendered.author_name,
            rendered.is_from_bot,
            message.author == self._client.user,
            rendered.text,
            message.reference.message_id if message.reference and is_reply else None,
            message.flags.has_thread,
        )


def _title(place: object, server: Server | None) -> str:
    if not (server and isinstance(place, Channel | discord.Thread) and (channel := server.channel_of(place))):
        return "DM"
    if not isinstance(place, discord.Thread):
        return f"#{channel.name}"
    title = f'"{shorten(place.name, 100)}" in #{channel.name}'
    return f"Post {title}" if isinstance(channel, discord.ForumChannel) else f"Thread {title}"


def _snowflake(bound: Bound | None, *, high: bool) -> int | None:
    if isinstance(bound, datetime):
        bound = discord.utils.time_snowflake(bound, high=high)
    return None if bound is None else min(max(bound, 0), _NEWEST)


async def _listed(messages: AsyncIterable[T]) -> list[T]:
    return [message async for message in messages]


def _reason(error: BaseException) -> str:
    if isinstance(error, TimeoutError):
        return f"Discord did not give it all within {MAX_SECONDS} seconds"
    if isinstance(error, discord.LoginFailure):
        return "Discord refused the bot token"
    if isinstance(error, discord.HTTPException):
        return f"Discord answered HTTP {error.status} (code {error.code})"
    return "Discord cannot be reached"

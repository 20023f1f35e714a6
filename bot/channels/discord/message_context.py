"""Gathers what a person sees around their message: the thread, recent messages, a reply's original, files."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import takewhile

import discord

from bot.channels.discord import access, attachments, internals, message_text, reading
from bot.channels.discord.message_text import Rendered, render
from bot.channels.discord.outages import gets_stuck
from bot.channels.discord.reading import Reader
from bot.channels.discord.recent_messages import Excerpt, Omission, RecentMessages
from bot.channels.discord.reception import Reception
from bot.config.config import Config
from bot.core.exposure import Provenance
from bot.core.quoting import RUNTIME, as_data
from bot.core.routes import Route
from bot.runtime.inbox import Approach, Said, session_key
from bot.runtime.services import Services
from bot.sessions.message_text import as_one_quote, quoted_files, quoted_files_folder
from bot.sessions.resetting import is_due_for_reset
from storage import message_copies, sessions, trees
from storage.errors import StoreError
from storage.store import Store
from storage.transaction import Transaction

HISTORY_TIMEOUT_SECONDS = 1.5
FETCH_TIMEOUT_SECONDS = 3
HISTORY_PAGE = 100
JUST_ABOVE_SECONDS = 600  # the message above a request brings its files if it is no older than this

_NO_PERMISSION = "this bot lacks View Channel or Read Message History there"
_NO_ANSWER = "Discord did not answer in time"


@dataclass(slots=True)
class _Context:
    """The text that goes before a message, and whose words are in it."""

    config: Config
    sender: str
    parts: list[str] = field(default_factory=list)
    keys: list[str] = field(default_factory=list)  # one for each quote, in order
    quoted: list[Rendered] = field(default_factory=list)
    with_files: dict[int, Rendered] = field(default_factory=dict)
    has_foreign_title: bool = False

    def quote(self, heading: str, messages: Sequence[Rendered]) -> None:
        if messages:
            self.fence(heading, "\n".join(it.quote(self.config) for it in messages))
            self.keys += [f"{self.sender}:{it.id}" for it in messages]
            self.quoted += messages

    def fence(self, heading: str, text: str) -> None:
        if text:
            self.parts += [heading, as_data(text)]

    def note(self, text: str) -> None:
        self.parts.append(f"{RUNTIME} {text}")

    def bring_files(self, message: Rendered) -> None:
        if message.files:
            self.with_files[message.id] = message

    def provenance(self, own: Rendered, bot_id: int) -> Provenance:
        others = [it for it in self.quoted if it.author_id != bot_id]
        is_outside = (
            self.has_foreign_title
            or any(it.author_id != own.author_id or it.has_foreign_text for it in (own, *others))
            or any(it.files and it.author_id != bot_id for it in (own, *self.with_files.values()))
        )
        by_people = [text for it in others if not it.is_from_bot for text in (it.content, it.forwarded)]
        own_quote_at = min((it.sent_at for it in self.quoted if it.author_id == bot_id), default=None)
        return Provenance(own.is_from_bot, is_outside, "\n".join([*by_people, own.forwarded]), own_quote_at)


class ContextBuilder:
    """Builds a message's input for the model, with a note for each part that cannot be shown."""

    def __init__(
        self,
        client: discord.Client,
        services: Services,
        reception: Reception,
        reader: Reader,
        add_roles: Callable[[list[discord.Message], Route], Awaitable[None]],
    ) -> None:
        self.recent = RecentMessages()
        self._client = client
        self._services = services
        self._reception = reception
        self._reader = reader
        self._add_roles = add_roles
        self._receiving = asyncio.Semaphore(attachments.MESSAGES_AT_ONCE)

    def remember(self, message: discord.Message, route: Route) -> None:
        """Keeps a message that gets no answer for the next that does, or counts it as left out."""
        config, author = self._services.config, message.author
        if route.is_direct or author == self._client.user or message.type not in message_text.WRITTEN_TYPES:
            return
        if not access.hears_anyone(config, route):
            return
        settings = config.account(route.account)
        if (settings.allow_bots or not author.bot) and self._reception.hears(message, route):
            self.recent.add(message, settings.history_limit, config.timezone)
        elif author.bot:
            self.recent.omit(message, Omission.BOT)
        elif isinstance(author, discord.Member) or not access.roles_matter(config, route):
            self.recent.omit(message, Omission.PERSON)
        else:  # from the history, where roles are looked up only within historyLimit
            self.recent.omit(message, Omission.TOO_MANY)

    async def resolve_reply(self, message: discord.Message) -> None:
        """Fetches a reply's original if Discord did not send it along."""
        reference = message.reference
        if message.type is discord.MessageType.reply and reference and reference.message_id:
            try:
                reference.resolved = reference.resolved or await self._fetch(
                    message.channel, reference.message_id
                )
            except discord.NotFound:
                reference.resolved = discord.DeletedReferencedMessage(reference)
            except (discord.Forbidden, TimeoutError):
                return

    async def build(self, message: discord.Message, route: Route, approach: Approach, words: str) -> Said:
        """`route` is where it was said, which is not the approach's if a thread is to be made from it."""
        own, context = self._render(message), _Context(self._services.config, approach.route.sender)
        if isinstance(message.channel, discord.Thread):
            await self._add_thread(context, message, message.channel, approach)
        excerpt = await self._add_recent(context, message, route)
        if message.type is discord.MessageType.reply:
            await self._add_reply(context, message)
        elif (above := excerpt.just_above) and own.sent_at - above.sent_at <= JUST_ABOVE_SECONDS:
            context.bring_files(above)
        if any(it.files and it.id not in context.with_files for it in excerpt.messages):
            context.note("Some files above are only named. Replying to a message brings you its files.")
        # These come last, since a quote is erased by its position among all that is fenced.
        context.fence("Forwarded:", own.forwarded)
        context.fence("Shown with the message:", own.extras)
        said = Said(
            words or message_text.NO_TEXT,
            own.sent_at,
            "\n".join(context.parts),
            is_plain=True,
            provenance=context.provenance(own, self._bot_id),
            quoted=tuple(context.keys),
            files=len(message.attachments),
        )
        return await self._with_files(said, own, list(context.with_files.values()), approach)

    @property
    def _bot_id(self) -> int:
        return self._client.user.id if self._client.user else 0

    def _render(self, message: discord.Message) -> Rendered:
        return render(message, self._services.config.timezone)

    async def _add_thread(
        self, context: _Context, message: discord.Message, thread: discord.Thread, approach: Approach
    ) -> None:
        """Adds the title, tags and first message, unless the conversation has them already."""
        route, is_own = approach.route, thread.owner_id == self._bot_id
        title_key, starter_key = f"{route.sender}:title:{thread.id}", f"{route.sender}:{thread.id}"
        if is_own and route.place in self._services.bound_since:  # a sub-agent's, which knows its task
            return
        is_known = partial(
            _is_in_conversation, config=context.config, approach=approach, keys=(title_key, starter_key)
        )
        if await is_stored(self._services.store, is_known):
            return
        starter, missing = None, ""
        if message.id != thread.id and not thread.is_private():  # a private thread has no starter
            home = thread if route.forum else thread.parent
            home = home if isinstance(home, reading.Place) else thread
            try:
                starter = self._render(await self._fetch(home, thread.id))
            except discord.NotFound:
                missing = "It has no starter message, or that was deleted."
            except discord.Forbidden:
                missing = f"Its starter message cannot be read: {_NO_PERMISSION}."
            except TimeoutError:
                missing = f"Its starter message is missing: {_NO_ANSWER}."
                title_key = ""  # so the next message tries again
        # The bot names a thread for its first message, whose words must not come back once it is deleted.
        title = "(chosen by this bot)" if is_own and not starter else thread.name
        tags = ", ".join(tag.name for tag in thread.applied_tags)
        about = as_one_quote(f"Title: {title}" + (tags and f"\nTags: {tags}"))
        context.fence("This forum post:" if route.forum else "This thread:", about)
        context.keys.append(title_key)
        context.has_foreign_title = thread.owner_id not in (message.author.id, self._bot_id)
        if starter:
            context.quote("It began with:", [starter])
            context.bring_files(starter)
        elif missing:
            context.note(missing)

    async def _add_recent(self, context: _Context, message: discord.Message, route: Route) -> Excerpt:
        missing = ""
        if self.recent.claim_gap(message.channel) and self._reception.needs_mention(message, route):
            missing = await self._read_gap(message, route)
        shown_apart = filter(None, (*context.quoted, message_text.referenced(message)))
        self.recent.delete(message.channel.id, *(it.id for it in shown_apart))
        excerpt = self.recent.take_before(message)
        fresh = await asyncio.gather(*(self._with_votes(it, message.channel) for it in excerpt.messages))
        context.quote("Said here meanwhile:", fresh)
        if counts := "; ".join(f"{excerpt.omitted[it]} {it}" for it in Omission if excerpt.omitted[it]):
            context.note(f"Recent messages that are left out: {counts}. Replying to one shows it to you.")
        if missing:
            context.note(missing)
        return excerpt

    async def _read_gap(self, message: discord.Message, route: Route) -> str:
        """Reads back to the last message that the model has seen. Returns a note on what is still missing."""
        if not (limit := self._services.config.account(route.account).history_limit):
            return ""
        if not _may_read_history(message):  # Discord would answer with an empty list
            return f"Earlier messages here may be missing: {_NO_PERMISSION}."
        try:
            async with asyncio.timeout(HISTORY_TIMEOUT_SECONDS):
                page = await self._reader.insist(
                    partial(reading.page_before, message.channel, message, HISTORY_PAGE)
                )
                unseen = await self._services.store.read(_until_accepted, route.sender, page)
                await self._add_roles(list(filter(self._reception.is_speech, unseen))[:limit], route)
        except TimeoutError:
            return f"Earlier messages here may be missing: {_NO_ANSWER}."
        except (discord.NotFound, discord.Forbidden):
            return f"Earlier messages here may be missing: {_NO_PERMISSION}."
        for earlier in reversed(unseen):
            # One that is for the bot is answered by catching up.
            if not (self._reception.is_speech(earlier) and self._reception.mentions_me(earlier)):
                self.remember(earlier, route)
        return "Still older messages were not counted." if len(unseen) == HISTORY_PAGE else ""

    async def _add_reply(self, context: _Context, message: discord.Message) -> None:
        if original := message_text.referenced(message):
            quoted = await self._with_votes(self._render(original), message.channel)
            context.quote("In reply to:", [quoted])
            context.bring_files(quoted)
        elif message.reference and message.reference.resolved:
            context.note("This replies to a message that has been deleted.")
        else:
            reason = _NO_ANSWER if _may_read_history(message) else _NO_PERMISSION
            context.note(f"This replies to a message that could not be read: {reason}.")

    async def _with_votes(self, message: Rendered, channel: discord.abc.Messageable) -> Rendered:
        """Fetches a poll again, since the gateway tells the bot of no votes."""
        if message.has_poll:
            with suppress(discord.NotFound, discord.Forbidden, TimeoutError):
                return self._render(await self._fetch(channel, message.id))
        return message

    async def _with_files(
        self, said: Said, own: Rendered, quoted: list[Rendered], approach: Approach
    ) -> Said:
        for message in filter(lambda it: it.files, (own, *quoted)):
            folder = str(own.id) if message is own else quoted_files_folder(own.id, message.id)
            is_spoken = message.is_voice_message and message.author_id == own.author_id
            async with self._receiving:
                report, images, recordings = await attachments.receive(
                    message.files,
                    folder,
                    self._services,
                    approach,
                    internals.proxy_of(self._client),
                    is_spoken,
                )
            if message is not own:
                report = quoted_files(message.id, message.author_id, report, len(images))
            after = f"{said.after}\n{report}" if said.after else report
            said = replace(said, after=after, images=(*said.images, *images))
            said = replace(said, recordings=(*said.recordings, *recordings))
        return said

    async def _fetch(self, channel: discord.abc.Messageable, message_id: int) -> discord.Message:
        async with asyncio.timeout(FETCH_TIMEOUT_SECONDS):
            return await self._reader.insist(partial(channel.fetch_message, message_id))


async def is_stored(store: Store, question: Callable[[Transaction], bool]) -> bool:
    """Returns whether the store says yes, now or after the writes that wait. In an outage it says no."""
    with suppress(StoreError):  # which people are told of when the message itself is stored
        for ask in (store.read, store.write):
            if await gets_stuck(answer := asyncio.ensure_future(ask(question)), store):
                break
            if answer.result():
                return True
    return False


def _may_read_history(message: discord.Message) -> bool:
    with suppress(discord.ClientException):  # a thread whose channel is not in the cache
        return not message.guild or message.channel.permissions_for(message.guild.me).read_message_history
    return True


def _until_accepted(tx: Transaction, sender: str, page: list[discord.Message]) -> list[discord.Message]:
    return list(takewhile(lambda it: not trees.exists(tx, f"{sender}:{it.id}"), page))


def _is_in_conversation(tx: Transaction, config: Config, approach: Approach, keys: Sequence[str]) -> bool:
    session = sessions.find(tx, session_key(tx, config, approach))
    if not session or is_due_for_reset(tx, config, session, approach.route):
        return False
    return any(message_copies.is_in(tx, session, key) for key in keys)

"""Turns a Discord message into the text and files that a model is shown."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import PurePosixPath

import discord
from yarl import URL

from bot.channels.discord import internals
from bot.config.config import Config
from bot.core.amounts import counted
from bot.core.markdown import shorten
from bot.core.zones import timestamp
from bot.sessions.message_text import as_one_quote

MAX_NAME_LENGTH = 40
NO_TEXT = "(no text)"
SPOKEN_TYPES = (discord.MessageType.default, discord.MessageType.reply)
# With bots' answers to commands. All other types are system messages.
WRITTEN_TYPES = (
    *SPOKEN_TYPES,
    discord.MessageType.chat_input_command,
    discord.MessageType.context_menu_command,
)

_BLANK = "(Discord gave no content: the bot may lack the Message Content intent, or not know this format)"
_MENTION = re.compile(r"<(@!?|@&|#)([0-9]{1,20})>")
_TIMESTAMP = re.compile(r"<t:([0-9]{1,11}|-[0-9]{1,10})(?::[a-zA-Z])?>")
_CDN_HOST = re.compile(r"cdn\.discordapp\.com|(media|images-ext-\d+)\.discordapp\.net")


@dataclass(frozen=True, slots=True)
class LinkedFile:
    """A file of an embed or a component. Discord's CDN has it, but it is not among the attachments."""

    filename: str
    url: str
    size: int = 0  # Discord gives none for an image


File = discord.Attachment | LinkedFile


@dataclass(frozen=True, slots=True)
class Rendered:
    """All that a person sees of one message. None of its text is fenced or redacted yet."""

    id: int
    author_id: int
    author_name: str
    is_from_bot: bool
    sent_at: float
    content: str  # what its author typed, or the sentence of a system message
    extras: str  # embeds, components, poll, stickers and reactions
    forwarded: str
    files: tuple[File, ...]  # also those of what it forwards
    has_foreign_text: bool  # it shows text that its author may not have written
    has_poll: bool
    is_voice_message: bool

    @property
    def text(self) -> str:
        """The whole message, with its files by name."""
        forwarded = self.forwarded and f"(forwarded) {self.forwarded}"
        return _lines(self.content, self.extras, forwarded, *map(_file_line, self.files)) or _BLANK

    def quote(self, config: Config) -> str:
        """Returns the message with its author and time, to be put inside a data fence.

        Only its first line starts at the margin, so no part of it can pass for another message.
        """
        about = ("bot, " if self.is_from_bot else "") + timestamp(self.sent_at, config.timezone)
        # Redacted first, since a secret of several lines would not be recognised afterwards.
        text = config.redact.known(self.text)
        return as_one_quote(f"user:{self.author_id} {self.author_name} ({about}): {text}")


def render(message: discord.Message, zone: str) -> Rendered:
    """Renders a message of any type, without a request to Discord. Its times are given in `zone`."""
    if message.type is discord.MessageType.thread_starter_message and (starter := referenced(message)):
        return render(starter, zone)
    snapshots, author = message.message_snapshots, message.author
    forwarded = _lines(*(_lines(it.content, *_rich_lines(it)) for it in snapshots))
    extras = _lines(*_rich_lines(message), *_poll_lines(message.poll), _reactions(message))
    return Rendered(
        message.id,
        author.id,
        shorten(author.display_name, MAX_NAME_LENGTH),
        author.bot,
        message.created_at.timestamp(),
        readable(_content(message), message, zone),
        readable(extras, message, zone),
        readable(forwarded, message, zone),
        files_of(message),
        bool(snapshots or message.embeds or _components(message)),
        message.poll is not None,
        message.flags.voice,
    )


def files_of(message: discord.Message) -> tuple[File, ...]:
    """Returns the attachments, and then the files of embeds and components. Each comes once."""
    bodies: list[discord.Message | discord.MessageSnapshot] = [message, *message.message_snapshots]
    attachments = [file for body in bodies for file in body.attachments]
    attached = {URL(file.url).path for file in attachments}
    linked = {URL(file.url).path: file for body in bodies for file in _linked_files(body)}
    return (*attachments, *(file for path, file in linked.items() if path not in attached))


def referenced(message: discord.Message) -> discord.Message | None:
    """Returns the message that this one points at, if Discord has sent it along."""
    original = message.reference.resolved if message.reference else None
    return original if isinstance(original, discord.Message) else None


def own_words(message: discord.Message, me: discord.abc.Snowflake | None) -> str:
    """Returns the content without the mentions of the bot that it starts with."""
    own_role = message.guild.self_role if message.guild else None
    own_ids = "|".join(str(own.id) for own in (me, own_role) if own)
    return re.sub(rf"^\s*(?:<@[!&]?(?:{own_ids})>[\s,:]*)+", "", message.content).strip()


def readable(text: str, message: discord.Message, zone: str) -> str:
    """Turns mentions into names, and adds the date to timestamps. A person keeps their id, for the tools."""

    def name(mention: re.Match[str]) -> str:
        kind, guild, wanted = mention[1], message.guild, int(mention[2])
        if kind == "#":
            channel = guild.get_channel_or_thread(wanted) if guild else None
            # The speaker may not be able to see it, and its name would be given away.
            is_open = channel and channel.permissions_for(channel.guild.default_role).view_channel
            is_secret = channel and channel.type == discord.ChannelType.private_thread
            return f"#{channel.name}" if channel and is_open and not is_secret else mention[0]
        if kind == "@&":
            role = guild.get_role(wanted) if guild else None
            return f"@{role.name}" if role else mention[0]
        user = discord.utils.get(message.mentions, id=wanted)
        return f"@{shorten(user.display_name, MAX_NAME_LENGTH)} (user:{wanted})" if user else mention[0]

    dated = _TIMESTAMP.sub(lambda it: f"{it[0]} ({timestamp(int(it[1]), zone)})", text)
    return _MENTION.sub(name, dated)


def _content(message: discord.Message) -> str:
    if message.type in WRITTEN_TYPES:
        return message.content
    if message.type is discord.MessageType.thread_starter_message:
        return "(the message that this thread began from was deleted, or cannot be read)"
    try:
        sentence = message.system_content
    except (AttributeError, IndexError, TypeError, ValueError):  # it relies on fields that can be absent
        sentence = ""
    return f"(system message: {message.type.name}) {sentence or message.content}".rstrip()


def _rich_lines(body: discord.Message | discord.MessageSnapshot) -> Iterator[str]:
    if not body.flags.suppress_embeds:
        for embed in body.embeds:
            yield from _embed_lines(embed)
    for component in _flatten(_components(body)):
        yield from _component_lines(component)
    for sticker in body.stickers:
        yield f"(sticker {sticker.name})"


def _embed_lines(embed: discord.Embed) -> Iterator[str]:
    yield "(embed)" if embed.type == "rich" else "(link preview)"
    yield _words(embed.provider.name)
    yield _words(embed.author.name, embed.author.url)
    yield _words(embed.title, embed.url)
    yield embed.description or ""
    for field in embed.fields:
        yield f"{field.name}: {field.value}"
    for image in (embed.image, embed.thumbnail):
        if image.url and not _on_cdn(image.proxy_url, image.url):
            yield f"(image, not loaded: {image.url})"
    if embed.video.url:
        yield f"(video, not loaded: {embed.video.url})"
    yield _words(embed.footer.text, _markup(embed.timestamp) if embed.timestamp else "")


def _components(body: discord.Message | discord.MessageSnapshot) -> Iterable[discord.Component]:
    """discord.py leaves the attribute unset if Discord leaves the field out."""
    return getattr(body, "components", ())


def _flatten(components: Iterable[discord.Component]) -> Iterator[discord.Component]:
    """Yields the components that hold no others, in reading order."""
    for component in components:
        if isinstance(component, discord.SectionComponent):
            yield from _flatten([*component.children, component.accessory])
        elif isinstance(component, discord.ActionRow | discord.Container):
            yield from _flatten(component.children)
        else:
            yield component


def _component_lines(component: discord.Component) -> Iterator[str]:
    if isinstance(component, discord.TextDisplay):
        yield component.content
    elif isinstance(component, discord.Button):
        label = _words(_emoji(component.emoji), component.label, component.url)
        yield f"({'disabled ' if component.disabled else ''}button: {label})"
    elif isinstance(component, discord.SelectMenu):
        options = "; ".join(
            _words(it.label, it.description and f"- {it.description}", "(selected)" if it.default else "")
            for it in component.options
        )
        yield f"({_words('menu:', component.placeholder, options and f'[{options}]')})"
    for item in _media_items(component):
        if not _on_cdn(item.media.proxy_url, item.media.url):
            yield f"(image, not loaded: {item.media.url})"
        if item.description:
            yield f"(image description: {item.description})"


def _media_items(component: discord.Component) -> list[discord.ThumbnailComponent | discord.MediaGalleryItem]:
    if isinstance(component, discord.MediaGalleryComponent):
        return [*component.items]
    return [component] if isinstance(component, discord.ThumbnailComponent) else []


def _linked_files(body: discord.Message | discord.MessageSnapshot) -> Iterator[LinkedFile]:
    embeds, components = [] if body.flags.suppress_embeds else body.embeds, list(_flatten(_components(body)))
    images = [_on_cdn(it.proxy_url, it.url) for embed in embeds for it in (embed.image, embed.thumbnail)]
    images += [_on_cdn(it.media.proxy_url, it.media.url) for each in components for it in _media_items(each)]
    for url in filter(None, images):
        yield LinkedFile(_name_in(url), url)
    for file in components:
        # The media proxy serves only images and video, so the file's own address comes first.
        if isinstance(file, discord.FileComponent) and (own := _on_cdn(file.media.url, file.media.proxy_url)):
            yield LinkedFile(file.name or _name_in(own), own, file.size or 0)


def _on_cdn(*urls: str | None) -> str | None:
    """Returns the first address that is Discord's. Whoever posts an embed chooses its other addresses."""
    for written in filter(None, urls):
        try:
            url = URL(written)
            is_cdn = url.scheme == "https" and url.is_default_port() and _CDN_HOST.fullmatch(url.host or "")
            if is_cdn or url.origin() == internals.api_origin():
                return written
        except ValueError:
            continue
    return None


def _name_in(url: str) -> str:
    return PurePosixPath(URL(url).path).name or "image"


def _poll_lines(poll: discord.Poll | None) -> Iterator[str]:
    if poll is None:
        return
    state = "closed" if poll.is_finalized() else poll.expires_at and f"closes {_markup(poll.expires_at)}"
    # Discord may leave the results out, which discord.py reports as no votes.
    is_counted = poll.total_votes or poll.is_finalized()
    facts = ("poll", state, poll.multiple and "multiple choice", not is_counted and "no votes known")
    yield f"({', '.join(it for it in facts if it)}) {poll.question}"
    for answer in poll.answers:
        votes = f"({counted(answer.vote_count, 'vote')})" if is_counted else ""
        yield _words("-", _emoji(answer.emoji), answer.text, votes)


def _reactions(message: discord.Message) -> str:
    counts = ", ".join(f"{_emoji(it.emoji)} {it.count}" for it in message.reactions)
    return counts and f"(reactions: {counts})"


def _file_line(file: File) -> str:
    size = file.size and f", {file.size:,} bytes"
    if isinstance(file, LinkedFile):
        return f"(file {file.filename}{size or ''})"
    kind = "voice message" if file.is_voice_message() else "file"
    description = file.description and f": {file.description}"
    return f"({kind} {file.filename}{size or ''}{description or ''})"


def _emoji(emoji: discord.PartialEmoji | discord.Emoji | str | None) -> str:
    if emoji is None or isinstance(emoji, str):
        return emoji or ""
    return f":{emoji.name}:" if emoji.id else emoji.name


def _markup(time: datetime) -> str:
    """Returns the time as Discord's markup, to which `readable` adds the date."""
    return f"<t:{int(time.timestamp())}>"


def _words(*parts: str | None) -> str:
    return " ".join(filter(None, parts))


def _lines(*parts: str) -> str:
    return "\n".join(filter(None, parts))

"""The `discord_read` tool."""

import asyncio
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, time, timedelta
from pathlib import Path, PurePosixPath
from typing import Annotated, ClassVar, Literal
from uuid import uuid4
from zoneinfo import ZoneInfo

from loguru import logger
from pydantic import BeforeValidator, Field

from bot.config.config import Config
from bot.core.amounts import counted
from bot.core.arguments import Arguments
from bot.core.channel_history import (
    FOLDER,
    Bound,
    HistoryMessage,
    HistoryQuery,
    HistoryResult,
    QueryKind,
    attachments_folder,
)
from bot.core.durations import parse_duration
from bot.core.errors import Refused, UserError
from bot.core.markdown import shorten
from bot.core.quoting import as_data
from bot.core.routes import DISCORD, Route
from bot.core.targets import parse_target
from bot.host.disk import require_room_to_save
from bot.sessions import folders, saved_files
from bot.sessions.audience import of_conversation
from bot.subagents.caller import Caller
from bot.tools import policy
from bot.tools.discord_read.layout import lay_out
from bot.tools.discord_read.readers import readers_of
from bot.tools.tool import Illustrated, Output, OutsideTool
from storage import history_reads
from storage import saved_files as saved_file_rows
from storage.saved_files import Shared
from storage.transaction import Transaction

MAX_MESSAGES = 10_000
MAX_INLINE_BYTES = 20_000
PREVIEW_BYTES = 4_000
LINE_OVERHEAD_BYTES = 50  # a message's id, time and author

# By kind of query: how many messages it takes by default, and at most.
_LIMITS = {
    "history": (50, MAX_MESSAGES),
    "pins": (50, 250),
    "search": (25, 200),
    "around": (21, 100),
    "message": (1, 1),
}
_IN_FILES = (
    "Only the newest {} are shown above. All are in these files, by thread and then by time. "
    "`read` takes one file in a call. For a summary, cover every file, or say which you left out. "
    "If a file is gone, a message in it was deleted: make this call again."
)
_OTHER_ACTION_NAMES = {"pins": "list-pins", "list_pins": "list-pins", "history": "read"}
_ACTION_OF_KIND = {"pins": "list-pins", "search": "search"}
_ID = r"[0-9]{15,19}"
_LINK = re.compile(
    rf"<?(?:https?://)?(?:\w+\.)?discord(?:app)?\.com/channels/(?:@me|{_ID})/({_ID})(?:/({_ID}))?"
    r"/?(?:[?#]\S*)?>?"
)


class DiscordReadArgs(Arguments):
    """The actions and parameters have the names that they have in OpenClaw's `message` tool."""

    parameter_aliases: ClassVar = {
        "target": ("to", "channelId", "threadId", "messageLink", "link", "url"),
        "query": ("content",),
        "after": ("since",),
        "before": ("until",),
        "limit": ("count",),
    }

    action: Annotated[
        Literal["read", "search", "list-pins"],
        BeforeValidator(lambda it: _OTHER_ACTION_NAMES.get(str(it), it)),
    ] = "read"
    target: str = Field(
        "",
        max_length=200,
        description="#name, channel:<id> or a link. Default: here; for search, the server.",
    )
    query: str = Field("", max_length=1024, description="Words to search for.")
    author_id: str = Field("", max_length=50, description="For search.")
    after: str = Field("", max_length=200, description="7d, 3h, today, an ISO date or time, or a message id.")
    before: str = Field("", max_length=200)
    around: str = Field("", max_length=200, description="A message id.")
    limit: int | None = Field(None, ge=1, description="The newest so many. Default: 50, or all with after.")
    message_id: str = Field("", pattern=f"^({_ID})?$")
    guild_id: str = Field("", pattern=f"^({_ID})?$")
    channel: str = Field("", max_length=200)  # OpenClaw's name of the service; models also put a target here


async def discord_read(caller: Caller, arguments: DiscordReadArgs) -> Output:
    """Read a Discord channel, thread or forum, its pins, or a message link with its files; or search."""
    assert caller.store
    assert caller.read_history
    config, store, session = caller.config, caller.store, caller.session
    zone = ZoneInfo(config.timezone)
    # No wider folder will do: others who share one may not be able to read what these readers can.
    audience = of_conversation(config, caller.agent.id, session.root_key)
    home = saved_files.home_in(audience, caller.agent.id, session.root_key, caller.origin.route)
    query = _query(
        arguments, datetime.fromtimestamp(store.clock(), zone), saved_files.folder_of(config, home)
    )
    readers = await store.read(readers_of, config, session, caller.origin)
    action = _ACTION_OF_KIND.get(query.kind, "read")
    if key := policy.action_disabled_by(config, session, Route.direct(DISCORD, readers.account, ""), action):
        raise Refused(f"The action {action} is turned off by {key} in the bot's config.")
    if query.kind == "message":
        await store.write(_list_files, caller, home, [attachments_folder(query.message_id)])
    result = await caller.read_history(readers, query)

    found = result.messages
    shown = found if query.kind == "message" else _newest(found, MAX_INLINE_BYTES)
    index = await _save(caller, home, found, zone) if len(shown) < len(found) else []
    notes = [_count(query, result, found if index else shown, zone), *result.notes]
    if index:
        shown = _newest(found, PREVIEW_BYTES)
        notes.append(_IN_FILES.format(len(shown)))
        notes += ["Sub-agents can each read some."] if "sessions_spawn" in caller.tools else []
    await store.write(_note_read, caller, shown)
    if result.attachments:
        files = str(attachments_folder(query.message_id))
        await store.write(history_reads.add, session, [query.message_id], files)
    text = "\n".join(it.text for it in lay_out(shown, zone, config.redact.known))
    output = "\n".join(
        filter(None, [text and as_data(text), f"[{' '.join(notes)}]", *index, result.attachments])
    )
    return Illustrated(output, result.images) if result.images else output


def _query(arguments: DiscordReadArgs, now: datetime, folder: Path) -> HistoryQuery:
    target = (arguments.target or ("" if arguments.channel == "discord" else arguments.channel)).strip()
    message_id = int(arguments.message_id or 0)
    if link := _LINK.fullmatch(target or arguments.around):
        target, message_id = link[1], int(link[2] or message_id)
    if arguments.around:
        if not isinstance(middle := _bound(arguments.around, now), int):
            raise UserError("around takes a message's id. For a time, use after and before.")
        message_id = middle
    kind = _kind(arguments, names_message=bool(message_id))
    default, most = _LIMITS[kind]
    return HistoryQuery(
        kind,
        min(arguments.limit or (most if kind == "history" and arguments.after else default), most),
        target,
        arguments.guild_id,
        message_id,
        _bound(arguments.after, now) if arguments.after else None,
        _bound(arguments.before, now) if arguments.before else None,
        arguments.query,
        _user_id(arguments.author_id) if arguments.author_id else "",
        folder,
    )


def _kind(arguments: DiscordReadArgs, *, names_message: bool) -> QueryKind:
    has_range, has_filter = arguments.after or arguments.before, arguments.query or arguments.author_id
    if (arguments.action == "list-pins" or arguments.around) and (has_range or has_filter):
        raise UserError("around and list-pins take only a target and a limit.")
    if arguments.action == "list-pins":
        return "pins"
    if has_filter:
        return "search"
    if arguments.action == "search":
        raise UserError("A search needs a query or an authorId.")
    if arguments.around:
        return "around"
    return "message" if names_message and not has_range else "history"


def _bound(written: str, now: datetime) -> Bound:
    """A length of time counts back from now, and a time without a zone is in the agent's."""
    text = written.strip().lower()
    if re.fullmatch(_ID, text):
        return int(text)
    if (link := _LINK.fullmatch(text)) and link[2]:
        return int(link[2])
    if text in ("today", "yesterday"):
        return datetime.combine(now - timedelta(days=text == "yesterday"), time(), now.tzinfo)
    with suppress(ValueError):
        given = datetime.fromisoformat(text.upper())
        return given.replace(tzinfo=given.tzinfo or now.tzinfo)
    with suppress(UserError):
        if text[-1].isalpha() and (seconds := parse_duration(text.removesuffix(" ago"))):
            return datetime.fromtimestamp(now.timestamp() - seconds, now.tzinfo)
    raise UserError(
        f'"{shorten(written, 50)}" is not a time. Try 7d, 3h, today, {now:%Y-%m-%d}, {now:%Y-%m-%dT%H:%M} '
        "or a message's id."
    )


def _user_id(written: str) -> str:
    if not (named := parse_target(written)) or not re.fullmatch(_ID, named.value):
        raise UserError("authorId is a person's id, as in user:<id>.")
    return named.value


def _newest(messages: Sequence[HistoryMessage], room: int) -> Sequence[HistoryMessage]:
    """Returns as many whole messages as fit, and at least one."""
    for count, message in enumerate(messages):
        if (room := room - len(message.text.encode()) - LINE_OVERHEAD_BYTES) < 0:
            return messages[: count or 1]
    return messages


def _count(
    query: HistoryQuery, result: HistoryResult, given: Sequence[HistoryMessage], zone: ZoneInfo
) -> str:
    """Says what the model has been given, and how to get the rest."""
    noun = {"search": "matching message", "pins": "pinned message"}.get(query.kind, "message")
    if not given:
        return f"No {noun}s were found."
    told = f"{counted(len(given), noun)}, {_span(given, zone)}."
    left_out = len(result.messages) - len(given)
    if query.kind not in ("history", "search"):
        return f"{told} {left_out} older ones did not fit." if left_out else told
    if left_out or result.has_older:
        return f'{told} Older ones are NOT included: for those, repeat the call with before="{given[-1].id}".'
    if query.kind == "search":
        return told
    return f"{told} There are no older ones{' in that range' if query.after else ''}."


def _span(messages: Sequence[HistoryMessage], zone: ZoneInfo) -> str:
    times = [it.sent_at for it in messages]
    first, last = (f"{datetime.fromtimestamp(it, zone):%Y-%m-%d %H:%M}" for it in (min(times), max(times)))
    return first if first == last else f"{first} to {last}"


async def _save(
    caller: Caller, home: Shared, messages: Sequence[HistoryMessage], zone: ZoneInfo
) -> list[str]:
    """Returns a line about each file, or none if they cannot be written or the model cannot read them."""
    assert caller.store
    if "read" not in caller.tools:
        return []
    config, top = caller.config, FOLDER / f"history-{uuid4().hex[:8]}"
    folder = saved_files.folder_of(config, home)
    laid_out = await asyncio.to_thread(lay_out, messages, zone, config.redact.known)
    parts = {top / f"{number:02}.txt": part for number, part in enumerate(laid_out, 1)}

    def list_parts(tx: Transaction) -> None:
        _list_files(tx, caller, home, [top, *parts])
        for name, part in parts.items():
            _note_read(tx, caller, part.messages, str(name))

    def write() -> None:
        require_room_to_save(config, folder, sum(it.size for it in laid_out))
        for name, part in parts.items():
            folders.add_file(folder, name, f"{part.text}\n".encode())

    await caller.store.write(list_parts)
    try:
        await asyncio.to_thread(write)
    except OSError as error:
        logger.warning("Could not save messages in {}: {}", folder, error)
        return []
    return [
        f"{folder / name} ({counted(len(part.messages), 'message')}, {_span(part.messages, zone)})"
        for name, part in parts.items()
    ]


def _list_files(tx: Transaction, caller: Caller, home: Shared, names: Sequence[PurePosixPath]) -> None:
    for name in names:
        saved_file_rows.add(tx, home, str(name), source=caller.origin.tree_id, record_id=caller.session.id)


def _note_read(tx: Transaction, caller: Caller, messages: Sequence[HistoryMessage], file: str = "") -> None:
    """The bot's own words stay when they are deleted, as its drafts and notices often are."""
    history_reads.add(tx, caller.session, [it.id for it in messages if not it.is_own], file)


def _unavailable(config: Config) -> str | None:
    return (
        None if any(it.enabled and it.token for it in config.accounts.values()) else "no Discord token is set"
    )


TOOLS = (
    OutsideTool(
        discord_read,
        read_only=True,
        fences=True,
        hidden=("messageId", "guildId", "channel"),
        unavailable=_unavailable,
    ),
)

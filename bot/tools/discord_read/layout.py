"""Lays messages out compactly, by place and day, in parts that one `read` call can take."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, tzinfo

from bot.core.channel_history import HistoryMessage, HistoryPlace
from bot.core.quoting import defuse
from bot.sessions.message_text import as_one_quote

MAX_PART_BYTES, MAX_PART_LINES = 45_000, 1900

_NO_BRACKETS = str.maketrans("()", "  ")  # in a name, they could hold another person's id


@dataclass(slots=True)
class Part:
    """A run of messages, with the headings that it needs to be read alone."""

    messages: list[HistoryMessage] = field(default_factory=list)
    blocks: list[str] = field(default_factory=list)
    size: int = 0
    lines: int = 0
    heading: tuple[HistoryPlace | None, str] = (None, "")
    introduced: set[tuple[str, int]] = field(default_factory=set)

    @property
    def text(self) -> str:
        return "\n".join(self.blocks)


def lay_out(messages: Sequence[HistoryMessage], zone: tzinfo, redact: Callable[[str], str]) -> list[Part]:
    """Returns the messages oldest first within each place. Only a message's first line is at the margin."""
    authors = {(_name(it), it.author_id) for it in messages}
    namesakes = {name for name, count in Counter(name for name, _ in authors).items() if count > 1}
    parts = [Part()]
    for message in _by_place(messages):
        # Redacted first, since a secret of several lines would not be recognised once it is indented.
        text, sent = redact(message.text), datetime.fromtimestamp(message.sent_at, zone)
        block = _block(parts[-1], message, sent, text, namesakes)
        is_full = parts[-1].size + len(block.encode()) > MAX_PART_BYTES
        if parts[-1].messages and (is_full or parts[-1].lines + block.count("\n") >= MAX_PART_LINES):
            parts.append(Part())
            block = _block(parts[-1], message, sent, text, namesakes)
        part = parts[-1]
        part.messages.append(message)
        part.blocks.append(block)
        part.size += len(block.encode()) + 1
        part.lines += block.count("\n") + 1
    return parts


def _by_place(messages: Sequence[HistoryMessage]) -> Iterator[HistoryMessage]:
    places: dict[HistoryPlace, list[HistoryMessage]] = {}
    for message in sorted(messages, key=lambda it: it.id):
        places.setdefault(message.place, []).append(message)
    for said in places.values():
        yield from said


def _block(part: Part, message: HistoryMessage, sent: datetime, text: str, namesakes: set[str]) -> str:
    """An author's id is given once in each part, or always if somebody else has the same name."""
    lines, day, name = [], f"{sent:%a %Y-%m-%d}", _name(message)
    if part.heading[0] != message.place:
        lines.append(f"# {message.place.title} {message.place.link}")
    if part.heading != (message.place, day):
        lines.append(f"## {day} ({sent.tzinfo})")
    part.heading = message.place, day
    facts = []
    if name in namesakes or (name, message.author_id) not in part.introduced:
        part.introduced.add((name, message.author_id))
        facts.append(f"user:{message.author_id}")
    if message.is_from_bot:
        facts.append("bot")
    if message.reply_to:
        facts.append(f"replying to {message.reply_to}")
    if message.has_thread:
        facts.append(f"starts the thread channel:{message.id}")
    about = f" ({', '.join(facts)})" if facts else ""
    lines.append(as_one_quote(f"[{message.id}] {sent:%H:%M} {name}{about}: {text}"))
    return defuse("\n".join(lines))  # `read` shows a saved part as it is


def _name(message: HistoryMessage) -> str:
    return " ".join(message.author_name.translate(_NO_BRACKETS).split())

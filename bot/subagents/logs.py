"""A transcript as others may read it: sanitised, and bounded."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import orjson

from bot.config.config import Config
from bot.core.entries import Entry, Reply, ToolResult
from bot.core.quoting import defuse
from bot.core.sanitising import sanitise
from bot.sessions import history
from storage.tables import Session
from storage.transaction import Transaction

LONGEST_BLOCK = 4000
LARGEST_PAGE = 80 * 1024
TOO_LARGE = "[sessions_history omitted: message too large]"

_ROW_OVERHEAD = 32
_PAGE_OVERHEAD = 512


@dataclass(frozen=True, slots=True)
class Row:
    role: str
    text: str


@dataclass(frozen=True, slots=True)
class Page:
    rows: list[Row]  # oldest first
    next_offset: int | None  # where older rows begin, if there are any


def read_log(
    tx: Transaction,
    config: Config,
    session: Session,
    *,
    limit: int,
    tools: bool,
    offset: int = 0,
    skip: int = 0,
) -> Page:
    """The newest `limit` rows before `offset`. `skip` reads on in blocks that were cut."""
    rows: list[Row] = []
    size = _PAGE_OVERHEAD
    for row in islice(_rows(tx, config, session, tools, skip), offset, None):
        size += _size(row)
        if len(rows) == limit or size > LARGEST_PAGE:
            return Page(rows[::-1], offset + len(rows))
        rows.append(row)
    return Page(rows[::-1], None)


def _rows(tx: Transaction, config: Config, session: Session, tools: bool, skip: int) -> Iterator[Row]:
    for entry in history.newest_first(tx, session.id):
        blocks = filter(None, (sanitise(block, config.redact) for block in _blocks(entry, tools)))
        if text := "\n".join(_cut(block, skip) for block in blocks):
            row = Row(entry.role, text)
            yield row if _PAGE_OVERHEAD + _size(row) <= LARGEST_PAGE else Row(entry.role, TOO_LARGE)


def _blocks(entry: Entry, tools: bool) -> list[str]:
    if isinstance(entry, ToolResult):
        return [f"{entry.name}: {entry.text}"] if tools else []
    calls = entry.calls if tools and isinstance(entry, Reply) else ()
    return [entry.text, *(f"Calls {call.name}({call.arguments})" for call in calls)]


def _cut(block: str, skip: int) -> str:
    if len(block) <= LONGEST_BLOCK:
        return block
    stop = skip + LONGEST_BLOCK
    if len(block) > stop:
        return f"{block[skip:stop]}\n[… cut at {stop} of {len(block)} characters]"
    return block[skip:] or f"[… all {len(block)} characters skipped]"


def _size(row: Row) -> int:
    """As it reaches a model, where escapes can multiply it."""
    return len(orjson.dumps(defuse(row.text))) + _ROW_OVERHEAD

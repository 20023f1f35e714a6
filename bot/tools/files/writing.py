"""The `write` and `edit` tools."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from pydantic import Field, model_validator

from bot.core.amounts import counted
from bot.core.arguments import Arguments
from bot.core.errors import UserError
from bot.core.questions import Question
from bot.core.redaction import REDACTED
from bot.host.disk import require_room
from bot.sessions import folders
from bot.sessions.reach import Reach
from bot.subagents.caller import Caller
from bot.tools import prompt_files, redacted
from bot.tools.files import versions
from bot.tools.files.effort import Effort, off_loop
from bot.tools.files.reading import BLOCK, OnePath, is_binary
from bot.tools.shell.rules import settings_of

LARGEST_TO_EDIT = 10_000_000

# One change at a time, so that no edit undoes another.
_THREAD = ThreadPoolExecutor(1, "write")


class Writing(OnePath):
    verbatim = ("content",)
    content: str


class Replacement(Arguments):
    verbatim = ("oldText", "newText")
    old_text: str = Field(min_length=1)
    new_text: str


class Editing(OnePath):
    verbatim = Replacement.verbatim
    parameter_aliases: ClassVar = {"oldText": (), "newText": (), "replaceAll": ()}
    edits: list[Replacement] = Field(min_length=1, max_length=100)

    @model_validator(mode="before")
    @classmethod
    def _gather_flat(cls, written: Any) -> Any:
        if not isinstance(written, dict):
            return written
        if written.get("replaceAll") is False:  # which is what an edit does anyway
            written = written | {"replaceAll": None}
        flat = {name: written[name] for name in cls.verbatim if name in written}
        rest = {name: value for name, value in written.items() if name not in flat}
        if rest.get("edits"):
            return written if any(flat.values()) else rest
        return rest | {"edits": [flat]} if flat else rest


class _Change(NamedTuple):
    start: int
    end: int
    new: bytes


async def write(caller: Caller, arguments: Writing) -> str:
    """Create a file and its folders, or replace one that you have read."""
    data = arguments.content.encode()
    await _save(caller, arguments.path, lambda path, seen: _replaced(caller, path, seen, data))
    return f"Wrote {counted(len(data), 'byte')}."


async def edit(caller: Caller, arguments: Editing) -> str:
    """Replace exact text in a file. Each oldText must occur once in the file as it is now."""
    await _save(caller, arguments.path, lambda path, _: _edit(caller, path, arguments))
    return f"Made {counted(len(arguments.edits), 'edit')}."


async def confirm_write(caller: Caller, arguments: Writing) -> Question | None:
    new = arguments.content.encode()
    return await _confirm(caller, arguments.path, lambda path, seen: _replaced(caller, path, seen, new))


async def confirm_edit(caller: Caller, arguments: Editing) -> Question | None:
    return await _confirm(caller, arguments.path, lambda path, _: _edit(caller, path, arguments))


async def _confirm(
    caller: Caller, written: str, content: Callable[[Path, str | None], bytes]
) -> Question | None:
    """Takes `content` as `_save` does, so nobody is asked about a change that would fail."""
    path = await off_loop(_THREAD, written, lambda _: caller.reach.locate(written, writing=True))
    if not await off_loop(_THREAD, written, lambda _: prompt_files.includes(caller.config, path)):
        return None
    seen = await versions.last_seen(caller, path)
    return await off_loop(_THREAD, written, lambda _: prompt_files.confirm_change(path, content(path, seen)))


async def _save(caller: Caller, written: str, content: Callable[[Path, str | None], bytes]) -> None:
    """`content` is given the file's path, and the version of it that the session last saw."""

    def locate(_: Effort) -> tuple[Reach, Path]:
        return (reach := caller.reach), reach.locate(written, writing=True)

    def store(effort: Effort) -> str:
        data = content(path, seen)
        reach.writable[0].mkdir(mode=0o700, parents=True, exist_ok=True)
        _store(caller, path, data, effort)
        return versions.version_of_data(data)

    reach, path = await off_loop(_THREAD, written, locate)
    seen = await versions.last_seen(caller, path)
    async with caller.watching(reach.writable, path):
        await versions.note_seen(caller, path, await off_loop(_THREAD, written, store))


def _replaced(caller: Caller, path: Path, seen: str | None, new: bytes) -> bytes:
    old = b""
    with suppress(FileNotFoundError), folders.opened(path) as stream:
        versions.require_seen(stream, seen, new)
        old = stream.read(LARGEST_TO_EDIT)
    redacted.check_content(old, new, caller.config.redact)
    return new


def _edit(caller: Caller, path: Path, wanted: Editing) -> bytes:
    with folders.opened(path) as stream:
        old = stream.read(LARGEST_TO_EDIT + 1)
    if len(old) > LARGEST_TO_EDIT or is_binary(old[:BLOCK]):
        raise UserError(f"Only text files of up to {LARGEST_TO_EDIT // 10**6} MB can be edited.")
    redacted.check_content(old, new := _edited(old, wanted), caller.config.redact)
    return new


def _edited(data: bytes, wanted: Editing) -> bytes:
    changes = sorted(_change(data, each, number) for number, each in enumerate(wanted.edits, 1))
    if any(earlier.end > later.start for earlier, later in pairwise(changes)):
        raise UserError("Nothing was changed: two edits overlap. Make them one.")
    for start, end, new in reversed(changes):
        data = data[:start] + new + data[end:]
    return data


def _change(data: bytes, wanted: Replacement, number: int) -> _Change:
    """Works on bytes, so that all else stays as it is. Line ends follow the file's."""
    mostly_crlf = data.count(b"\r\n") * 2 > data.count(b"\n")
    endings = (b"\r\n", b"\n") if mostly_crlf else (b"\n", b"\r\n")
    spellings = [(_ending_in(it, wanted.old_text), _ending_in(it, wanted.new_text)) for it in endings]
    failure = f"Nothing was changed: the oldText of edit {number}"
    for old, new in (*spellings, (wanted.old_text.encode(), wanted.new_text.encode())):
        if (start := data.find(old)) >= 0:
            if (again := data.find(old, start + 1)) >= 0:
                lines = f"lines {_line_at(data, start)} and {_line_at(data, again)}"
                raise UserError(f"{failure} occurs more than once, at {lines}. Include more around it.")
            return _Change(start, start + len(old), new)
    raise UserError(f"{failure} is not in the file. {_hint(data, wanted.old_text)}")


def _hint(data: bytes, missing: str) -> str:
    if REDACTED in missing:
        return f"{redacted.STANDS_FOR_A_SECRET} Edit only the text around it."
    blanks, old = b" \t\r\n", missing.encode()
    if old.translate(None, blanks) in data.translate(None, blanks):
        return "Only its whitespace differs: copy that exactly."
    if (start := data.find(old.strip().partition(b"\n")[0].strip())) >= 0:
        return f"Its first line is at line {_line_at(data, start)}, but what follows differs."
    return "Read the file again, and copy the text exactly."


def _ending_in(ending: bytes, text: str) -> bytes:
    return text.encode().replace(b"\r\n", b"\n").replace(b"\n", ending)


def _line_at(data: bytes, position: int) -> int:
    return data.count(b"\n", 0, position) + 1


def _store(caller: Caller, path: Path, data: bytes, effort: Effort) -> None:
    effort.check()
    config = caller.config
    require_room(path, len(data), settings_of(config, caller.agent).disk_reserve_mb)
    if path in folders.pinned_files(config):
        folders.overwrite_file(path, data)
    else:
        folders.replace_file(path, data, effort.check)

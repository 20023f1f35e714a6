"""The `write` and `edit` tools."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from pydantic import Field, model_validator

from bot.core.amounts import counted
from bot.core.arguments import Arguments
from bot.core.errors import UserError
from bot.core.redaction import REDACTED
from bot.host.disk import require_room
from bot.sessions import folders
from bot.sessions.reach import MEMORY, PROMPT_FILES, in_workspaces, real
from bot.subagents.caller import Caller
from bot.tools.files.effort import Effort, off_loop
from bot.tools.files.reading import BLOCK, OnePath, is_binary
from bot.tools.shell.rules import settings_of

LARGEST_TO_EDIT = 10_000_000

# One change at a time, so that no edit undoes another.
_THREAD = ThreadPoolExecutor(1, "write")
_AROUND_SECRETS = f"{REDACTED} stands for a secret that you are not shown. Edit only the text around it."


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
    """Create or replace a file, making its folders."""
    return await off_loop(_THREAD, arguments.path, lambda effort: _write(caller, arguments, effort))


async def edit(caller: Caller, arguments: Editing) -> str:
    """Replace exact text in a file. Each oldText must occur once in the file as it is now."""
    return await off_loop(_THREAD, arguments.path, lambda effort: _edit(caller, arguments, effort))


def _write(caller: Caller, wanted: Writing, effort: Effort) -> str:
    reach, data = caller.reach, wanted.content.encode()
    path = reach.locate(wanted.path, writing=True)
    reach.writable[0].mkdir(mode=0o700, parents=True, exist_ok=True)
    if markers := wanted.content.count(REDACTED):
        with suppress(FileNotFoundError), folders.opened(path) as stream:
            if stream.read(LARGEST_TO_EDIT).count(REDACTED.encode()) < markers:
                raise UserError(f"Nothing was written: {_AROUND_SECRETS}")
    _store(caller, path, data, effort)
    return f"Wrote {counted(len(data), 'byte')}."


def _edit(caller: Caller, wanted: Editing, effort: Effort) -> str:
    with folders.opened(path := caller.reach.locate(wanted.path, writing=True)) as stream:
        data = stream.read(LARGEST_TO_EDIT + 1)
    if len(data) > LARGEST_TO_EDIT or is_binary(data[:BLOCK]):
        raise UserError(f"Only text files of up to {LARGEST_TO_EDIT // 10**6} MB can be edited.")
    changes = sorted(_change(data, each, number) for number, each in enumerate(wanted.edits, 1))
    if any(earlier.end > later.start for earlier, later in pairwise(changes)):
        raise UserError("Nothing was changed: two edits overlap. Make them one.")
    for start, end, new in reversed(changes):
        data = data[:start] + new + data[end:]
    _store(caller, path, data, effort)
    return f"Made {counted(len(changes), 'edit')}."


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
        return _AROUND_SECRETS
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
    if path in map(real, in_workspaces(config, *PROMPT_FILES, MEMORY)):
        # A running sandbox guards these with mounts, which a rename would take off.
        with folders.opened(path, os.O_WRONLY | os.O_CREAT) as stream:
            stream.write(data)
            stream.truncate()
            os.fsync(stream.fileno())
    else:
        folders.replace_file(path, data, effort.check)

"""The `write` and `edit` tools."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from pydantic import Field, model_validator

from bot.converters.formats import document_format
from bot.core.amounts import counted
from bot.core.arguments import Arguments
from bot.core.encodings import Encoding, named_encoding
from bot.core.errors import UserError
from bot.core.questions import Question
from bot.core.redaction import REDACTED
from bot.host.disk import require_room
from bot.sessions import folders
from bot.sessions.reach import Reach
from bot.subagents.caller import Caller
from bot.tools import prompt_files, redacted
from bot.tools.files import versions
from bot.tools.files.contents import text_encoding
from bot.tools.files.effort import Effort, off_loop
from bot.tools.files.reading import FileArgs
from bot.tools.shell.rules import settings_of

LARGEST_TO_EDIT = 10_000_000

_DOCUMENT_SUFFIXES = {".pdf", ".docx", ".xlsx", ".pptx", ".zip"}
_WOULD_CORRUPT = (
    "Nothing was written: text would corrupt a PDF, an Office file or a zip. "
    "Make or change it with a program, or write a text file of another name, such as .md or .csv."
)

# One change at a time, so that no edit undoes another.
_THREAD = ThreadPoolExecutor(1, "write")


class Writing(FileArgs):
    verbatim = ("content",)
    content: str


class Replacement(Arguments):
    verbatim = ("oldText", "newText")
    old_text: str = Field(min_length=1)
    new_text: str


class Editing(FileArgs):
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
    new: str


class _Draft(NamedTuple):
    """A file's new content."""

    data: bytes
    encoding: Encoding

    @property
    def note(self) -> str:
        return "" if self.encoding.is_utf8 else f" The file is in {self.encoding.name}."


# Is given the file's path, and the version of it that the session last saw.
_Drafter = Callable[[Path, str | None], _Draft]


async def write(caller: Caller, arguments: Writing) -> str:
    """Create a file and its folders, or replace one that you have read."""
    draft = await _save(caller, arguments.path, partial(_replaced, caller, arguments))
    return f"Wrote {counted(len(draft.data), 'byte')}.{draft.note}"


async def edit(caller: Caller, arguments: Editing) -> str:
    """Replace exact text in a file. Each oldText must occur once in the file as it is now."""
    draft = await _save(caller, arguments.path, lambda path, _: _edit(caller, arguments, path))
    return f"Made {counted(len(arguments.edits), 'edit')}.{draft.note}"


async def confirm_write(caller: Caller, arguments: Writing) -> Question | None:
    return await _confirm(caller, arguments.path, partial(_replaced, caller, arguments))


async def confirm_edit(caller: Caller, arguments: Editing) -> Question | None:
    return await _confirm(caller, arguments.path, lambda path, _: _edit(caller, arguments, path))


async def _confirm(caller: Caller, written: str, draft: _Drafter) -> Question | None:
    """Takes `draft` as `_save` does, so nobody is asked about a change that would fail."""
    path = await off_loop(_THREAD, written, lambda _: caller.reach.locate(written, writing=True))
    if not await off_loop(_THREAD, written, lambda _: prompt_files.includes(caller.config, path)):
        return None
    seen = await versions.last_seen(caller, path)
    return await off_loop(
        _THREAD, written, lambda _: prompt_files.confirm_change(path, draft(path, seen).data)
    )


async def _save(caller: Caller, written: str, draft: _Drafter) -> _Draft:
    def locate(_: Effort) -> tuple[Reach, Path]:
        return (reach := caller.reach), reach.locate(written, writing=True)

    def store(effort: Effort) -> tuple[_Draft, str]:
        new = draft(path, seen)
        reach.writable[0].mkdir(mode=0o700, parents=True, exist_ok=True)
        _store(caller, path, new.data, effort)
        return new, versions.version_of_data(new.data)

    reach, path = await off_loop(_THREAD, written, locate)
    seen = await versions.last_seen(caller, path)
    async with caller.watching(reach.writable, path):
        saved, version = await off_loop(_THREAD, written, store)
        await versions.note_seen(caller, path, version)
    return saved


def _replaced(caller: Caller, wanted: Writing, path: Path, seen: str | None) -> _Draft:
    """Keeps the encoding, BOM and line ends of a text file that it replaces."""
    with ExitStack() as stack:
        stream = None
        with suppress(FileNotFoundError):
            stream = stack.enter_context(folders.opened(path))
        old = stream.read(LARGEST_TO_EDIT) if stream else b""
        is_document = document_format(old) or path.suffix.lower() in _DOCUMENT_SUFFIXES
        # A PDF can be written as text, so only the same format may replace one.
        if is_document and (document_format(old) or "pdf") != document_format(wanted.content[:8].encode()):
            raise UserError(_WOULD_CORRUPT)
        was = text_encoding(old)
        encoding = named_encoding(wanted.encoding, old) if wanted.encoding else was or Encoding()
        before, text = (was or Encoding()).decode(old), wanted.content
        if was and _is_mostly_crlf(before):
            text = _ending_in("\r\n", text)
        new = encoding.bom + _encoded(text.removeprefix("\ufeff") if encoding.bom else text, encoding)
        if stream:
            versions.require_seen(stream, seen, new)
    redacted.check_content(before.encode(), text.encode(), caller.config.redact)
    return _Draft(new, encoding)


def _edit(caller: Caller, wanted: Editing, path: Path) -> _Draft:
    with folders.opened(path) as stream:
        old = stream.read(LARGEST_TO_EDIT + 1)
    if document_format(old):
        raise UserError(_WOULD_CORRUPT)
    if len(old) > LARGEST_TO_EDIT or not (encoding := text_encoding(old, wanted.encoding)):
        raise UserError(f"Only text files of up to {LARGEST_TO_EDIT // 10**6} MB can be edited.")
    try:
        new = _edited(old, encoding, wanted)
    except UnicodeError:
        raise UserError(f"Nothing was changed: the file is not valid {encoding.name}.") from None
    redacted.check_content(encoding.decode(old).encode(), encoding.decode(new).encode(), caller.config.redact)
    return _Draft(new, encoding)


def _edited(data: bytes, encoding: Encoding, wanted: Editing) -> bytes:
    """Copies the bytes between the edits, since decoding and encoding does not always give them back."""
    text = encoding.decode(data, "surrogateescape")
    changes = sorted(_change(text, each, number) for number, each in enumerate(wanted.edits, 1))
    if any(earlier.end > later.start for earlier, later in pairwise(changes)):
        raise UserError("Nothing was changed: two edits overlap. Make them one.")

    def size(start: int, end: int) -> int:
        return len(text[start:end].encode(encoding.name, "surrogateescape"))

    pieces, position, offset = [encoding.bom], 0, len(encoding.bom)
    for start, end, new in changes:
        kept = size(position, start)
        pieces += [data[offset : offset + kept], _encoded(new, encoding)]
        position, offset = end, offset + kept + size(start, end)
    if offset + size(position, len(text)) != len(data):
        raise UnicodeError
    return b"".join([*pieces, data[offset:]])


def _encoded(text: str, encoding: Encoding) -> bytes:
    try:
        return text.encode(encoding.name)
    except UnicodeEncodeError as error:
        character = text[error.start]
        raise UserError(
            f"Nothing was written: the file's encoding, {encoding.name}, cannot hold {character!r} "
            f"(U+{ord(character):04X}). Do without it, or pass encoding if the file's is another. "
            "To convert the file, write all of it with encoding=utf-8."
        ) from None


def _change(text: str, wanted: Replacement, number: int) -> _Change:
    """Finds where an edit applies. Its line ends follow the file's."""
    endings = ("\r\n", "\n") if _is_mostly_crlf(text) else ("\n", "\r\n")
    spellings = [(_ending_in(it, wanted.old_text), _ending_in(it, wanted.new_text)) for it in endings]
    failure = f"Nothing was changed: the oldText of edit {number}"
    for old, new in (*spellings, (wanted.old_text, wanted.new_text)):
        if (start := text.find(old)) >= 0:
            if (again := text.find(old, start + 1)) >= 0:
                lines = f"lines {_line_at(text, start)} and {_line_at(text, again)}"
                raise UserError(f"{failure} occurs more than once, at {lines}. Include more around it.")
            return _Change(start, start + len(old), new)
    raise UserError(f"{failure} is not in the file. {_hint(text, wanted.old_text)}")


def _hint(text: str, missing: str) -> str:
    if REDACTED in missing:
        return f"{redacted.STANDS_FOR_A_SECRET} Edit only the text around it."
    old, whole = (it.encode(errors="replace").translate(None, b" \t\r\n") for it in (missing, text))
    if old in whole:
        return "Only its whitespace differs: copy that exactly."
    if (start := text.find(missing.strip().partition("\n")[0].strip())) >= 0:
        return f"Its first line is at line {_line_at(text, start)}, but what follows differs."
    return "Read the file again, and copy the text exactly."


def _is_mostly_crlf(text: str) -> bool:
    return text.count("\r\n") * 2 > text.count("\n")


def _ending_in(ending: str, text: str) -> str:
    return text.replace("\r\n", "\n").replace("\n", ending)


def _line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def _store(caller: Caller, path: Path, data: bytes, effort: Effort) -> None:
    effort.check()
    config = caller.config
    require_room(path, len(data), settings_of(config, caller.agent).disk_reserve_mb)
    if path in folders.pinned_files(config):
        folders.overwrite_file(path, data)
    else:
        folders.replace_file(path, data, effort.check)

"""The `read` tool: a bounded part of a text file, a document, a transcript or a folder, or an image."""

import io
import stat
import textwrap
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from pydantic import Field

from bot.converters import audio
from bot.core.arguments import Arguments
from bot.core.redaction import Redactor
from bot.models import images
from bot.sessions import folders
from bot.sessions.transcriber import Job, Transcriber
from bot.subagents.caller import Caller
from bot.tools.files import versions
from bot.tools.files.contents import (
    BLOCK,
    Content,
    EncodingName,
    Lines,
    encoding_note,
    open_content,
    require_convertible,
)
from bot.tools.files.effort import Effort, off_loop
from bot.tools.files.walking import Walker, printable
from bot.tools.tool import Illustrated, Output

MAX_LINES, MAX_BYTES = 2000, 48_000
TRANSCRIPT_WIDTH = 400  # a transcript has no lines of its own to go on from

_THREADS = ThreadPoolExecutor(4, "read")


class FileArgs(Arguments):
    """The file of a `read`, `write` or `edit`."""

    path: str
    encoding: EncodingName = None


class ReadArgs(FileArgs):
    """The part of a file to read."""

    offset: int = Field(1, ge=0, description="First line (PDF: page), from 1.")
    limit: int = Field(MAX_LINES, ge=0, description="How many.")

    @property
    def first(self) -> int:
        return self.offset or 1

    @property
    def count(self) -> int:
        return min(self.limit or MAX_LINES, MAX_LINES)


async def read(caller: Caller, arguments: ReadArgs) -> Output:
    """Read text, images, audio, PDF or Office; list a folder or zip. Paths start in your working folder."""
    seen: dict[Path, str] = {}
    try:
        found = await off_loop(_THREADS, arguments.path, partial(_read, caller, arguments, seen))
        return await _transcript(caller, found, arguments) if isinstance(found, Path) else found
    finally:
        # Also for a file that cannot be shown, or nothing could ever replace it.
        for path, version in seen.copy().items():
            await versions.note_seen(caller, path, version)


def _read(caller: Caller, wanted: ReadArgs, seen: dict[Path, str], effort: Effort) -> Output | Path:
    """Returns the path of an audio file, whose transcription takes too long for this thread."""
    reach, redact = caller.reach, caller.config.redact
    if (path := reach.locate(wanted.path)) == reach.home or path.is_dir():
        entries = Walker(reach, effort).entries(path)
        listing = "".join(f"{printable(name)}{'/' * stat.S_ISDIR(mode)}\n" for name, mode in entries)
        return _part(Lines(io.BytesIO(listing.encode())), wanted, redact)
    with folders.opened(path) as stream:
        seen[path] = versions.version_of(stream)
        if images.is_image(stream.read(BLOCK)):
            require_convertible(stream)
            name = images.keep(caller.config.state_dir, stream, effort.check)
            return Illustrated("The image follows.", (name,))
        if audio.format_of(path.name):
            return path
        return _part(open_content(stream, effort.check, wanted.encoding), wanted, redact)


async def _transcript(caller: Caller, path: Path, wanted: ReadArgs) -> str:
    assert caller.store
    job = Job(caller.config, caller.store, caller.session, caller.origin)
    transcript = await caller.holdings.shared(Transcriber).transcribe(job, path)
    if not transcript.text:
        return "[No speech was heard in it.]"
    lines = Lines(io.BytesIO(textwrap.fill(transcript.text, TRANSCRIPT_WIDTH).encode()))
    return f"{transcript.heading}:\n{_part(lines, wanted, caller.config.redact)}"


def _part(content: Content, wanted: ReadArgs, redact: Redactor) -> str:
    text, following, is_cut = content.excerpt(wanted.first, wanted.count, MAX_BYTES, redact)
    notes = [encoding_note(content, text)]
    if is_cut:
        unit = content.unit
        rest = f" Any next {unit}: offset={following}." if following else ""
        notes.append(f"{unit.title()} {wanted.first} is cut here; grep can search it.{rest}")
    elif following:
        notes.append(f"There is more. Go on with offset={following}.")
    elif not text.strip():
        return "[Only whitespace]" if text else "[Empty]"
    return "\n".join([text, *(f"[{it}]" for it in notes if it)])

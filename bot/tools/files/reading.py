"""The `read` tool: a bounded part of a text file, a folder or a PDF, or an image."""

import codecs
import io
import os
import stat
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import BinaryIO

import orjson
from pydantic import Field

from bot.converters import pdfs
from bot.converters.process import Converter
from bot.core.amounts import counted
from bot.core.arguments import Arguments
from bot.core.encodings import not_utf8
from bot.core.errors import UserError
from bot.core.redaction import Redactor
from bot.models import images
from bot.sessions import folders
from bot.subagents.caller import Caller
from bot.tools.files import versions
from bot.tools.files.effort import Effort, off_loop
from bot.tools.files.walking import Walker, printable
from bot.tools.tool import Illustrated, Output

MOST_LINES, MOST_BYTES, MOST_PAGES = 2000, 48_000, 50
LARGEST_IMAGE_OR_PDF = 50_000_000
BLOCK = 64 * 1024

_THREADS = ThreadPoolExecutor(4, "read")


class OnePath(Arguments):
    path: str


class Reading(OnePath):
    offset: int = Field(1, ge=0, description="First line (PDF: page), from 1.")
    limit: int = Field(MOST_LINES, ge=0, description="How many.")

    @property
    def first(self) -> int:
        return self.offset or 1

    @property
    def count(self) -> int:
        return min(self.limit or MOST_LINES, MOST_LINES)


async def read(caller: Caller, arguments: Reading) -> Output:
    """Read a text file, image or PDF, or list a folder. Paths start in your working folder."""
    seen: dict[Path, str] = {}
    try:
        return await off_loop(_THREADS, arguments.path, partial(_read, caller, arguments, seen))
    finally:
        # Also for a file that cannot be shown, or nothing could ever replace it.
        for path, version in seen.copy().items():
            await versions.note_seen(caller, path, version)


def is_binary(start: bytes) -> bool:
    return b"\0" in start


def skip_bom(stream: BinaryIO) -> None:
    if stream.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
        stream.seek(0)


def _read(caller: Caller, wanted: Reading, seen: dict[Path, str], effort: Effort) -> Output:
    reach, redact = caller.reach, caller.config.redact
    if (path := reach.locate(wanted.path)) == reach.home or path.is_dir():
        entries = Walker(reach, effort).entries(path)
        listing = "".join(f"{printable(name)}{'/' * stat.S_ISDIR(mode)}\n" for name, mode in entries)
        return _lines(io.BytesIO(listing.encode()), wanted, redact, effort)
    with folders.opened(path) as stream:
        seen[path] = versions.version_of(stream)
        start, size = stream.read(BLOCK), os.fstat(stream.fileno()).st_size
        stream.seek(0)
        is_pdf = start.startswith(b"%PDF-")
        if (is_pdf or images.is_image(start)) and size > LARGEST_IMAGE_OR_PDF:
            raise UserError(f"Images and PDFs are read up to {LARGEST_IMAGE_OR_PDF // 10**6} MB.")
        if is_pdf:
            return _pages(stream, wanted, redact, effort)
        if images.is_image(start):
            name = images.keep(caller.config.state_dir, stream, effort.check)
            return Illustrated("The image follows.", (name,))
        if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise UserError(not_utf8("The file"))
        if is_binary(start):
            raise UserError(f"It is a binary file of {counted(size, 'byte')}, not text, an image or a PDF.")
        skip_bom(stream)
        return _lines(stream, wanted, redact, effort)


def _lines(stream: BinaryIO, wanted: Reading, redact: Redactor, effort: Effort) -> str:
    _skip_lines(stream, wanted.first - 1, effort)
    if not (data := stream.read(MOST_BYTES + 1)):
        if wanted.first > 1:
            raise UserError(f"It ends before line {wanted.first}.")
        return "[Empty]"
    *whole, rest = data[:MOST_BYTES].split(b"\n", wanted.count)
    if len(data) <= MOST_BYTES and (len(whole) < wanted.count or not rest):
        return data.decode(errors="replace") if data.strip() else "[Only whitespace]"
    if not whole:
        note = (
            f"Line {wanted.first} is cut here; grep can search it. Any next line: offset={wanted.first + 1}."
        )
        return f"{_cut(data, redact)}\n[{note}]"
    text = b"\n".join(whole).decode(errors="replace")
    return f"{text}\n[There is more. Go on with offset={wanted.first + len(whole)}.]"


def _skip_lines(stream: BinaryIO, count: int, effort: Effort) -> None:
    while count and (block := stream.read(BLOCK)):
        effort.check()
        if (ends := block.count(b"\n")) >= count:
            stream.seek(-len(block.split(b"\n", count)[-1]), os.SEEK_CUR)
            return
        count -= ends


def _cut(data: bytes, redact: Redactor) -> str:
    """Half a secret would not be recognised later."""
    return redact.without_begun(redact.known(data[:MOST_BYTES].decode(errors="replace")))


def _pages(stream: BinaryIO, wanted: Reading, redact: Redactor, effort: Effort) -> str:
    part = {"first": wanted.first, "count": min(wanted.count, MOST_PAGES), "room": MOST_BYTES}
    total, texts = orjson.loads(Converter("pdfs").convert("The PDF", stream, effort.check, **part))
    if not texts:
        raise UserError(f"The PDF has only {counted(total, 'page')}.")
    parts = []
    for number, text in enumerate(texts, wanted.first):
        if len(data := text.encode()) > MOST_BYTES:
            text = f"{_cut(data, redact)}\n[The page is cut here.]"
        parts.append(pdfs.headed(text, number, total))
    if (following := wanted.first + len(texts)) <= total:
        parts.append(f"[There is more. Go on with offset={following}.]")
    return "\n".join(parts)

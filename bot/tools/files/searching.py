"""The `grep` and `glob` tools."""

import io
import os
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain, pairwise
from pathlib import Path
from typing import BinaryIO, ClassVar

from pydantic import Field

from bot.converters.documents import MAX_TEXT_BYTES
from bot.converters.formats import CUT, ZIP_LISTING, document_format
from bot.core.amounts import counted
from bot.core.arguments import Arguments
from bot.core.errors import UserError
from bot.core.redaction import Redactor
from bot.core.regexes import Pattern, regex
from bot.sessions import folders
from bot.sessions.reach import Reach, discreet
from bot.subagents.caller import Caller
from bot.tools.files.contents import BLOCK, BinaryFile, EncodingName, Lines, Pages, open_content
from bot.tools.files.effort import Effort, OutOfTime, off_loop
from bot.tools.files.patterns import split_glob
from bot.tools.files.walking import Walker

MOST_MATCHES, MOST_FILES = 100, 300
LONGEST_EXCERPT = 240
OVERLAP = 4096
MAX_NAMED = 10  # of the files that were not searched
DOCUMENT_SECONDS = 3  # after which a search converts no further document

_THREADS = ThreadPoolExecutor(2, "search")


class Globbing(Arguments):
    parameter_aliases: ClassVar = {"path": ("dir", "directory", "folder"), "pattern": ("glob", "globPattern")}

    pattern: str = Field(max_length=1000)
    path: str = Field(".", description="Folder to search.")


class Grepping(Arguments):
    verbatim = ("pattern",)
    parameter_aliases: ClassVar = {
        "path": ("dir", "directory", "folder"),
        "pattern": ("regex", "query"),
        "glob": ("include", "globPattern"),
        "ignoreCase": ("-i", "caseInsensitive"),
    }

    pattern: str = Field(min_length=1, max_length=1000)
    path: str = Field(".", description="File or folder.")
    glob: str = Field("*", max_length=1000, description="Only these files.")
    ignore_case: bool = False
    encoding: EncodingName = None


async def grep(caller: Caller, arguments: Grepping) -> str:
    """Find lines by RE2 regex, as path:line:text."""
    return await off_loop(_THREADS, arguments.path, lambda effort: _Search(caller, arguments, effort).run())


async def glob(caller: Caller, arguments: Globbing) -> str:
    """Find files: *.py (any depth), src/**/*.{js,ts}. Like grep, skips .git, .venv and node_modules."""
    return await off_loop(
        _THREADS,
        arguments.path,
        lambda effort: _listed(_glob(caller, arguments, effort), MOST_FILES) or "No matches.",
    )


def _listed(found: Iterator[str], most: int) -> str:
    lines: list[str] = []
    try:
        for line in found:
            if len(lines) == most:
                lines.append(f"[Only the first {most} are shown. Narrow the search.]")
                break
            lines.append(line)
    except OutOfTime as error:
        lines.append(f"[{error}]")
    return "\n".join(lines)


def _glob(caller: Caller, wanted: Globbing, effort: Effort) -> Iterator[str]:
    walker = Walker(reach := caller.reach, effort)
    return map(walker.name_of, _files(reach, walker, wanted.path, wanted.pattern))


class _Search:
    """One `grep`. Each file is searched, or named in the result with the reason why not."""

    def __init__(self, caller: Caller, wanted: Grepping, effort: Effort) -> None:
        reach = caller.reach
        self._walker = Walker(discreet(caller.config, caller.session, caller.origin, reach), effort)
        self._paths = _files(reach, self._walker, wanted.path, wanted.glob)
        self._pattern = regex(wanted.pattern, ignore_case=wanted.ignore_case)
        self._wanted, self._redact, self._effort = wanted, caller.config.redact, effort
        self._skipped: dict[Path, str] = {}
        self._documents: list[Path] = []
        self._searched = 0

    def run(self) -> str:
        found = _listed(self._matches(), MOST_MATCHES)
        if not (skipped := list((self._skipped | self._walker.passed_over).items())):
            return found or "No matches."
        lines = [f"{self._walker.name_of(path)}: {reason}" for path, reason in skipped[:MAX_NAMED]]
        lines += [f"and {len(skipped) - MAX_NAMED} more"] * (len(skipped) > MAX_NAMED)
        if not found and self._searched:
            found = f"Nothing found in {counted(self._searched, 'file')}."
        return "\n".join([found, "[Not searched, or only in part:]", *lines]).lstrip()

    def _matches(self) -> Iterator[str]:
        """Documents come last, since each takes a process to convert."""
        for path in self._paths:
            yield from self._in_file(path, converts=False)
        deadline = time.monotonic() + DOCUMENT_SECONDS
        for path in self._documents:
            if time.monotonic() < deadline:
                yield from self._in_file(path, converts=True)

    def _in_file(self, path: Path, *, converts: bool) -> Iterator[str]:
        try:
            with folders.opened(path) as stream:
                if not converts and document_format(stream.read(8)):
                    self._documents.append(path)
                    self._skipped[path] = "a document; search it by its own path"
                    return
                content = open_content(stream, self._effort.check, self._wanted.encoding)
                self._skipped.pop(path, None)
                lines = self._in_pages(content) if isinstance(content, Pages) else self._in_lines(content)
                for place, line in lines:
                    excerpt = _excerpt(line, self._pattern, self._redact)
                    yield f"{self._walker.name_of(path)}:{place}:{excerpt}"
            self._searched += 1
        except OutOfTime:
            raise
        except BinaryFile:
            self._skipped[path] = "binary"
        except UserError as error:
            self._skipped[path] = str(error)
        except OSError as error:
            self._skipped[path] = error.strerror or "unreadable"

    def _in_lines(self, content: Lines) -> Iterator[tuple[object, bytes]]:
        match = None
        for match in _matching_lines(content.utf8(), self._pattern, self._effort):
            yield match
        if encoding := content.encoding:
            if not (match or encoding.is_unicode or self._wanted.encoding or self._wanted.pattern.isascii()):
                raise UserError(
                    f"no match as {encoding.name}, which is a guess; pass encoding to try another"
                )
        else:
            text = content.utf8().read()
            if text.startswith(ZIP_LISTING.encode()):
                raise UserError("a zip, of which only the names were searched")
            if text.endswith(f"{CUT}\n".encode()):
                raise UserError("too long, so only its start was searched")

    def _in_pages(self, content: Pages) -> Iterator[tuple[object, bytes]]:
        texts = content.texts(1, sys.maxsize, MAX_TEXT_BYTES)
        for number, text in enumerate(texts, 1):
            for _, line in _matching_lines(io.BytesIO(text.encode()), self._pattern, self._effort):
                yield f"page {number}", line
        if len(texts) < content.count():
            raise UserError(f"only {len(texts)} of its {content.count()} pages were searched")
        if blank := texts.count(""):
            raise UserError(f"no text on {blank} of its {counted(len(texts), 'page')}, as in a scan")


def _files(reach: Reach, walker: Walker, written: str, wildcards: str) -> Iterator[Path]:
    if (start := reach.locate(written)).is_file():
        yield start
        return
    if start != reach.home:
        start.stat()  # a mistaken path is an error, and a glob that fits nothing is not
    folder, pattern = split_glob(wildcards)
    top = reach.locate(str(Path(written, folder)))
    with suppress(FileNotFoundError):
        yield from walker.files_below(top, lambda it: pattern.search(os.fsencode(it.relative_to(top))))


def _matching_lines(stream: BinaryIO, pattern: Pattern, effort: Effort) -> Iterator[tuple[int, bytes]]:
    number, reported = 1, 0
    for block, position, stop in _blocks(stream):
        effort.check()
        while position < stop and (match := pattern.search(block, position, stop)):
            effort.check()
            if (start := block.rfind(b"\n", 0, match.start()) + 1) == len(block):
                break
            end = block.find(b"\n", start) + 1 or len(block)
            if (number := number + block.count(b"\n", position, start)) > reported:
                yield (reported := number), block[start:end].removesuffix(b"\n")
            number, position = number + block.count(b"\n", start, end), end
        number += block.count(b"\n", position)


def _blocks(stream: BinaryIO) -> Iterator[tuple[bytes, int, int]]:
    """Whole lines, and the range to search. A line that is too long comes in pieces, which overlap.

    The range leaves out the byte at a cut, so that `^`, `$` and `\\b` see that the line goes on.
    """
    reads = iter(lambda: stream.read(BLOCK) + stream.readline(BLOCK), b"")
    carried = b""
    for fresh, following in pairwise(chain(reads, [b""])):
        if b"\0" in fresh:
            raise UserError("it turns binary, and only its start was searched")
        block, start = (carried + fresh).replace(b"\r\n", b"\n"), 1 if carried else 0
        carried = block[-OVERLAP - 2 :].rpartition(b"\n")[2] if following else b""
        yield block, start, len(block) - 1 if carried else len(block)


def _excerpt(line: bytes, pattern: Pattern, redact: Redactor) -> str:
    if len(line) <= LONGEST_EXCERPT:
        return line.decode(errors="replace")
    line = redact(line.decode(errors="replace")).encode()  # half a secret would not be recognised later
    start = max(0, match.start() - LONGEST_EXCERPT // 3) if (match := pattern.search(line)) else 0
    end = start + LONGEST_EXCERPT
    return f"{'…' * (start > 0)}{line[start:end].decode(errors='ignore')}{'…' * (end < len(line))}"

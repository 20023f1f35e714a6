"""The `grep` and `glob` tools."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain, pairwise
from pathlib import Path
from typing import BinaryIO, ClassVar

from pydantic import Field

from bot.core.arguments import Arguments
from bot.core.redaction import Redactor
from bot.core.regexes import Pattern, regex
from bot.sessions import folders
from bot.sessions.reach import Reach, discreet
from bot.subagents.caller import Caller
from bot.tools.files.effort import Effort, OutOfTime, off_loop
from bot.tools.files.patterns import split_glob
from bot.tools.files.reading import BLOCK, is_binary, skip_bom
from bot.tools.files.walking import Walker

MOST_MATCHES, MOST_FILES = 100, 300
LONGEST_EXCERPT = 240
OVERLAP = 4096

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


async def grep(caller: Caller, arguments: Grepping) -> str:
    """Find lines by RE2 regex, as path:line:text."""
    return await off_loop(
        _THREADS, arguments.path, lambda effort: _listed(_grep(caller, arguments, effort), MOST_MATCHES)
    )


async def glob(caller: Caller, arguments: Globbing) -> str:
    """Find files: *.py (any depth), src/**/*.{js,ts}. Like grep, skips .git, .venv and node_modules."""
    return await off_loop(
        _THREADS, arguments.path, lambda effort: _listed(_glob(caller, arguments, effort), MOST_FILES)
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
    return "\n".join(lines) or "No matches."


def _glob(caller: Caller, wanted: Globbing, effort: Effort) -> Iterator[str]:
    walker = Walker(reach := caller.reach, effort)
    return map(walker.name_of, _files(reach, walker, wanted.path, wanted.pattern))


def _grep(caller: Caller, wanted: Grepping, effort: Effort) -> Iterator[str]:
    walker = Walker(discreet(caller.config, caller.session, caller.origin, reach := caller.reach), effort)
    pattern = regex(wanted.pattern, ignore_case=wanted.ignore_case)
    for path in _files(reach, walker, wanted.path, wanted.glob):
        with suppress(OSError), folders.opened(path) as stream:
            skip_bom(stream)
            for number, line in _matching_lines(stream, pattern, effort):
                yield f"{walker.name_of(path)}:{number}:{_excerpt(line, pattern, caller.config.redact)}"


def _files(reach: Reach, walker: Walker, written: str, wildcards: str) -> Iterator[Path]:
    if (start := reach.locate(written)).is_file():
        yield start
        return
    if start != reach.home:
        start.stat()  # a mistaken path is an error, and a glob that fits nothing is not
    folder, pattern = split_glob(wildcards)
    top = reach.locate(str(Path(written, folder)))
    with suppress(FileNotFoundError):
        yield from (it for it in walker.files_below(top) if pattern.search(os.fsencode(it.relative_to(top))))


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
        if is_binary(fresh):
            return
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

"""Whether a command is one plain call of a listed program. Such a call then runs without a shell."""

import os
import re
import shlex
import shutil
from collections.abc import Collection, Iterable
from pathlib import Path

from bot.sessions.reach import real

# Only what a shell would take literally, so that leaving the shell out changes nothing.
_PLAIN_WORDS = re.compile(r"""(?:[\w@%+=:,./ \t-]|(?<=\w)[~^]|'[^']*'|"[^"$`\\]*")*""")


def words_of(command: str) -> list[str] | None:
    """None if it chains, redirects, substitutes or expands anything."""
    command = command.strip(" \t\n")
    return shlex.split(command) if _PLAIN_WORDS.fullmatch(command) else None


def listed_call(
    command: str, allowlist: Collection[str], *, search_path: str, writable: Collection[Path]
) -> list[str] | None:
    """The call, with its program's absolute path."""
    if not allowlist or not (words := words_of(command)):
        return None
    program = find_program(words[0], search_path)
    if not program or _could_be_replaced(program, writable):
        return None
    is_listed = any(program.match(str(it)) for entry in allowlist for it in _spellings(entry, search_path))
    return [str(program), *words[1:]] if is_listed else None


def find_program(name: str, search_path: str) -> Path | None:
    """Links are not followed: whoever can make one must have no say in what matches."""
    folders = os.pathsep.join(filter(os.path.isabs, search_path.split(os.pathsep)))
    found = Path(shutil.which(name, path=folders) or "")
    return found if found.is_absolute() and ".." not in found.parts else None


def _could_be_replaced(program: Path, writable: Collection[Path]) -> bool:
    steps = map(real, (program, *program.parents))
    return any(step.is_relative_to(folder) for step in steps for folder in writable)


def _spellings(entry: str, search_path: str) -> Iterable[Path]:
    """Where /bin leads to /usr/bin, /bin/ls also stands for /usr/bin/ls."""
    path = Path(entry).expanduser() if "/" in entry else find_program(entry, search_path)
    return (path, real(path.parent) / path.name) if path else ()

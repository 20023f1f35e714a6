"""Looking into folders, without following links or showing what is hidden."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from bot.core.errors import UserError
from bot.sessions import folders
from bot.sessions.reach import Reach, identities
from bot.tools.files.effort import Effort

MOST_IN_A_FOLDER = 100_000
SKIPPED = (".git", ".venv", "node_modules")


class Walker:
    def __init__(self, reach: Reach, effort: Effort) -> None:
        self._home = reach.home
        self._hidden = identities(reach.hidden)
        self._effort = effort
        self.passed_over: dict[Path, str] = {}  # what `files_below` did not look into, and why

    def entries(self, folder: Path) -> list[tuple[str, int]]:
        """Names with their modes, sorted."""
        if folder == self._home and not folder.exists():  # it is made with its first file
            return []
        with folders.entered(folder) as passing:
            descriptor = os.open(".", os.O_RDONLY, dir_fd=passing)
        try:
            with os.scandir(descriptor) as listing:
                found = sorted(islice(self._visible(folder, listing), MOST_IN_A_FOLDER + 1))
        finally:
            os.close(descriptor)
        if len(found) > MOST_IN_A_FOLDER:
            raise UserError(f"{self.name_of(folder)} has too many entries to look through.")
        return found

    def files_below(self, top: Path, fits: Callable[[Path], object]) -> Iterator[Path]:
        waiting = [top]
        while waiting:
            try:
                entries = self.entries(folder := waiting.pop())
            except OSError:
                if folder == top:
                    raise
                self.passed_over[folder] = "a folder that cannot be read"
                continue
            for name, mode in entries:
                if stat.S_ISREG(mode) and fits(path := folder / name):
                    yield path
                elif stat.S_ISLNK(mode) and fits(path := folder / name):
                    self.passed_over[path] = "a link"
            waiting += [folder / it for it, mode in entries[::-1] if stat.S_ISDIR(mode) and it not in SKIPPED]

    def name_of(self, path: Path) -> str:
        """As the model would write it."""
        return printable(str(path.relative_to(self._home) if path.is_relative_to(self._home) else path))

    def _visible(self, folder: Path, listing: Iterator[os.DirEntry[str]]) -> Iterator[tuple[str, int]]:
        for entry in listing:
            self._effort.check()
            with suppress(FileNotFoundError):
                status = entry.stat(follow_symlinks=False)
                known_by = (f"{folder}/{entry.name}".casefold(), (status.st_dev, status.st_ino))
                if self._hidden.isdisjoint(known_by):
                    yield entry.name, status.st_mode


def printable(name: str) -> str:
    """A file's name may hold any bytes."""
    return os.fsencode(name).decode(errors="replace").replace("\n", "\\n")

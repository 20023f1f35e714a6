"""The files that a config was made from, as they were just before they were read."""

from pathlib import Path
from typing import NamedTuple


class Stamp(NamedTuple):
    inode: int
    size: int
    changed_ns: int


def stamp_of(file: Path) -> Stamp | None:
    try:
        status = file.stat()
    except (OSError, ValueError):
        return None
    return Stamp(status.st_ino, status.st_size, status.st_ctime_ns)


class Sources:
    """Files that were looked for in vain count too, since making one changes the config."""

    def __init__(self) -> None:
        self.stamps: dict[Path, Stamp | None] = {}

    def note(self, file: Path) -> Path:
        self.stamps.setdefault(file, stamp_of(file))
        return file

    def now(self) -> dict[Path, Stamp | None]:
        return {file: stamp_of(file) for file in self.stamps}

    def have_changed(self) -> bool:
        return self.now() != self.stamps

    def emptied(self) -> list[Path]:
        return [
            file
            for file, now in self.now().items()
            if now and not now.size and (then := self.stamps[file]) and then.size
        ]

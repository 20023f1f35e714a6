"""File contents, as the loose objects of a bare git repository.

The format is written here and no git is run: git would obey a folder's attributes and ignore rules, stop at
nested repositories, and follow a link that a command swaps in while it reads.
"""

import hashlib
import os
import shutil
import zlib
from collections.abc import Collection
from pathlib import Path

MAX_SINGLE_SYNCS = 100  # for more files than this, one sync of everything is quicker


class Objects:
    """Contents by their git id. New ones count as stored only after `flush`."""

    def __init__(self, repository: Path) -> None:
        self._repository = repository
        self._folder = repository / "objects"
        self._incoming = repository / "incoming"
        self._new: set[str] = set()

    def create(self) -> None:
        for folder in (self._folder, self._incoming, self._repository / "refs"):
            folder.mkdir(mode=0o700, exist_ok=True)
        (self._repository / "HEAD").write_text("ref: refs/heads/main\n")

    def add(self, data: bytes) -> str:
        whole = b"blob %d\0%b" % (len(data), data)
        name = _name_of(whole)
        if name not in self._new and not self._path(name).exists():
            draft = self._incoming / name
            try:
                draft.write_bytes(zlib.compress(whole, 1))
            except OSError:
                draft.unlink(missing_ok=True)
                raise
            self._new.add(name)
        return name

    def flush(self) -> None:
        """An object gets its name only once it is on disk, so a power cut leaves no empty one."""
        if len(self._new) > MAX_SINGLE_SYNCS:
            os.sync()
        else:
            for name in self._new:
                with (self._incoming / name).open("rb") as stream:
                    os.fsync(stream.fileno())
        for prefix in {name[:2] for name in self._new}:
            (self._folder / prefix).mkdir(exist_ok=True)
        while self._new:
            (self._incoming / (name := self._new.pop())).rename(self._path(name))

    def read(self, name: str) -> bytes:
        try:
            whole = zlib.decompress(self._path(name).read_bytes())
        except zlib.error:
            whole = b""
        if _name_of(whole) != name:
            raise OSError(f"The object {name} is damaged")
        return whole.partition(b"\0")[2]

    def keep_only(self, names: Collection[str]) -> None:
        for path in self._folder.glob("??/*"):
            if path.parent.name + path.name not in names:
                path.unlink()
        shutil.rmtree(self._incoming)
        self._incoming.mkdir(mode=0o700)

    def _path(self, name: str) -> Path:
        return self._folder.joinpath(name[:2], name[2:])


def _name_of(whole: bytes) -> str:
    return hashlib.sha1(whole, usedforsecurity=False).hexdigest()

"""Remembers which version of a file a session has seen, so that `write` destroys nothing unseen."""

import hashlib
import os
from pathlib import Path
from typing import BinaryIO

from bot.core.errors import UserError
from bot.subagents.caller import Caller
from storage import seen_files

MAX_HASHED_BYTES = 10_000_000


def version_of(stream: BinaryIO) -> str:
    """A hash of an open file or, for a large one, its size and time. Leaves the stream at its start."""
    status = os.fstat(stream.fileno())
    if status.st_size > MAX_HASHED_BYTES:
        return f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"
    stream.seek(0)
    data = stream.read(MAX_HASHED_BYTES)
    stream.seek(0)
    return version_of_data(data)


def version_of_data(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


async def note_seen(caller: Caller, path: Path, version: str) -> None:
    assert caller.store
    await caller.store.write(seen_files.note, caller.session.id, _key(path), version)


async def last_seen(caller: Caller, path: Path) -> str | None:
    assert caller.store
    return await caller.store.read(seen_files.version, caller.session.id, _key(path))


def require_seen(stream: BinaryIO, seen: str | None, new: bytes) -> None:
    """Refuses to replace what the session has not seen, unless nothing would be lost."""
    if not os.fstat(stream.fileno()).st_size or version_of(stream) in (seen, version_of_data(new)):
        return
    if seen:
        raise UserError(
            "Nothing was written: the file has changed since you last saw it. "
            "Read it again, and keep those changes in what you write, or use edit."
        )
    raise UserError(
        "Nothing was written: the file exists, and you have not read it. "
        "Read it first, or use edit, or choose another name."
    )


def _key(path: Path) -> str:
    """A path need not be valid UTF-8, and can be longer than an index takes."""
    return hashlib.sha256(os.fsencode(path)).hexdigest()

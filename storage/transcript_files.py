"""The JSONL files: a copy of each transcript, made from the store and mended from it."""

import fcntl
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from storage import transcripts
from storage.tables import TRANSCRIPT_IS_STALE, Transcript
from storage.topics import Topic
from storage.transaction import Transaction, rows_of

_STALE = rows_of(Transcript).where(TRANSCRIPT_IS_STALE)
_ALL = rows_of(Transcript)


class Copy(NamedTuple):
    transcript: Transcript
    size: int


def stale(tx: Transaction) -> Sequence[Transcript]:
    return tx.all(_STALE)


def harmed(tx: Transaction, state_dir: Path) -> list[Transcript]:
    """Those whose files were deleted or cut short, and that no copy is about to mend."""
    copied = (it for it in tx.all(_ALL) if (it.copied_length, it.copied_file) == (it.length, it.file))
    return [it for it in copied if _size(state_dir / it.file) < it.copied_bytes]


def copy_again(tx: Transaction, harmed: Sequence[Transcript]) -> None:
    for transcript in harmed:
        tx.update(Transcript, transcript.id, copied_length=0, copied_bytes=0)
    tx.wake(Topic.TRANSCRIPTS)


def write(tx: Transaction, state_dir: Path, transcript: Transcript) -> Copy:
    """Brings the file up to date. It can be cut short at any point, and run again."""
    path, earlier = state_dir / transcript.file, state_dir / transcript.copied_file
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if earlier != path and earlier.exists():
        earlier.replace(path)
    with open(path, "ab", opener=_private) as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # an embedded run copies too
        intact = file.seek(0, os.SEEK_END) >= transcript.copied_bytes
        start, size = (transcript.copied_length, transcript.copied_bytes) if intact else (0, 0)
        file.truncate(size)
        for entry in transcripts.entries(tx, transcript.id, start, transcript.length):
            size += file.write(f'{{"at":{entry.created_at:.3f},"entry":{entry.body}}}\n'.encode())
    return Copy(transcript, size)


def note_copies(tx: Transaction, copies: Sequence[Copy]) -> None:
    for transcript, size in copies:
        tx.update(
            Transcript,
            transcript.id,
            copied_file=transcript.file,
            copied_length=transcript.length,
            copied_bytes=size,
        )
        if (now := tx.find(Transcript, transcript.id)) and now.revision != transcript.revision:
            copy_again(tx, [now])  # it was copied from before an erasure


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)

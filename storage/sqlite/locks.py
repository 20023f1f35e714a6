"""Owners' locks as files, which the system releases when a process dies."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from storage.errors import StoreError
from storage.owners import GATEWAY, OwnerAlive


@contextmanager
def own(state_dir: Path, owner: str) -> Iterator[None]:
    folder = state_dir / "locks"
    try:
        state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        lock = (folder / f"{owner}.lock").open("a")
    except OSError as error:
        raise StoreError(f"The state folder {state_dir} cannot be written: {error.strerror}.") from error
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise OwnerAlive(f"Another {owner} is already running on {state_dir}. Stop it first.") from None
        try:
            yield
        finally:
            if owner != GATEWAY:  # no other name is ever used again
                Path(lock.name).unlink(missing_ok=True)


@contextmanager
def alone(state_dir: Path) -> Iterator[None]:
    """Refuses while an agent may be at work here. No gateway can start meanwhile."""
    with own(state_dir, GATEWAY):
        commands = {lock.stem for lock in state_dir.glob("locks/*.lock")} - {GATEWAY}
        if any(is_alive(state_dir, name) for name in commands):
            raise StoreError(f"A command is running an agent on {state_dir}. Wait for it to end.")
        yield


def is_alive(state_dir: Path, owner: str) -> bool:
    try:
        with own(state_dir, owner):
            return False
    except OwnerAlive:
        return True

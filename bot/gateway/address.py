"""The private file through which a client finds the gateway. It needs nothing but the standard library."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

HOST = "127.0.0.1"
FILE_NAME = "gateway.json"


class Address(NamedTuple):
    port: int
    token: str
    pid: int = 0


@contextmanager
def published(state_dir: Path, address: Address) -> Iterator[None]:
    """The file is locked while its gateway lives, so no client writes to the port's next user."""
    path, draft = state_dir / FILE_NAME, state_dir / f"{FILE_NAME}.new"
    with open(draft, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        json.dump({"host": HOST, **address._asdict()}, file)
        file.flush()
        draft.replace(path)
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


def look_up(state_dir: Path) -> Address | None:
    try:
        with (state_dir / FILE_NAME).open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                found = json.load(file)
                return Address(found["port"], found["token"], found.get("pid", 0))
    except FileNotFoundError:
        pass
    return None

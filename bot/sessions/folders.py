"""Opening files in folders where a command may swap a link in at any moment, and which may be sent."""

import errno
import io
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePath
from typing import BinaryIO
from uuid import uuid4

from bot.config.config import Config
from bot.core.channel import File
from bot.core.errors import UserError
from bot.core.markdown import inline_code, shorten
from bot.core.media import LARGEST_UPLOAD, holds_credential
from bot.sessions.reach import MEMORY, PROMPT_FILES, discreet, in_workspaces, reach_of, real
from storage.tables import Origin, Session

DRAFT_PREFIX = ".threadwright-draft-"  # a crash in the middle of a write leaves such a file
# With O_PATH, which only Linux has, a folder on the way need not be readable.
_PASSING = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
# Looking for the shapes of credentials in more would hold up the store's writer. `read_to_send` does that.
MAX_CHECKED_AT_ONCE = 256 * 1024


class HoldsCredential(OSError):
    """A file that must not be sent."""


@contextmanager
def entered(folder: Path, *, making: bool = False) -> Iterator[int]:
    """Goes down step by step, so that a link is refused even if it appears meanwhile."""
    here = os.open(folder.anchor, _PASSING)
    try:
        for step in folder.parts[1:]:
            if making:
                with suppress(FileExistsError):
                    os.mkdir(step, dir_fd=here)
            above, here = here, os.open(step, _PASSING, dir_fd=here)
            os.close(above)
        yield here
    finally:
        os.close(here)


def opened(path: Path, flags: int = os.O_RDONLY) -> BinaryIO:
    """Opens a regular file through no link, and never waits for a pipe."""
    with entered(path.parent) as parent:
        descriptor = os.open(path.name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666, dir_fd=parent)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(errno.EINVAL, "Not a regular file")
    return os.fdopen(descriptor, "wb" if flags & os.O_WRONLY else "rb")


@contextmanager
def _drafted(parent: int, data: bytes | BinaryIO, mode: int | None) -> Iterator[str]:
    """The name of a temporary file in that folder, with all of the data on disk."""
    name = f"{DRAFT_PREFIX}{uuid4().hex}"
    with ExitStack() as cleanup:
        descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=parent)
        cleanup.callback(_discard, name, parent)
        with os.fdopen(descriptor, "wb") as stream:
            if mode is not None:
                os.fchmod(descriptor, mode)
            shutil.copyfileobj(io.BytesIO(data) if isinstance(data, bytes) else data, stream)
            stream.flush()
            os.fsync(descriptor)
        yield name


def _discard(name: str, parent: int) -> None:
    with suppress(FileNotFoundError):
        os.unlink(name, dir_fd=parent)


def add_file(folder: Path, path: PurePath, data: bytes | BinaryIO) -> None:
    """Writes it whole or not at all, and through no link. What is already there stays as it is."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (
        entered(real(folder) / path.parent, making=True) as parent,
        _drafted(parent, data, 0o600) as draft,
        suppress(FileExistsError),
    ):
        os.link(draft, path.name, src_dir_fd=parent, dst_dir_fd=parent)


def replace_file(path: Path, data: bytes, check: Callable[[], None] = lambda: None) -> None:
    """Writes it whole or not at all, and through no link. A file that is there keeps its mode.

    `check` is called at the last moment, and can raise to leave the file as it is.
    """
    with (
        entered(path.parent, making=True) as parent,
        _drafted(parent, data, _present_mode(parent, path.name)) as draft,
    ):
        check()
        os.replace(draft, path.name, src_dir_fd=parent, dst_dir_fd=parent)


def pinned_files(config: Config) -> set[Path]:
    """A running sandbox guards these with mounts, which a rename or an unlink would take off."""
    return set(map(real, in_workspaces(config, *PROMPT_FILES, MEMORY)))


def overwrite_file(path: Path, data: bytes) -> None:
    """Writes it in place, as a pinned file must be."""
    with opened(path, os.O_WRONLY | os.O_CREAT) as stream:
        stream.write(data)
        stream.truncate()
        os.fsync(stream.fileno())


def _present_mode(parent: int, name: str) -> int | None:
    try:
        mode = os.stat(name, dir_fd=parent, follow_symlinks=False).st_mode
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(mode):
        raise OSError(errno.EINVAL, "Not a regular file")
    return mode & 0o777


def read_to_send(file: File, most: int) -> bytes:
    if not file.path:
        return file.data
    with opened(Path(file.path)) as stream:  # it may have been swapped for a link since the check
        content = stream.read(most)
    if len(content) < most and holds_credential(content):  # it may have been rewritten, too
        raise HoldsCredential
    return content


def file_to_send(config: Config, session: Session, origin: Origin, written: str) -> File:
    name = inline_code(shorten(written, 100))
    try:
        reach = discreet(config, session, origin, reach_of(config, session, origin))
        with opened(path := reach.locate(written)) as stream:
            holds_secret = _holds_secret(config, stream)
    except (OSError, UserError):
        raise UserError(f"{name} is not a file that I can attach from here.") from None
    if holds_secret:
        raise UserError(f"{name} holds a secret, so it is not attached.")
    return File(path.name, path=str(path))


def _holds_secret(config: Config, stream: BinaryIO) -> bool:
    if os.fstat(stream.fileno()).st_size > LARGEST_UPLOAD:  # it will only be named
        return False
    content = stream.read(LARGEST_UPLOAD)
    is_small = len(content) <= MAX_CHECKED_AT_ONCE
    return holds_credential(content, config.redact if is_small else config.redact.known)

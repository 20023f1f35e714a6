"""A backup: a zip file with the store as of one instant, and the files that belong to it."""

import os
import re
import shutil
import time
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory
from typing import NamedTuple

from storage import database, transcripts
from storage.errors import StoreError
from storage.location import FILE_NAME, Location
from storage.sqlite import locks
from storage.sqlite.files import copy, flaw_in
from storage.tables import Holder
from storage.transaction import Transaction, rows_of

# A list of what is held, so that a secret in a new place stays out.
FOLDERS = ("images", "agents/*/sessions", "agents/*/private", "workspace", "workspace-*")

_STEP = r"(?!\.\.?(?:/|$))[^/\0]+"
_HELD = re.compile(rf"(?:{'|'.join(it.replace('*', _STEP) for it in FOLDERS)})(?:/{_STEP})+")
_TRANSCRIPT = re.compile(rf"agents/{_STEP}/sessions/{_STEP}")
_HOLDERS = rows_of(Holder)
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)


class Written(NamedTuple):
    files: int
    skipped: list[str]  # links, devices, and names that a zip file cannot hold


def stamp() -> str:
    return time.strftime("%Y-%m-%dT%H-%M-%SZ", time.gmtime())


def write(store: Location, target: Path) -> Written:
    """The file appears whole or not at all, and only its owner can read it."""
    state_dir = store.state_dir
    if not (store.url or store.file.exists() or store.has_left):
        raise StoreError(f"There is nothing to back up: {state_dir} holds no store.")
    if os.path.lexists(target):
        raise StoreError(f"{target} exists already. Choose another name.")
    if any(target.resolve().is_relative_to(folder.resolve()) for folder in _folders(state_dir)):
        raise StoreError(f"{target} is in a folder that the backup holds. Choose another place.")
    with _explaining("The backup cannot be written"), ExitStack() as stack:
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix=".backup-", dir=target.parent)))
        # The store comes first, so every file that it names is there by the time of the walk.
        _copy_store(store, scratch)
        draft = stack.enter_context(NamedTemporaryFile(dir=scratch, delete=False))
        with zipfile.ZipFile(
            draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
        ) as zipped:
            zipped.write(scratch / FILE_NAME, FILE_NAME)
            skipped = _add_files(zipped, state_dir)
            files = len(zipped.filelist)
        draft.flush()
        os.fsync(draft.fileno())
        Path(draft.name).replace(target)
    return Written(files, skipped)


@contextmanager
def unpacked(state_dir: Path, backup: Path) -> Iterator[Path]:
    """A checked copy of the backup's state, beside the present one. No bot can start meanwhile."""
    with (
        locks.alone(state_dir),
        _explaining("The backup cannot be restored"),
        TemporaryDirectory(prefix=".restoring-", dir=state_dir) as scratch,
    ):
        try:
            _extract(backup, Path(scratch))
            _check_store(Path(scratch))
        except _UNREADABLE as error:
            raise StoreError(f"{backup} is not a sound backup, so nothing was changed: {error}.") from None
        yield Path(scratch)


def require_unused_server(store: Location) -> None:
    """Processes on a server hold no lock in the state folder, but they do use its files."""
    with closing(database.connect_to_server(store)) as link:
        for holder in Transaction(link, 0).all(_HOLDERS):
            if link.is_alive(holder.owner):
                raise StoreError(f"{holder.owner} is running on the database of storage.url. Stop it first.")


def swap_in(state_dir: Path, restored: Path) -> Path | None:
    """Returns the folder that now holds the earlier state, if there was any."""
    kept = state_dir / f"before-restore-{stamp()}"
    while kept.exists():
        kept = kept.with_name(f"{kept.name}+")
    with ExitStack() as undo:
        for source, destination in ((state_dir, kept), (restored, state_dir)):
            store = [source / f"{FILE_NAME}{suffix}" for suffix in ("", "-wal", "-shm")]
            for path in [*filter(os.path.lexists, store), *_folders(source)]:
                moved = destination / path.relative_to(source)
                _make_folders(moved, state_dir)
                path.rename(moved)
                undo.callback(moved.rename, path)
        undo.pop_all()
    os.sync()
    return kept if kept.exists() else None


def _copy_store(store: Location, folder: Path) -> None:
    """A store on a server becomes a SQLite file too, so there is one kind of backup."""
    if store.file.exists():
        copy(store.file, folder / FILE_NAME)
        return
    with database.snapshot(store) as tx:
        from storage.postgres import copying

        assert tx
        copying.to_file(tx.link, folder)


def _folders(state_dir: Path) -> list[Path]:
    return [folder for pattern in FOLDERS for folder in sorted(state_dir.glob(pattern)) if folder.is_dir()]


def _add_files(zipped: zipfile.ZipFile, state_dir: Path) -> list[str]:
    skipped = []
    for entry in (entry for folder in _folders(state_dir) for entry in _walk(folder)):
        name = entry.path.removeprefix(f"{state_dir}/")
        if entry.is_file(follow_symlinks=False) and name.encode(errors="replace").decode() == name:
            with suppress(FileNotFoundError):  # the bot goes on working
                zipped.write(entry.path, name)
        else:
            skipped.append(name)
    return skipped


def _walk(folder: Path) -> Iterator[os.DirEntry[str]]:
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from _walk(Path(entry))
            else:
                yield entry


def _extract(backup: Path, folder: Path) -> None:
    """Makes nothing but plain files, and only in the places that a backup holds."""
    with zipfile.ZipFile(backup) as zipped:
        if FILE_NAME not in (names := zipped.namelist()):
            raise ValueError("it holds no store")
        if stray := [name for name in names if name != FILE_NAME and not _HELD.fullmatch(name)]:
            raise ValueError(f"{stray[0]!r} has no place in one")
        # No member gives more bytes than it declares.
        if sum(member.file_size for member in zipped.filelist) > shutil.disk_usage(folder).free:
            raise ValueError("it would not fit on the disk")
        for member in zipped.filelist:
            _make_folders(path := folder / member.filename, folder)
            path.touch(mode=0o600 | member.external_attr >> 16 & 0o100, exist_ok=False)
            with zipped.open(member) as source, path.open("wb") as target:
                shutil.copyfileobj(source, target)


def _check_store(folder: Path) -> None:
    if flaw := flaw_in(folder / FILE_NAME):
        raise ValueError(flaw)
    with database.exclusively(Location(folder)) as tx:
        # The bot writes to these paths, and deletes them.
        if stray := [file for file in transcripts.all_files(tx) if not _TRANSCRIPT.fullmatch(file)]:
            raise ValueError(f"its store names the file {stray[0]!r}")


def _make_folders(path: Path, top: Path) -> None:
    if path.parent != top and not path.parent.exists():
        _make_folders(path.parent, top)
        path.parent.mkdir(mode=0o700)


@contextmanager
def _explaining(failure: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        where = f" ({str(error.filename)!r})" if error.filename else ""
        raise StoreError(f"{failure}: {error.strerror or error}{where}.") from None

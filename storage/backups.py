"""A backup: a zip file with the store as of one instant, and the files that belong to it."""

import json
import os
import re
import shutil
import stat
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory
from typing import NamedTuple

from pydantic import BaseModel
from sqlalchemy import String, bindparam, func

from storage import database, transcripts
from storage.errors import StoreError
from storage.location import FILE_NAME, Location
from storage.sqlite import locks
from storage.sqlite.files import copy, flaw_in
from storage.tables import FolderChange, Holder, Session, Task
from storage.transaction import Transaction, rows_of, table_of

# A list of what is held, so that a secret in a new place stays out.
_BOTS_OWN = ("images", "agents/*/sessions")
_WORKING = ("agents/*/private", "agents/*/worktrees", "agents/*/archived", "workspace", "workspace-*")
FOLDERS = (*_BOTS_OWN, *_WORKING)
CONFIG, MANIFEST = "config.json5", "backup.json"  # the first backups had neither
MAX_NAME_BYTES = 800  # of a path in the state folder, so that it can be walked and restored anywhere

_STEP = r"(?!\.\.?(?:/|\Z))[^/\0]+"
_HELD = re.compile(rf"(?:{'|'.join(FOLDERS).replace('*', _STEP)})(?:(?:/{_STEP})+/?|/)")
_MAY_BE_LINK = re.compile(rf"({'|'.join(_WORKING).replace('*', _STEP)})(?:/{_STEP})+")
# Git and the bot tie a worktree to its repository with absolute paths, in these files.
_POINTER = re.compile(rf".*/\.git(?:/worktrees/{_STEP}/gitdir)?|agents/{_STEP}/worktrees/{_STEP}\.json")
_PATH_COLUMNS = ((Session, "folder"), (Session, "worktree_of"), (Task, "diff"), (FolderChange, "folder"))
_TRANSCRIPT = re.compile(rf"agents/{_STEP}/sessions/{_STEP}")
_HOLDERS = rows_of(Holder)
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)


class Written(NamedTuple):
    files: int
    skipped: list[str]  # links that lead out, devices, what is unreadable, and names that cannot be restored


class Unpacked(NamedTuple):
    folder: Path
    config: str | None
    variables: list[str]  # that the config needs


class _Manifest(BaseModel):
    folders: dict[str, str] = {}  # where each was, without links
    variables: list[str] = []


def stamp() -> str:
    return time.strftime("%Y-%m-%dT%H-%M-%SZ", time.gmtime())


def write(store: Location, target: Path, config: str | None = None, variables: Sequence[str] = ()) -> Written:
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
            places = {str(it.relative_to(state_dir)): os.path.realpath(it) for it in _folders(state_dir)}
            zipped.writestr(MANIFEST, json.dumps({"folders": places, "variables": variables}))
            if config:
                zipped.writestr(CONFIG, config)
            skipped = [
                name for folder in _folders(state_dir) for name in _add_folder(zipped, folder, state_dir)
            ]
            files = sum(not member.is_dir() for member in zipped.filelist) - 1
        draft.flush()
        os.fsync(draft.fileno())
        Path(draft.name).replace(target)
    return Written(files, skipped)


@contextmanager
def unpacked(state_dir: Path, backup: Path) -> Iterator[Unpacked]:
    """A checked copy of the backup's state, beside the present one. No bot can start meanwhile."""
    with (
        locks.alone(state_dir),
        _explaining("The backup cannot be restored"),
        TemporaryDirectory(prefix=".restoring-", dir=state_dir) as scratch,
    ):
        try:
            with zipfile.ZipFile(backup) as zipped:
                _extract(zipped, folder := Path(scratch))
            _check_store(folder)
            manifest = _read_manifest(folder / MANIFEST)
            config = (folder / CONFIG).read_text() if (folder / CONFIG).exists() else None
            now = Path(os.path.realpath(state_dir))
            _relocate(folder, {old: str(now / name) for name, old in manifest.folders.items()})
        except _UNREADABLE as error:
            raise StoreError(f"{backup} is not a sound backup, so nothing was changed: {error}.") from None
        yield Unpacked(folder, config, manifest.variables)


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


def _add_folder(zipped: zipfile.ZipFile, folder: Path, state_dir: Path) -> Iterator[str]:
    """Yields the names that it skips."""
    zipped.mkdir(str(folder.relative_to(state_dir)))
    top = Path(os.path.realpath(folder))

    def name_of(entry: os.DirEntry[str]) -> str:
        return str(folder.relative_to(state_dir) / Path(entry).relative_to(top))

    for entry in _walk(top, lambda it: _can_be_held(it, name_of(it))):
        name = name_of(entry)
        with suppress(FileNotFoundError):  # the bot goes on working
            if not _can_be_held(entry, name):
                yield name
            elif entry.is_dir(follow_symlinks=False):
                zipped.mkdir(name)
            elif entry.is_file(follow_symlinks=False):
                zipped.write(entry.path, name)
            elif entry.is_symlink() and _MAY_BE_LINK.fullmatch(name) and (target := _inner(Path(entry), top)):
                (member := zipfile.ZipInfo(name)).external_attr = (stat.S_IFLNK | 0o777) << 16
                zipped.writestr(member, os.fsencode(target))
            else:
                yield name


def _can_be_held(entry: os.DirEntry[str], name: str) -> bool:
    """A member's command can make what cannot, and that must not stop every backup."""
    if (encoded := name.encode(errors="replace")).decode() != name or len(encoded) > MAX_NAME_BYTES:
        return False
    needed = os.R_OK | os.X_OK if entry.is_dir(follow_symlinks=False) else os.R_OK
    return entry.is_symlink() or os.access(entry, needed)


def _inner(link: Path, top: Path) -> str | None:
    """Where a link leads, as a relative path, if that is inside `top`."""
    if not (end := Path(os.path.realpath(link))).is_relative_to(top):
        return None
    written = link.readlink()
    stays_in = not os.path.normpath(link.parent.relative_to(top) / written).startswith(("/", "../"))
    return str(written) if stays_in else os.path.relpath(end, link.parent)


def _walk(folder: Path, enters: Callable[[os.DirEntry[str]], bool] = bool) -> Iterator[os.DirEntry[str]]:
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in entries:
            yield entry
            if entry.is_dir(follow_symlinks=False) and enters(entry):
                yield from _walk(Path(entry), enters)


def _extract(zipped: zipfile.ZipFile, folder: Path) -> None:
    """Makes files, folders and inner links, and only in the places that a backup holds."""
    if FILE_NAME not in (names := zipped.namelist()):
        raise ValueError("it holds no store")
    if stray := [it for it in names if it not in (FILE_NAME, CONFIG, MANIFEST) and not _HELD.fullmatch(it)]:
        raise ValueError(f"{stray[0]!r} has no place in one")
    # No member gives more bytes than it declares.
    if sum(member.file_size for member in zipped.filelist) > shutil.disk_usage(folder).free:
        raise ValueError("it would not fit on the disk")
    links = []
    for member in zipped.filelist:
        _make_folders(path := folder / member.filename, folder)
        if member.is_dir():
            path.mkdir(mode=0o700, exist_ok=True)
        elif stat.S_ISLNK(mode := member.external_attr >> 16):
            links.append(member)
        else:
            path.touch(mode=0o600 | mode & 0o100, exist_ok=False)
            with zipped.open(member) as source, path.open("wb") as target:
                shutil.copyfileobj(source, target)
    _make_links(zipped, links, Path(os.path.realpath(folder)))


def _make_links(zipped: zipfile.ZipFile, members: Sequence[zipfile.ZipInfo], folder: Path) -> None:
    """Comes last, so that nothing is written through a link. Only together do they show where each leads."""
    tops = {}
    for member in members:
        if not (place := _MAY_BE_LINK.fullmatch(member.filename)) or member.file_size > 4096:
            raise ValueError(f"the link {member.filename!r} has no place in one")
        (link := folder / member.filename).symlink_to(os.fsdecode(zipped.read(member)))
        tops[link] = folder / place[1]
    # Dropped and not refused, or a member's chain of links could make every backup useless.
    for link in [link for link, top in tops.items() if _inner(link, top) != str(link.readlink())]:
        link.unlink()


def _read_manifest(file: Path) -> _Manifest:
    try:
        return _Manifest.model_validate(json.loads(file.read_bytes()) if file.exists() else {})
    except ValueError:
        raise ValueError(f"its {MANIFEST} is damaged") from None


def _relocate(folder: Path, moves: Mapping[str, str]) -> None:
    """Corrects the absolute paths in a restored state whose folders were somewhere else."""
    if not (moves := {old: new for old, new in moves.items() if old != new}):
        return
    with database.exclusively(Location(folder)) as tx:
        for model, name in _PATH_COLUMNS:
            column = table_of(model).c[name]
            old, new = bindparam("old", type_=String), bindparam("new", type_=String)
            below = func.substr(column + "/", 1, func.length(old) + 1) == old + "/"
            moved = new + func.substr(column, func.length(old) + 1)
            for before, after in moves.items():
                tx.run(table_of(model).update().where(below).values({column: moved}), old=before, new=after)
    for entry in _walk(folder):
        if entry.is_file(follow_symlinks=False) and _POINTER.fullmatch(os.path.relpath(entry, folder)):
            _relocate_pointer(Path(entry), moves)


def _relocate_pointer(file: Path, moves: Mapping[str, str]) -> None:
    def moved(text: str) -> str:
        start = "gitdir: " if text.startswith("gitdir: ") else ""
        old = next((it for it in moves if f"{text}/".startswith(f"{start}{it}/")), None)
        return start + moves[old] + text.removeprefix(start + old) if old else text

    if file.suffix == ".json":
        file.write_text(
            json.dumps([moved(it) if isinstance(it, str) else it for it in json.loads(file.read_bytes())])
        )
    else:
        file.write_bytes(os.fsencode(moved(os.fsdecode(file.read_bytes()))))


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

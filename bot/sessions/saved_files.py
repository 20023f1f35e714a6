"""Files that the bot saves for a conversation: attachments, diffs and outputs.

Each is listed in the store before it is written. A command can swap a link into these folders at any
moment, so nothing here follows one.
"""

import errno
import os
import re
import shutil
import stat
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path

from bot.config.config import Config
from bot.core import keys
from bot.core.channel import File
from bot.core.routes import Route, decode_route
from bot.sessions import folders
from bot.sessions.audience import TEAM, Audience, audience_at, audience_of, named
from bot.sessions.reach import SAVED_FOLDERS, real
from storage import saved_files
from storage.saved_files import Shared
from storage.store import Store
from storage.tables import Origin, SavedFile, Session
from storage.topics import Topic
from storage.transaction import Transaction

# A restored store could name any path.
_IN_STATE = re.compile(r"agents/[^/]+/sessions/[^/]+|images/[^/]+")
_NOT_THERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


def home_in(audience: Audience, agent_id: str, root_key: str, route: str) -> Shared:
    """Only a file in a whole server's folder keeps its route, since no other ever has to move."""
    may_move = audience.is_public and (decode_route(route).guild or keys.is_of_server(root_key))
    return Shared(route if may_move else "", root_key, agent_id, audience.key)


@asynccontextmanager
async def saving(
    store: Store, home_now: Callable[[], Shared], name: str, *, source: str, record_id: str = ""
) -> AsyncIterator[Shared]:
    """Lists a file, and gives where to write it."""
    home = home_now()
    await store.write(saved_files.add, home, name, source=source, record_id=record_id)
    yield home
    if home_now() != home:  # its channel changed meanwhile, and the move may have come too early
        store.write(saved_files.add, home, name, source=source, record_id=record_id)
        await store.write(Transaction.wake, Topic.PLACES)


def home_of(config: Config, session: Session, origin: Origin) -> Shared:
    """Where the files of a session's work belong now."""
    return home_in(audience_of(config, session, origin), session.agent_id, session.root_key, origin.route)


def folder_of(config: Config, home: Shared | SavedFile) -> Path:
    return real(named(config, home.agent_id, home.audience).folder if home.audience else config.state_dir)


def path_of(config: Config, file: SavedFile) -> Path | None:
    """None if it is in the workspace of an agent that was removed, or is no path that the bot would use."""
    if file.audience == TEAM and file.agent_id not in config.agents_by_id:
        return None
    steps = f"{file.agent_id or '-'}/{file.audience or '-'}/{file.name}".split("/")
    is_sound = {"", ".", ".."}.isdisjoint(steps) and (file.audience or _IN_STATE.fullmatch(file.name))
    return folder_of(config, file) / file.name if is_sound else None


def following_move(config: Config, route: Route, file: File) -> File:
    """The file of a post that has waited, which may have moved to its channel's own folder meanwhile."""
    path = Path(file.path)
    for agent in config.agents_by_id.values() if file.path and route.guild else ():
        audience = audience_at(config, agent, route)
        if audience.server and path.parent.is_relative_to(shared := real(audience.server.folder)):
            moved = real(audience.folder) / (inner := path.relative_to(shared))
            if inner.parts[0] in SAVED_FOLDERS and not os.path.lexists(path) and os.path.lexists(moved):
                return replace(file, path=str(moved))
    return file


def remove(config: Config, files: Iterable[SavedFile]) -> int:
    """Removes them from the disk but not from the list, and returns how many files that was."""
    return sum(remove_path(path) for file in files if (path := path_of(config, file)))


def remove_path(path: Path) -> int:
    """Removes a file or a whole folder, unless a link leads there. Returns how many files that was."""
    try:
        with folders.entered(path.parent) as parent:
            if not stat.S_ISDIR(os.lstat(path.name, dir_fd=parent).st_mode):
                os.unlink(path.name, dir_fd=parent)
                return 1
            count = 0
            for _, _, names, descriptor in os.fwalk(path.name, dir_fd=parent):
                os.fchmod(descriptor, 0o700)  # some build tools leave read-only folders
                count += len(names)
            shutil.rmtree(path.name, dir_fd=parent)
            return count
    except OSError as error:
        if error.errno not in _NOT_THERE:
            raise
        return 0


def move(source: Path, folder: Path, name: str) -> None:
    """Moves a file or a whole folder to `name` in `folder`. It can be cut short anywhere, and run again."""
    if real(source.parent) != source.parent or not os.path.lexists(source):
        return
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    target = folder / name
    with (
        folders.entered(source.parent) as old,
        folders.entered(target.parent, making=True) as new,
        suppress(OSError),  # it is on another file system, or a part of it has been copied already
    ):
        os.rename(source.name, target.name, src_dir_fd=old, dst_dir_fd=new)
        return
    inside = (Path(top, it) for top, _, names in os.walk(source) for it in names)
    for path in inside if source.is_dir() else [source]:
        if stat.S_ISREG(path.lstat().st_mode):
            with folders.opened(path) as stream:
                folders.add_file(folder, (target / path.relative_to(source)).relative_to(folder), stream)
    remove_path(source)

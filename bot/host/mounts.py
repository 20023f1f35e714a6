"""A reach, as the mounts that hold a sandbox to it."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal

from bot.sessions.folders import entered, opened
from bot.sessions.reach import Reach, real

Access = Literal["none", "read", "write"]


def mounts(reach: Reach, pinned: Collection[Path]) -> Iterator[str]:
    """Folders come before what they hold. A mount cannot be renamed or removed from inside."""
    guarded = (*reach.protected, *reach.hidden)
    # Nothing can be mounted on a link, so only its folder can keep it from being replaced.
    links = [path for path in guarded if path.is_symlink()]
    reach = replace(reach, protected=(*reach.protected, *(link.parent for link in links)))
    points = {*reach.readable, *reach.writable, *reach.protected, *reach.hidden}
    points |= {path for path in pinned if _access(reach, path) == "write"}
    # Else the folder that holds a guarded path could be renamed, and another put in its place.
    points |= {above for path in points for above in path.parents if _access(reach, above) == "write"}
    masks = []
    for path in sorted(points):
        if not path.exists() or real(path) != path:
            continue
        if (access := _access(reach, path)) != "none":
            yield from ("--bind" if access == "write" else "--ro-bind", str(path), str(path))
        elif _access(reach, path.parent) == "none":
            continue
        elif path.is_dir():
            masks.append(path)
            yield from ("--tmpfs", str(path))
        else:
            yield from ("--ro-bind", os.devnull, str(path))
    for path in masks:  # last, since a folder in reach may have to be mounted inside
        yield from ("--remount-ro", str(path))


def make_mount_points(reach: Reach) -> None:
    """An empty stand-in keeps a command from making a guarded file or folder that does not exist yet."""
    reach.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    for path in (*reach.protected, *reach.hidden):
        if os.path.lexists(path) or _access(reach, path.parent) != "write":
            continue
        with entered(path.parent if path.suffix else path, making=True):
            if path.suffix:
                opened(path, os.O_RDONLY | os.O_CREAT).close()


def guarded_files(reach: Reach) -> dict[Path, int]:
    """Their inodes. When one is replaced from outside, the kernel drops the mount that guarded it."""
    inodes = {}
    for path in (*reach.protected, *reach.hidden):
        with suppress(OSError):
            inodes[path] = path.lstat().st_ino
    return inodes


def _access(reach: Reach, path: Path) -> Access:
    root = _depth_of_nearest(path, (*reach.readable, *reach.writable))
    if _depth_of_nearest(path, reach.hidden) >= root:
        return "none"
    is_writable = _depth_of_nearest(path, reach.writable) and not _depth_of_nearest(path, reach.protected)
    return "write" if is_writable else "read"


def _depth_of_nearest(path: Path, folders: Iterable[Path]) -> int:
    return max((len(folder.parts) for folder in folders if path.is_relative_to(folder)), default=0)

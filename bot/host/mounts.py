"""A reach, as the mounts that hold a sandbox to it."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import filterfalse
from pathlib import Path
from typing import Literal

from bot.core.errors import UserError
from bot.sessions.folders import entered, opened
from bot.sessions.reach import GIT, Reach, real

DATA = Path(__file__).with_name("data")

Access = Literal["none", "read", "write"]


def mounts(reach: Reach, pinned: Collection[Path], descriptors: Mapping[Path, int]) -> Iterator[str]:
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
            option = "--bind" if access == "write" else "--ro-bind"
            source = (f"{option}-fd", descriptors[path]) if path in descriptors else (option, path)
            yield from map(str, (*source, path))
        elif not is_inside(reach, path):
            continue
        elif path.is_dir():
            masks.append(path)
            yield from ("--tmpfs", str(path))
        else:
            yield from ("--ro-bind", str(DATA / "empty"), str(path))  # git stumbles over /dev/null
    for path in masks:  # last, since a folder in reach may have to be mounted inside
        yield from ("--remount-ro", str(path))


def make_mount_points(reach: Reach) -> None:
    """An empty stand-in takes the place of a guarded file or folder that does not exist yet."""
    reach.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    for path in filterfalse(os.path.lexists, _in_need_of_a_guard(reach)):
        is_file = "." in path.name and path.name != GIT
        try:
            with entered(path.parent if is_file else path, making=True):
                if is_file:
                    opened(path, os.O_RDONLY | os.O_CREAT).close()
        except OSError as error:
            if _access(reach, path.parent) == "write":
                raise UserError(f"The sandbox cannot guard {path}: {error.strerror}.") from None


def guarded_files(reach: Reach) -> dict[Path, int]:
    """Their inodes. When one is replaced from outside, the kernel drops the mount that guarded it."""
    inodes = {}
    for path in _in_need_of_a_guard(reach):
        with suppress(OSError):
            inodes[path] = path.lstat().st_ino
    return inodes


def is_inside(reach: Reach, path: Path) -> bool:
    """Whether a sandbox shows the folder that holds it."""
    return _access(reach, path.parent) != "none"


def _in_need_of_a_guard(reach: Reach) -> Iterator[Path]:
    yield from (path for path in reach.protected if _access(reach, path.parent) == "write")
    yield from (path for path in reach.hidden if is_inside(reach, path))


def _access(reach: Reach, path: Path) -> Access:
    readable, writable, protected, hidden = (
        _depth_of_nearest(path, it) for it in (reach.readable, reach.writable, reach.protected, reach.hidden)
    )
    if hidden >= max(readable, writable):
        return "none"
    return "write" if writable > hidden and not protected else "read"


def _depth_of_nearest(path: Path, folders: Iterable[Path]) -> int:
    return max((len(folder.parts) for folder in folders if path.is_relative_to(folder)), default=0)

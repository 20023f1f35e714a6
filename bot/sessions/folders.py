"""Where a run's files are, and which of them it may send."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePath
from uuid import uuid4

from bot.config.config import Config
from bot.core.channel import File
from bot.core.errors import UserError
from bot.core.markdown import inline_code, shorten
from bot.core.media import LARGEST_UPLOAD
from bot.core.routes import Route, decode_route
from storage.tables import Origin


def working_folder(config: Config, agent_id: str, route: Route, asker: str) -> Path:
    """Each person's DMs have a folder of their own. All else shares the agent's workspace."""
    if route.folder:
        return Path(route.folder)
    if route.is_direct and not route.is_local:
        return config.state_dir / "agents" / agent_id / "private" / asker.replace(":", "-")
    return config.agents_by_id[agent_id].workspace


def add_file(folder: Path, path: PurePath, data: bytes) -> None:
    """Writes it whole or not at all, and through no link. What is already there stays as it is."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _entered(folder, path.parent) as parent:
        unfinished = f".{uuid4().hex}"
        descriptor = os.open(unfinished, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent)
        try:
            with os.fdopen(descriptor, "wb") as stream:
                stream.write(data)
                stream.flush()
                os.fsync(descriptor)
            with suppress(FileExistsError):
                os.link(unfinished, path.name, src_dir_fd=parent, dst_dir_fd=parent)
        finally:
            os.unlink(unfinished, dir_fd=parent)


@contextmanager
def _entered(folder: Path, below: PurePath) -> Iterator[int]:
    """Goes down step by step, so that a link is refused even if it appears meanwhile."""
    with ExitStack() as opened:
        opened.callback(os.close, here := os.open(folder, os.O_DIRECTORY))
        for step in below.parts:
            with suppress(FileExistsError):
                os.mkdir(step, dir_fd=here)
            opened.callback(os.close, here := os.open(step, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=here))
        yield here


def file_to_send(config: Config, agent_id: str, origin: Origin, written: str) -> File:
    name = inline_code(shorten(written, 100))
    with suppress(OSError, ValueError, RuntimeError):  # too long, not a name at all, or a loop of links
        if path := _within_reach(config, agent_id, origin, written):
            if _holds_secret(config, path):
                raise UserError(f"{name} holds a secret, so it is not attached.")
            return File(path.name, path=str(path))
    raise UserError(f"{name} is not a file that I can attach from here.")


def _within_reach(config: Config, agent_id: str, origin: Origin, written: str) -> Path | None:
    route, workspace = decode_route(origin.route), config.agents_by_id[agent_id].workspace
    in_owners_dm = route.is_direct and config.is_owner(origin.asker)
    folders = [working_folder(config, agent_id, route, origin.asker), *([workspace] if in_owners_dm else [])]
    for folder in map(Path.resolve, folders):
        path = (folder / written).resolve()
        if path.is_relative_to(folder) and path.is_file():
            return path if in_owners_dm or not _is_memory(path, workspace) else None
    return None


def _is_memory(path: Path, workspace: Path) -> bool:
    return (memory := workspace / "MEMORY.md").exists() and path.samefile(memory)


def _holds_secret(config: Config, path: Path) -> bool:
    if path.stat().st_size > LARGEST_UPLOAD:  # it will only be named
        return False
    content = path.read_bytes().decode("latin-1")  # takes any bytes, and keys are ASCII
    return config.redact.known(content) != content

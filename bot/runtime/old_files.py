"""Once, after the upgrade to audiences: the files that the migration's list cannot cover."""

import asyncio
import os
import re
from pathlib import Path

from loguru import logger

from bot.config.config import Agent, Config
from bot.core.errors import ConfigError
from bot.core.routes import TERMINAL
from bot.sessions import folders
from bot.sessions import saved_files as files
from bot.sessions.audience import named
from bot.sessions.reach import MEMORY, SAVED_FOLDERS, real
from storage import facts, saved_files
from storage.store import Store

_MADE_BY_THE_BOT = re.compile(
    r"attachments/\d{17,20}|diffs/.+-[0-9a-f]{8}\.diff|screenshots/[0-9a-f]{8}\.png"
)


async def put_away(store: Store, config: Config) -> None:
    """Comes before any run. It can be cut short anywhere, and run again."""
    if not await store.read(facts.recall, saved_files.AWAITS_UPGRADE):
        return
    config = config.with_application_owners(
        await store.read(facts.application_owners, config.default_account)
    )
    listed = await store.read(saved_files.all_names)
    try:
        for agent in config.agents_by_id.values():
            await asyncio.to_thread(_move_unlisted, config, agent, listed)
            await asyncio.to_thread(_gather_notes, config, agent)
    except OSError as error:
        raise ConfigError(f"The upgrade cannot move a file: {error}. Mend that, and start again.") from None
    await store.write(facts.forget_all, saved_files.AWAITS_UPGRADE)


def _move_unlisted(config: Config, agent: Agent, listed: set[str]) -> None:
    """No record says who could view these, so they go where only the terminal can."""
    workspace, folder = real(agent.workspace), real(named(config, agent.id, TERMINAL).folder)
    found = (str(it.relative_to(workspace)) for top in SAVED_FOLDERS for it in workspace.glob(f"{top}/*"))
    unlisted = [name for name in found if _MADE_BY_THE_BOT.fullmatch(name) and name not in listed]
    for name in unlisted:
        files.move(workspace / name, folder, f"unsorted/{name}")
    if unlisted:
        logger.warning(
            "Saved files of unknown audience were moved from {} to {}.", workspace, folder / "unsorted"
        )


def _gather_notes(config: Config, agent: Agent) -> None:
    """What an owner's DM wrote under these names was never read."""
    workspace = real(agent.workspace)
    for owner in sorted(config.owners):
        audience = named(config, agent.id, owner.replace(":", "-"))
        folder = real(audience.folder)
        # USER.md would be in every channel's prompt, and this one was written in private.
        for path in (folder / MEMORY, folder / "USER.md"):
            if path.is_file() and not path.is_symlink():
                _append_once(real(workspace / MEMORY), path.read_bytes().strip())
                path.unlink()
        files.move(folder / "memory", real(workspace / "memory"), f"from-{audience.key}")


def _append_once(path: Path, text: bytes) -> None:
    present = path.read_bytes() if os.path.lexists(path) else b""
    if text not in present:
        folders.replace_file(path, b"\n\n".join(filter(None, (present.rstrip(), text))) + b"\n")

"""A project's settings can make a coding agent run commands unasked, so it matters who could write them."""

import os
from itertools import takewhile
from pathlib import Path

from bot.config.config import Config
from bot.core.errors import Refused
from bot.sessions.reach import reach_of, real, trusted_folders
from bot.sessions.worktree_paths import worktree_of
from storage.tables import Origin, Session

# Of all known agents, since some read each other's.
_SETTINGS = (
    *(".claude", ".codex", ".factory", ".gemini", ".opencode", ".qwen"),
    *(".env", ".mcp.json", "bunfig.toml", "opencode.json", "opencode.jsonc"),
)


def checked_folder(config: Config, session: Session, origin: Origin) -> Path:
    """The folder to start the agent in."""
    reach, worktree = reach_of(config, session, origin), worktree_of(config, session)
    roots, trusted = (*reach.readable, *reach.writable), trusted_folders(config)
    # Agents look in the folders above, too. Those out of the bot's reach are the admin's own.
    for folder in takewhile(lambda it: any(map(it.is_relative_to, roots)), (reach.home, *reach.home.parents)):
        is_copy = worktree and folder.is_relative_to(worktree.root)
        source = real(worktree.repository) if worktree and is_copy else folder
        found = [name for name in (*_SETTINGS, f".{session.harness}") if os.path.lexists(folder / name)]
        if found and not any(map(source.is_relative_to, trusted)):
            raise Refused(
                f"{source} holds {found[0]}, which can make a coding agent run commands on the host unasked. "
                "An admin can read it, then remove it or add that folder to acp.trustedFolders."
            )
    reach.home.mkdir(parents=True, exist_ok=True)
    return reach.home

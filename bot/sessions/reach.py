"""Which folders a run may use. The file tools, the sandbox and attachments all go by this."""

from dataclasses import dataclass
from pathlib import Path

from bot.config.config import Config
from bot.core.routes import decode_route
from bot.sessions.choices import agent_of
from bot.sessions.folders import working_folder
from storage.tables import Origin, Session

PROMPT_FILES = ("AGENTS.md", "TOOLS.md", "SOUL.md", "IDENTITY.md", "USER.md")
SKILLS, MEMORY = "skills", "MEMORY.md"


@dataclass(frozen=True, slots=True)
class Reach:
    """All paths are absolute, and need not exist. Each field overrides those above it."""

    home: Path  # where relative paths start
    readable: tuple[Path, ...]
    writable: tuple[Path, ...]
    protected: tuple[Path, ...] = ()  # can be read, but not changed, made or removed
    hidden: tuple[Path, ...] = ()  # can be neither read nor changed


def reach_of(config: Config, session: Session, origin: Origin) -> Reach:
    route, workspace = decode_route(origin.route), agent_of(config, session).workspace
    folder = working_folder(config, session.agent_id, route, origin.asker)
    home = Path(session.folder) if session.folder else folder
    writable = (home,) if session.worktree_of else (folder,)
    readable = (folder, workspace / SKILLS)
    if config.is_owner(origin.asker):
        return Reach(home, readable, (*writable, workspace) if route.is_direct else writable)
    protected = tuple(workspace / name for name in (*PROMPT_FILES, SKILLS))
    return Reach(home, readable, writable, protected, (workspace / MEMORY,))

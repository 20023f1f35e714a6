"""Which folders a run may use. The file tools, the sandbox and attachments all go by this."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from bot.config.config import Config
from bot.config.locations import expand
from bot.config.sources import stamp_of
from bot.core.errors import Refused, UserError
from bot.core.markdown import shorten
from bot.core.routes import SCRIPT, decode_route
from bot.sessions.audience import admits_others, audience_of, is_in_private, of_conversation, workspace_access
from bot.sessions.choices import agent_of
from bot.sessions.worktree_paths import Worktree, worktree_of
from storage.tables import Origin, Session

PROMPT_FILES = ("AGENTS.md", "TOOLS.md", "SOUL.md", "IDENTITY.md", "USER.md")
SKILLS, MEMORY, GIT = "skills", "MEMORY.md", ".git"
SAVED_FOLDERS = ("attachments", "diffs", "screenshots")  # where the bot saves a conversation's files
LONGEST_PATH = 1024

# The bot reads these in the workspace alone.
_ONLY_IN_WORKSPACE = frozenset((*PROMPT_FILES, SKILLS, MEMORY, "memory"))


class Beside(NamedTuple):
    """An audience's folder, and a wider audience's that is in reach too."""

    own: Path
    shared: Path
    is_workspace: bool


@dataclass(frozen=True, slots=True)
class Reach:
    """All paths are absolute, and need not exist. Each field overrides those above it.

    The one exception: a readable or writable folder that lies inside a hidden one stays in reach.
    """

    home: Path  # where relative paths start
    readable: tuple[Path, ...]
    writable: tuple[Path, ...]
    protected: tuple[Path, ...] = ()  # can be read, but not changed, made or removed
    hidden: tuple[Path, ...] = ()  # can be neither read nor changed
    may_change_git: bool = True  # git on the host runs what a repository's config says
    beside: Beside | None = None

    def locate(self, written: str, *, writing: bool = False) -> Path:
        """The path without links, which need not exist. Open it with `folders.opened` to keep it so."""
        name = shorten(written, 200)
        path = self._meant(self._resolved(written), written, writing=writing)
        if not (root := _deepest_above(path, (*self.readable, *self.writable))):
            raise Refused(f"{name} is outside your folder, or a link leads out of it. Stay in {self.home}.")
        if _is_guarded(path, root, self.hidden):
            raise Refused(f"{name} is private, and out of reach for this request.")
        if not writing:
            return path
        if not _deepest_above(path, self.writable):
            where = f"Write in {self.writable[0]}." if self.writable else "No folder can be changed here."
            raise Refused(f"{name} is read-only. {where}")
        in_git = GIT in map(str.casefold, path.parts)
        if _is_guarded(path, root, self.protected) or (in_git and not self.may_change_git):
            raise Refused(f"Only an owner's request can change {name}.")
        return path

    def hiding(self, paths: Iterable[Path]) -> "Reach":
        return replace(self, hidden=tuple(dict.fromkeys((*self.hidden, *self._among(paths)))))

    def protecting(self, paths: Iterable[Path]) -> "Reach":
        return replace(self, protected=(*self.protected, *self._among(paths)))

    def _among(self, paths: Iterable[Path]) -> list[Path]:
        """Those that are in these folders, with what they lead to if they are links."""
        both = dict.fromkeys(it for path in paths for it in (path, real(path)))
        return [path for path in both if _deepest_above(path, (*self.readable, *self.writable))]

    def _meant(self, path: Path, written: str, *, writing: bool) -> Path:
        """Finds what a path means in the other of the two folders, as it may in an older history."""
        if not self.beside:
            return path
        own, shared, is_workspace = self.beside
        if path.parent.is_relative_to(own):
            inner = path.relative_to(own)
            is_named_in_full = Path(written).is_absolute() and os.path.lexists(path)
            if is_workspace and inner.parts[0] in _ONLY_IN_WORKSPACE and not is_named_in_full:
                return self._resolved(str(shared / inner))
            if not (writing or os.path.lexists(path)) and self._can_read(there := shared / inner):
                raise UserError(f"{shorten(written, 200)} is not in your folder. Do you mean {there}?")
        elif path.parent.is_relative_to(shared) and not os.path.lexists(path):
            inner = path.relative_to(shared)
            if inner.parts[0] in SAVED_FOLDERS and os.path.lexists(own / inner):  # it has moved
                return self._resolved(str(own / inner))
        return path

    def _can_read(self, path: Path) -> bool:
        with suppress(UserError):
            return os.path.lexists(replace(self, beside=None).locate(str(path)))
        return False

    def _resolved(self, written: str) -> Path:
        if len(written) <= LONGEST_PATH:
            with suppress(OSError, ValueError, RuntimeError):
                given = Path(written).expanduser() if written.startswith("~/") else Path(written)
                if (path := real(self.home / given)) == real(path):  # a loop leaves links unresolved
                    return path
        raise UserError("That is not a usable path.")


def real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def reach_of_place(config: Config, session: Session, origin: Origin) -> Reach:
    """As if the session had been given no folder."""
    return _guarded(config, session, origin, folders_of(config, session, origin))


def reach_of(config: Config, session: Session, origin: Origin) -> Reach:
    usual = reach_of_place(config, session, origin)
    if not session.folder:
        return usual
    # The session may have been made for someone else, or in another place.
    with suppress(UserError):
        usual = _in_worktree(usual, worktree) if (worktree := worktree_of(config, session)) else usual
        return replace(usual, home=usual.locate(session.folder))
    return usual


def _in_worktree(usual: Reach, worktree: Worktree) -> Reach:
    """It can commit, but not change the repository's files, branches or config."""
    usual.locate(str(worktree.repository), writing=True)
    for_commits = (worktree.own_git, worktree.shared_git / "objects")
    if any(usual.locate(str(folder)) != folder for folder in for_commits):
        raise Refused("A link leads out of the repository's git folder.")
    return replace(
        usual,
        home=worktree.root,
        readable=(*usual.readable, worktree.root),
        writable=(worktree.root, *for_commits),
        protected=tuple(it for it in usual.protected if it != worktree.shared_git),
    )


def discreet(config: Config, session: Session, origin: Origin, reach: Reach) -> Reach:
    """An owner can name the notes anywhere, but they must not turn up by chance where others read along."""
    return reach if is_in_private(config, session, origin) else reach.hiding(owners_notes(config))


def in_workspaces(config: Config, *names: str) -> list[Path]:
    workspaces = dict.fromkeys(real(agent.workspace) for agent in config.agents_by_id.values())
    return [workspace / name for workspace in workspaces for name in names]


def trusted_folders(config: Config) -> list[Path]:
    """Where a coding agent on the host may obey what it finds."""
    return [real(expand(it, os.environ, beside=config.path.parent)) for it in config.acp.trusted_folders]


def owners_notes(config: Config) -> list[Path]:
    """`MEMORY.md`, the daily notes that OpenClaw keeps beside it, and histories that may hold them."""
    notes: list[Path] = []
    for memory in in_workspaces(config, MEMORY):
        notes += (memory, daily := memory.with_name("memory"))
        if ((stamp := stamp_of(memory)) and stamp.size) or _has_entries(daily):
            notes += (folder / GIT for folder in memory.parents)
    return notes


def _has_entries(folder: Path) -> bool:
    with suppress(OSError), os.scandir(folder) as entries:
        return any(entries)
    return False


def folders_of(config: Config, session: Session, origin: Origin) -> Reach:
    """The folders of the session's audience, before anything in them is guarded."""
    route, agent = decode_route(origin.route), agent_of(config, session)
    audience, access = audience_of(config, session, origin), workspace_access(agent)
    home, workspace = real(audience.folder), real(agent.workspace)
    skills = () if (workspace / SKILLS).is_symlink() else (workspace / SKILLS,)
    if access == "none":
        return Reach(home, (home, *skills), (home,))
    writable = [home]
    if route.channel == SCRIPT:
        writable.insert(0, home := real(Path(route.folder)) if route.folder else workspace)
    if route.is_direct and config.is_owner(origin.asker):
        writable.append(workspace)
    server = [real(audience.server.folder)] if audience.server else []
    saved = real(of_conversation(config, agent.id, session.root_key).folder)
    readable = tuple(dict.fromkeys((*writable, *server, *skills, saved)))
    changeable = () if access == "ro" else tuple(it for it in readable if it in writable and it != saved)
    shared = next((it for it in (*server, workspace) if it in readable and it != home), None)
    beside = Beside(home, shared, shared == workspace) if shared and route.channel != SCRIPT else None
    return Reach(home, readable, changeable, beside=beside)


def _guarded(config: Config, session: Session, origin: Origin, reach: Reach) -> Reach:
    agent_dirs = (agent.agent_dir for agent in config.agents_by_id.values())
    own = (config.state_dir, config.path, *config.sources.stamps, *agent_dirs)
    reach = reach.hiding(real(path.parent) / path.name for path in own)
    if decode_route(origin.route).guild:
        reach = reach.hiding(config.places.unsorted)
    outermost = tuple(it for it in reach.hidden if not _deepest_above(it.parent, reach.hidden))
    reach = replace(reach, hidden=outermost)
    if config.is_owner(origin.asker):
        # What it read would stay in a conversation that others can question.
        return reach.hiding(owners_notes(config)) if admits_others(config, session, origin) else reach
    shaping = (*prompt_paths(config), *in_workspaces(config, GIT))
    reach = reach.protecting(trusted := trusted_folders(config))
    reach = replace(reach, writable=tuple(it for it in reach.writable if not _deepest_above(it, trusted)))
    return replace(reach.hiding(owners_notes(config)).protecting(shaping), may_change_git=False)


def prompt_paths(config: Config) -> list[Path]:
    """The files and folders that prompts are made of."""
    return [*in_workspaces(config, *PROMPT_FILES, SKILLS), *linked_skills(config)]


def linked_skills(config: Config) -> list[Path]:
    """Where links in `skills/` lead, even if nothing is there yet."""
    folders = (it for skills in in_workspaces(config, SKILLS) for it in skills.glob("*"))
    return [real(it) for folder in folders for it in (folder, folder / "SKILL.md") if it.is_symlink()]


def _deepest_above(path: Path, folders: Iterable[Path]) -> Path | None:
    return max(filter(path.is_relative_to, folders), key=lambda it: len(it.parts), default=None)


def _is_guarded(path: Path, root: Path, guarded: Iterable[Path]) -> bool:
    """Looks from the path up to its root. Case is ignored, as some file systems ignore it."""
    steps = (path, *path.parents[: len(path.parts) - len(root.parts)])
    return not identities(guarded).isdisjoint(identities(steps))


def identities(paths: Iterable[Path]) -> set[str | tuple[int, int]]:
    """What each is known by: its name without case, and its inode, which a hard link shares."""
    found: set[str | tuple[int, int]] = set()
    for path in paths:
        found.add(str(path).casefold())
        with suppress(OSError):
            status = path.stat()
            found.add((status.st_dev, status.st_ino))
    return found

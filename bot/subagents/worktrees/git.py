"""The bot's own git calls. A repository can name programs to run, so they are sandboxed where possible."""

import asyncio
import glob
import io
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol
from uuid import uuid4

from bot.config.config import Config
from bot.core.amounts import duration
from bot.core.errors import Refused, UserError
from bot.core.holdings import Holdings
from bot.core.markdown import shorten
from bot.host import processes, sandbox
from bot.host.resources import Resources
from bot.sessions import folders
from bot.sessions.choices import agent_of, is_sandboxed
from bot.sessions.folders import DRAFT_PREFIX
from bot.sessions.reach import GIT, Reach, owners_notes, reach_of_place
from bot.sessions.worktree_paths import Worktree
from storage.store import Store
from storage.tables import Origin, Session

LONGEST_SECONDS = 300
LARGEST_DIFF = 8 * 1024**2  # every Discord server takes that

_SETTINGS = {
    "core.hooksPath": "/dev/null",
    "core.fsmonitor": "false",
    "core.safecrlf": "false",
    "protocol.allow": "never",
    "user.name": "Threadwright",
    "user.email": "threadwright@localhost",
}


class Surroundings(Protocol):
    config: Config
    store: Store
    holdings: Holdings


@dataclass(frozen=True, slots=True)
class Git:
    """It is told all its folders, so it follows no `.git` or `commondir` file, which a child can change."""

    shared: Path
    folder: Path
    files: Path
    reach: Reach | None  # None on the host
    resources: Resources  # a filter may be anybody's
    notes: Sequence[str]  # as patterns
    index: Path | None = None

    def at(self, folder: Path, files: Path) -> "Git":
        return replace(self, folder=folder, files=files)

    async def snapshot(self) -> str:
        """The tree of all files that are neither ignored nor notes. What is staged stays as it is."""
        scratch = replace(self, index=(index := self.folder / f"index-{uuid4().hex}"))
        # The index knows which files are unchanged, so that those are not read. Git never writes it in place.
        with suppress(OSError), folders.entered(self.folder) as here:
            os.link("index", index.name, src_dir_fd=here, dst_dir_fd=here, follow_symlinks=False)
        try:
            await scratch.text("read-tree", "--reset", "HEAD")
            left_out = (f":(top,glob,exclude){it}" for it in (f"**/{DRAFT_PREFIX}*", *self.notes))
            await scratch.text("add", "--all", "--", ":/", *left_out)
            return await scratch.text("write-tree")
        finally:
            index.unlink(missing_ok=True)

    async def text(self, *arguments: str) -> str:
        return (await self.output(*arguments)).decode().strip()

    async def output(self, *arguments: str) -> bytes:
        settings = _SETTINGS if self.reach else _SETTINGS | await self._without_filters()
        return await self._run(arguments, settings)

    async def _without_filters(self) -> dict[str, str]:
        names = await self._run(("config", "--list", "--name-only"), _SETTINGS)
        lines = names.decode(errors="surrogateescape").split("\n")
        return {name: "" for name in lines if name.startswith("filter.")}

    async def _run(self, arguments: Sequence[str], settings: Mapping[str, str]) -> bytes:
        argv = ["env", *self._variables(settings), "git", *arguments]
        if self.reach:
            is_shown = any(map(self.files.is_relative_to, self.reach.readable))
            reach = (
                self.reach if is_shown else replace(self.reach, readable=(*self.reach.readable, self.files))
            )
            argv = await asyncio.to_thread(sandbox.wrap, argv, reach, workdir=self.files)
        try:
            ending, _, complaint = await processes.run(
                argv,
                cwd=self.files,
                seconds=LONGEST_SECONDS,
                into=(printed := io.BytesIO()),
                printed_bytes=LARGEST_DIFF,
                guards=[self.resources.applied] if self.reach else [],
            )
        except OSError as error:
            raise UserError(f"git cannot be run in {self.files}: {error.strerror}.") from None
        if ending == "output" or printed.tell() > LARGEST_DIFF:
            raise UserError(f"The changes are over {LARGEST_DIFF / 1024**2:g} MiB. Remove or ignore files.")
        if ending == "timeout":
            raise UserError(f"git {arguments[0]} took over {duration(LONGEST_SECONDS)}.")
        if ending != 0:
            raise UserError(f"git {arguments[0]} failed: {shorten(complaint, 300) or ending}")
        return printed.getvalue()

    def _variables(self, settings: Mapping[str, str]) -> list[str]:
        variables = [f"GIT_COMMON_DIR={self.shared}", f"GIT_DIR={self.folder}", f"GIT_WORK_TREE={self.files}"]
        variables += [f"GIT_INDEX_FILE={self.index}"] if self.index else []
        for number, (key, value) in enumerate(settings.items()):
            variables += [f"GIT_CONFIG_KEY_{number}={key}", f"GIT_CONFIG_VALUE_{number}={value}"]
        return [*variables, f"GIT_CONFIG_COUNT={len(settings)}"]


async def git_for(bot: Surroundings, session: Session, origin: Origin, worktree: Worktree) -> Git:
    if not shutil.which("git"):
        raise UserError("git is not installed, so there are no worktrees.")
    config, place = bot.config, reach_of_place(bot.config, session, origin)
    resources = Resources(
        bot.holdings, config.tools.exec, config.state_dir, [worktree.root, worktree.shared_git]
    )
    notes = list(_patterns_of_notes(config, worktree.repository))
    if not (why := await sandbox.why_unusable(bot.holdings)):
        return Git(
            worktree.shared_git,
            worktree.own_git,
            worktree.root,
            _reach_of_git(config, place, worktree),
            resources,
            notes,
        )
    if is_sandboxed(agent_of(config, session), session.key) or not config.is_owner(origin.asker):
        raise Refused(f"A worktree needs the sandbox for this request, and {why}. Leave out worktree.")
    if any(path.is_relative_to(worktree.repository) for path in place.hidden):
        raise Refused(f"The repository holds the bot's own files, and {why}. Leave out worktree.")
    return Git(worktree.shared_git, worktree.own_git, worktree.root, None, resources, notes)


def _reach_of_git(config: Config, place: Reach, worktree: Worktree) -> Reach:
    """A filter that runs for an owner may be anybody's, so it sees no more than anybody could."""
    # The working folder is shown, and not just the repository, which a command could swap for a link.
    around = tuple(filter(worktree.repository.is_relative_to, place.readable))
    # If its history may hold the notes, only an owner gets this far, and no sandbox can name a filter there.
    hidden = (
        *place.hidden,
        *(it for it in owners_notes(config) if it.exists() and it != worktree.shared_git),
    )
    return Reach(worktree.root, around, (worktree.root, worktree.shared_git)).hiding(hidden)


def _patterns_of_notes(config: Config, repository: Path) -> Iterator[str]:
    for path in owners_notes(config):
        if path.is_relative_to(repository) and path.name != GIT:
            # Never a plain name, for which `git add` fails if the file is also ignored.
            plain = glob.escape(str(path.relative_to(repository)))
            yield from (f"{plain[:-1]}[{plain[-1]}]{below}" for below in ("", "/**"))

"""What is known of a worktree. It is a file, since the worktree outlasts the rows of a deleted session."""

import asyncio
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import orjson

from bot.sessions import folders
from bot.sessions.worktree_paths import Worktree


@dataclass(slots=True)
class Record:
    worktree: Worktree
    session_key: str
    base: str = ""  # the commit that it started from, once it is whole
    kept: bool = False  # past its session's archiving, because its changes could not be saved

    @classmethod
    def read(cls, path: Path) -> Self | None:
        try:
            repository, *facts = orjson.loads(path.read_bytes())
        except FileNotFoundError:
            return None
        return cls(Worktree(path.with_suffix(""), Path(repository)), *facts)

    async def update(self, *, base: str = "", kept: bool = False) -> None:
        self.base, self.kept = base or self.base, kept
        facts = [str(self.worktree.repository), self.session_key, self.base, self.kept]
        await asyncio.to_thread(folders.replace_file, self.worktree.record, orjson.dumps(facts))

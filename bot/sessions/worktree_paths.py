"""Where a session's git worktree is: under the state folder, which no other run can reach."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from bot.config.config import Config
from storage.tables import Session, Task

RECORDS = "agents/*/worktrees/*.json"
ARCHIVES = "agents/*/archived/*"


@dataclass(frozen=True, slots=True)
class Worktree:
    root: Path
    repository: Path

    @property
    def shared_git(self) -> Path:
        return self.repository / ".git"

    @property
    def own_git(self) -> Path:
        """Its HEAD and its index."""
        return self.shared_git / "worktrees" / self.root.name

    @property
    def record(self) -> Path:
        """Beside the root, where the child cannot change it."""
        return self.root.with_suffix(".json")

    @property
    def archive(self) -> Path:
        """Holds what its diff left out, each time that it was archived."""
        return self.root.parent.with_name("archived") / self.root.name


def new_root(config: Config, session: Session) -> Path:
    state = Path(os.path.realpath(config.state_dir))
    return state / "agents" / session.agent_id / "worktrees" / session.key.rpartition(":")[2]


def worktree_of(config: Config, session: Session) -> Worktree | None:
    """Its own, or the one that it shares with its requester."""
    if session.worktree_of:
        folder, roots = Path(session.folder), new_root(config, session).parent
        if root := next((it for it in (folder, *folder.parents) if it.parent == roots), None):
            return Worktree(root, Path(session.worktree_of))
    return None


def own_worktree(config: Config, session: Session) -> Worktree | None:
    worktree = worktree_of(config, session)
    return worktree if worktree and worktree.root == new_root(config, session) else None


def diff_name(task: Task) -> str:
    """The id keeps tasks of one name apart."""
    name = task.name or "-".join(re.findall(r"[a-z0-9]+", task.label.lower())[:5])[:40] or "changes"
    return f"diffs/{name}-{task.id[:8]}.diff"

"""Where a child works. All is checked at the spawn, while its requester can still choose otherwise."""

from pathlib import Path

from bot.core.errors import Refused, UserError
from bot.core.markdown import shorten
from bot.core.quoting import RUNTIME
from bot.sessions.choices import agent_of, is_sandboxed
from bot.sessions.reach import Reach, reach_of, reach_of_place, real
from bot.sessions.worktree_paths import Worktree, new_root, own_worktree, worktree_of
from bot.subagents.caller import Caller
from storage import sessions
from storage.tables import Session
from storage.transaction import Transaction

_IN_A_WORKTREE = (
    "It is in a git worktree of your own. Use relative paths. "
    "What you change is handed over as a diff when you finish; you need not commit."
)


def check_sandbox(caller: Caller, child: Session, *, required: bool) -> None:
    if is_sandboxed(agent_of(caller.config, child), child.key):
        return
    why = f"the agent {child.agent_id} is not sandboxed (its `sandbox.mode` is not all or non-main)"
    if is_sandboxed(caller.agent, caller.session.key):
        raise Refused(f"A sandboxed session can only spawn sandboxed ones, and {why}. Use another agent.")
    if required:
        raise Refused(f"A sandbox is required, but {why}. Use another agent, or tell the user.")


def place(tx: Transaction, caller: Caller, child: Session, cwd: str | None, *, in_worktree: bool) -> Session:
    requester = caller.session
    if child.agent_id == requester.agent_id and requester.folder:
        child = sessions.move(tx, child, requester.folder, requester.worktree_of)
    if not (cwd or in_worktree):
        return child
    reach, shared = reach_of(caller.config, child, caller.origin), worktree_of(caller.config, child)
    folder = reach.locate(cwd or ".")
    if cwd and not folder.is_dir():
        raise UserError(f"cwd {shorten(cwd, 200)} is not a folder. Paths start in {reach.home}.")
    if in_worktree:
        repository, inside = _in_repository(
            reach_of_place(caller.config, child, caller.origin), folder, shared
        )
        return sessions.move(tx, child, str(new_root(caller.config, child) / inside), str(repository))
    if shared and not folder.is_relative_to(shared.root):
        raise Refused("You work in a worktree. Give a cwd inside it, or add worktree: true.")
    return sessions.move(tx, child, str(folder), child.worktree_of)


def briefing(caller: Caller, child: Session) -> str:
    """This is not in the system prompt, so that siblings in different folders share a provider's cache."""
    if not child.folder:
        return ""
    told = f"\n\n{RUNTIME} Your working folder: {reach_of(caller.config, child, caller.origin).home}"
    return f"{told}\n{RUNTIME} {_IN_A_WORKTREE}" if own_worktree(caller.config, child) else told


def _in_repository(reach: Reach, folder: Path, shared: Worktree | None) -> tuple[Path, Path]:
    """The repository that holds the folder, and the way from its top to the folder."""
    if shared and folder.is_relative_to(shared.root):
        return shared.repository, folder.relative_to(shared.root)
    if not reach.writable:
        raise Refused("No folder can be changed here (`sandbox.workspaceAccess`), so there are no worktrees.")
    roots = (*reach.readable, *reach.writable)
    within = (it for it in (folder, *folder.parents) if any(map(it.is_relative_to, roots)))
    if not (top := next((it for it in within if _is_repository(it)), None)):
        raise UserError(f"{folder} is in no git repository. Give one as cwd, or leave out worktree.")
    if real(git := top / ".git") != git or not git.is_dir():
        raise UserError(f"{top} is a submodule or a linked worktree. Give a main repository as cwd.")
    if not any(map(top.is_relative_to, reach.writable)):
        raise Refused(
            f"{top} is read-only here, and a worktree writes to its repository. "
            f"Clone it into {reach.writable[0]} with `git clone`, and give the clone as cwd."
        )
    reach.locate(str(top), writing=True)  # git keeps a worktree's commits in the repository
    try:
        reach.locate(str(git))
    except Refused:
        raise Refused(f"The history of {top} is private. Give another repository as cwd.") from None
    return top, folder.relative_to(top)


def _is_repository(folder: Path) -> bool:
    """An empty `.git` is only the sandbox's stand-in."""
    return (folder / ".git").is_file() or (folder / ".git/HEAD").exists()

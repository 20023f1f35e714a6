"""`threadwright tasks --watch`: the work in hand, as a live tree."""

from collections.abc import Sequence

from rich.console import Console
from rich.live import Live
from rich.text import Text
from rich.tree import Tree

from bot.cli.printing import plain
from bot.core.amounts import counted, duration
from bot.core.errors import WrongUsage
from bot.sessions.approvals.wording import WAITING
from bot.subagents.views import TaskView
from storage import tasks
from storage.database import snapshots
from storage.location import Location
from storage.tables import Task
from storage.transaction import Transaction

PAUSE_SECONDS = 0.5
LINGER_SECONDS = 60  # how long a task stays after it has ended

_COLOURS = {"queued": "dim", "running": "cyan", "waiting": "yellow", "succeeded": "green", "cancelled": "dim"}


def watch(store: Location) -> None:
    if not (console := Console()).is_terminal:
        raise WrongUsage("--watch needs a terminal. A script can call `threadwright tasks --json`.")
    with Live(console=console, auto_refresh=False) as live, snapshots(store, PAUSE_SECONDS) as reads:
        for tx in reads:
            live.update(draw(tx, console.height), refresh=True)


def draw(tx: Transaction, most: int) -> Tree:
    unfinished = tasks.all_unfinished(tx)
    shown = [*unfinished, *tasks.ended_since(tx, tx.now - LINGER_SECONDS)][:most]
    tree = Tree(Text(f"{counted(len(unfinished), 'task')} in hand", "bold"))
    _add_branches(tx, tree, sorted(shown, key=lambda task: (task.created_at, task.sequence)))
    return tree


def _add_branches(tx: Transaction, tree: Tree, oldest_first: Sequence[Task]) -> None:
    branches: dict[str, Tree] = {}
    for task in oldest_first:
        if task.requester_key not in branches:
            branches[task.requester_key] = tree.add(Text(plain(task.requester_key)))
        branches[task.child_key] = branches[task.requester_key].add(_line(TaskView.load(tx, task), tx.now))


def _line(view: TaskView, now: float) -> Text:
    """As `Text`, in which rich looks for no markup."""
    task, reason = view.task, view.activity.wait_reason
    taken = duration((task.ended_at or now) - (task.started_at or task.created_at))
    held = WAITING if view.activity.awaits_approval else reason and f"waiting ({plain(reason)})"
    return Text.assemble(
        (held, "yellow") if held else (task.status, _COLOURS.get(task.status, "red")),
        f" #{task.number} {plain(task.label)} ",
        (f"{taken} {task.id}", "dim"),
        no_wrap=True,
        overflow="ellipsis",
    )

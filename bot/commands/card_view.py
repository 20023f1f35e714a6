"""A live card: a line or two for each task, and buttons for them all."""

from collections.abc import Mapping, Sequence

from bot.commands import task_views
from bot.core.amounts import dollars, duration
from bot.core.channel import Button, Content
from bot.core.markdown import escape, inline_code, shorten
from bot.sessions.speech import bound_stage
from bot.subagents.completions import runtime
from storage import runs, tasks
from storage.tables import Task
from storage.transaction import Transaction

LONGEST_CARD = 1900
MOST_LINKS = 5


def draw_card(
    tx: Transaction, card_id: str, shown: Sequence[Task], activities: Mapping[str, Sequence[str]]
) -> Content:
    lines: list[str] = []
    for task in shown:
        line = _lines(tx, task, activities.get(task.id, ()))
        if sum(map(len, lines)) + len(lines) + len(line) > LONGEST_CARD:
            lines.append(f"-# {len(shown) - len(lines)} more are in `/subagents list`.")
            break
        lines.append(line)
    buttons = [Button("Log", "log", card_id)]
    if any(task.ended_at is None for task in shown):
        buttons[:0] = [Button("Stop", "stop", card_id), Button("Steer", "steer", card_id)]
    in_threads = [(task, stage) for task in shown if (stage := bound_stage(tx, task.child_key))]
    for task, stage in in_threads[:MOST_LINKS]:
        label = "Open thread" if len(shown) == 1 else f"Open thread #{task.number}"
        buttons.append(Button(label, "link", stage.route.link))
    return Content("\n".join(lines) or "These tasks are no longer on record.", tuple(buttons))


def _lines(tx: Transaction, task: Task, tools: Sequence[str]) -> str:
    details = [_activity(tx, task, tools)]
    if task.ended_at is not None:
        details.append(duration(runtime(task, tx.now)))
    elif task.started_at is not None:
        details.append(f"started <t:{int(task.started_at)}:R>")  # Discord keeps this current without edits
    if (cost := runs.cost_of_task(tx, task)).usd:
        details.append(dollars(cost.usd, cost.unpriced_calls))
    elif cost.unpriced_calls:
        details.append("cost unknown")
    title = f"{task_views.MARKS[task.status]} `#{task.number}` **{escape(shorten(task.label, 48))}**"
    return f"{title}\n-# {' · '.join(details)}"


def _activity(tx: Transaction, task: Task, tools: Sequence[str]) -> str:
    match task.status:
        case "running" if tools:
            return f"Using {', '.join(inline_code(name) for name in tools[:2])}"
        case "running":
            return "Thinking"
        case "waiting":
            return f"Waiting for {len(tasks.unfinished_children(tx, task.child_key))} of its own"
        case _:
            return task_views.WORDS[task.status].capitalize()

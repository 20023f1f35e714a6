"""A live card: two lines for each sub-agent, and buttons for them all."""

from collections.abc import Mapping, Sequence

from bot.commands import task_views
from bot.core.amounts import counted, dollars, duration
from bot.core.channel import Button, Content
from bot.core.markdown import escape, inline_code, shorten
from bot.core.routes import Route, decode_route
from bot.sessions.approvals.wording import WAITING
from bot.sessions.retries import can_retry
from bot.sessions.speech import bound_stage, is_bound_at
from bot.subagents import targets
from bot.subagents.views import MAX_LISTED, TaskView
from storage import cards, runs, tasks
from storage.tables import Card, Task
from storage.transaction import Transaction

LONGEST_CARD = 2000
MOST_LINKS = 5
LONG_LIST = 5  # past this, no label may wrap on a phone

_DETAILS = "\n-# "
# The longest label and tool name. A card takes the first of these with which it fits.
_WIDTHS = ((40, 40), (24, 24), (18, 18), (12, 12), (6, 8))


def draw_card(
    tx: Transaction, card: Card, on_card: Sequence[Task], activities: Mapping[str, Sequence[str]]
) -> Content:
    # Only tasks that have ended can be too many, and the oldest of those make way.
    current = targets.one_per_child(on_card)
    kept = sorted(current, key=lambda task: (task.ended_at is None, task.number))[-MAX_LISTED:]
    shown = sorted(kept, key=lambda task: task.number)
    views = [TaskView.load(tx, task) for task in shown]
    figures = [_figures(tx, view) for view in views]
    for longest_label, longest_tool in _WIDTHS if len(shown) <= LONG_LIST else _WIDTHS[1:]:
        lines = [
            _title(view.task, longest_label)
            + _DETAILS
            + " · ".join([_activity(tx, view, activities.get(view.task.id, ()), longest_tool), *its_figures])
            for view, its_figures in zip(views, figures, strict=True)
        ]
        if len(text := "\n".join([*_heading(current), *lines])) <= LONGEST_CARD:
            break
    return Content(text or "These tasks are no longer on record.", _buttons(tx, card, shown))


def is_plain_talk(tx: Transaction, card: Card, on_card: Sequence[Task]) -> bool:
    """Whether a sub-agent is only writing a reply in the card's own place, where its draft shows that."""
    if len(on_card) != 1 or not is_bound_at(tx, on_card[0].child_key, decode_route(card.route)):
        return False
    run = runs.live(tx, on_card[0].child_key)
    return run is not None and run.task_id == on_card[0].id and run.steps <= 1


def lists_several(card_text: str) -> bool:
    return card_text.count(_DETAILS) > 1


def _heading(on_card: Sequence[Task]) -> list[str]:
    ended = sum(task.ended_at is not None for task in on_card)
    progress = f" · {ended} ended" if 0 < ended < len(on_card) else ""
    return [counted(len(on_card), "sub-agent") + progress] if len(on_card) > 1 else []


def _buttons(tx: Transaction, card: Card, shown: Sequence[Task]) -> tuple[Button, ...]:
    buttons = [Button("Log", "log", card.id)]
    if any(task.ended_at is None for task in shown):
        buttons[:0] = [Button("Stop", "stop", card.id), Button("Steer", "steer", card.id)]
    if any(can_retry(tx, task) for task in shown):
        buttons.append(Button("Retry", "retry", f"card/{card.id}"))
    here = decode_route(card.route).place
    in_threads = [(task, it) for task in shown if (it := _thread_of(tx, task)) and it.place != here]
    for task, thread in in_threads[:MOST_LINKS]:
        label = "Open thread" if len(shown) == 1 else f"Open thread #{task.number}"
        buttons.append(Button(label, "link", thread.link))
    return tuple(buttons)


def _thread_of(tx: Transaction, task: Task) -> Route | None:
    if stage := bound_stage(tx, task.child_key):
        return stage.route
    left = cards.thread_left_by(tx, task) if task.ended_at is not None else None
    return decode_route(left.route) if left else None


def _title(task: Task, longest: int) -> str:
    return f"{task_views.MARKS[task.status]} `#{task.number}` **{escape(shorten(task.label, longest))}**"


def _figures(tx: Transaction, view: TaskView) -> list[str]:
    task, figures = view.task, []
    if task.ended_at is not None:
        figures.append(duration(view.runtime))
    elif task.started_at is not None:
        figures.append(f"started <t:{int(task.started_at)}:R>")  # Discord keeps this current without edits
    if (cost := cards.cost_with_descendants(tx, task)).usd:
        figures.append(dollars(cost.usd, cost.unpriced_calls))
    elif cost.unpriced_calls:
        figures.append("cost unknown")
    return figures


def _activity(tx: Transaction, view: TaskView, tools: Sequence[str], longest_tool: int) -> str:
    task = view.task
    match task.status:
        case "running" if view.activity.awaits_approval:
            return WAITING.capitalize()
        case "queued" | "running" | "waiting" if reason := view.activity.wait_reason:
            return f"Waiting: {task_views.without_quote(reason, 2 * longest_tool)}"
        case "running" if tools:
            return f"Using {inline_code(shorten(', '.join(tools), longest_tool))}"
        case "running":
            return "Thinking"
        case "waiting":
            return f"Waiting for {counted(len(tasks.unfinished_children(tx, task.child_key)), 'sub-agent')}"
        case _:
            return targets.STATES[task.status].capitalize()

"""Renders the views of tasks as chat text, laid out for a small screen."""

from collections.abc import Iterator

from bot.core.amounts import counted, dollars, duration, tokens
from bot.core.markdown import escape, excerpt, inline_code, shorten
from bot.core.media import split_media
from bot.sessions.worktree_paths import diff_name
from bot.subagents import targets
from bot.subagents.completions import title
from bot.subagents.views import SubagentList, TaskDetails, TaskView
from storage.spend import Cost
from storage.tables import Task

MARKS = {
    "queued": "⏳",
    "running": "🔄",
    "waiting": "⏸️",
    "succeeded": "✅",
    "failed": "❌",
    "timed_out": "⌛",
    "cancelled": "⏹️",
    "lost": "❔",
}
_UNDELIVERED = {"pending": "The result is not delivered yet.", "failed": "The result could not be delivered."}


def state(view: TaskView) -> str:
    if reason := view.activity.wait_reason:
        return f"waiting, because {without_quote(reason, 200)}"
    return view.activity.waiting or targets.STATES[view.task.status]


def without_quote(reason: str, longest: int) -> str:
    """Returns why a run waits, without the provider's words, which change with each try."""
    return escape(shorten(reason.partition(' ("')[0], longest))


def headline(task: Task) -> str:
    """The mark leads, so that a list of these can be scanned down its edge."""
    return f"{MARKS[task.status]} {title(task)}"


def usage(cost: Cost) -> str:
    price = dollars(cost.usd, cost.unpriced_calls)
    used = tokens(cost.total_tokens)
    return f"{used} tokens · {'cost unknown' if price == 'unknown' else price}"


def why_it_ended(view: TaskView) -> list[str]:
    return [] if view.error is None else [f"**Why it ended:** {excerpt(view.error, 300)}"]


def tree(subagents: SubagentList, depth: int = 0) -> Iterator[str]:
    """Yield two lines for each sub-agent, followed by those of its descendants."""
    indent = "\u2003" * depth  # Discord drops ordinary spaces at the start of a line
    for it in subagents.shown:
        task = it.current.task
        queued = f", {counted(it.queued_follow_ups, 'follow-up')} queued" if it.queued_follow_ups else ""
        facts = (
            state(it.current) + queued,
            escape(task.model),
            counted(it.task_count, "task") if it.task_count > 1 else "",
            duration(it.runtime),
            usage(it.cost),
        )
        yield f"{indent}└ {headline(task)}" if depth else headline(task)
        yield f"-# {indent}{' · '.join(filter(None, facts))}"
        yield from tree(it.children, depth + 1)
    if subagents.omitted:
        yield f"-# {indent}… and {subagents.omitted} more"


def details(shown: TaskDetails) -> str:
    """Render the task and its result first, and what only an admin needs last, in small print."""
    view, task = shown.view, shown.view.task
    lines = [
        headline(task),
        f"-# {state(view)} · {escape(task.model)} · {duration(view.runtime)} · {usage(shown.cost)}",
        f"**Task:** {excerpt(task.text, 300)}",
        *why_it_ended(view),
    ]
    if view.result is not None:
        lines.append(f"**Result:** {excerpt(split_media(view.result)[0], 500) or 'only files'}")
    if task.diff:
        lines.append(f"**Diff:** {inline_code(diff_name(task))}")
    if task.ended_at is not None and view.delivery.status in _UNDELIVERED:
        lines.append(f"⚠️ {_UNDELIVERED[view.delivery.status]} {view.delivery.error}".strip())
    moments = (
        ("Asked", task.created_at, "f"),
        ("started", task.started_at, "T"),
        ("ended", task.ended_at, "T"),
    )
    times = (f"{what} <t:{int(when)}:{style}>" for what, when, style in moments if when is not None)
    lines += ["", f"-# {', '.join(times)}" + (" · archived" if shown.is_archived else "")]
    ids = {
        **({"Name": task.name} if task.name else {}),
        "Run id": task.id,
        "Session": task.child_key,
        "Transcript": f"<state>/{shown.transcript_file}",
    }
    return "\n".join([*lines, *(f"-# {name} {inline_code(value)}" for name, value in ids.items())])

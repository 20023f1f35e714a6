"""Tasks, laid out for a small screen."""

from collections.abc import Iterator, Sequence

from bot.core.amounts import counted, dollars, duration, tokens
from bot.core.markdown import escape, excerpt, inline_code, shorten
from bot.core.media import split_media
from bot.sessions.approvals.wording import WAITING
from bot.sessions.worktree_paths import diff_name
from bot.subagents import targets
from bot.subagents.completions import runtime, title
from bot.subagents.records import delivery_of
from storage import approvals, runs, sessions, transcripts
from storage.spend import Cost
from storage.tables import Task
from storage.transaction import Transaction

MOST_LISTED = 20  # as many as can be unfinished
MOST_NESTED = 5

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


def state(tx: Transaction, task: Task) -> str:
    if task.ended_at is None and (reason := runs.wait_reason(tx, task.child_key, task.id)):
        return f"waiting, because {without_quote(reason, 200)}"
    return WAITING if approvals.hold_up(tx, task) else targets.STATES[task.status]


def without_quote(reason: str, longest: int) -> str:
    """Returns why a run waits, without the provider's words, which change with each try."""
    return escape(shorten(reason.partition(' ("')[0], longest))


def headline(task: Task) -> str:
    """The mark leads, so that a list of these can be scanned down its edge."""
    return f"{MARKS[task.status]} {title(task)}"


def usage(cost: Cost) -> str:
    price = dollars(cost.usd, cost.unpriced_calls)
    used = tokens(cost.input_tokens + cost.output_tokens)
    return f"{used} tokens · {'cost unknown' if price == 'unknown' else price}"


def rows(tx: Transaction, requester_key: str) -> list[list[Task]]:
    """Returns each listed sub-agent's tasks, led by the one that stands for it."""
    listed = targets.listed(tx, requester_key)
    leading = {task.child_key: task for task in targets.one_per_child(listed)}
    grouped = {task.child_key: [leading[task.child_key]] for task in listed}
    for task in listed:
        if task is not leading[task.child_key]:
            grouped[task.child_key].append(task)
    return list(grouped.values())


def _figures(tx: Transaction, row: Sequence[Task]) -> str:
    cost = Cost(*map(sum, zip(*(runs.cost_of_task(tx, task) for task in row), strict=True)))
    several = f"{counted(len(row), 'task')} · " if len(row) > 1 else ""
    return f"{several}{duration(sum(runtime(task, tx.now) for task in row))} · {usage(cost)}"


def why_it_ended(task: Task) -> list[str]:
    ended_early = task.ended_at is not None and task.status != "succeeded"
    return [f"**Why it ended:** {excerpt(task.result, 300)}"] if ended_early else []


def tree(tx: Transaction, requester_key: str, depth: int = 0) -> Iterator[str]:
    """A requester's sub-agents, each followed by its descendants."""
    indent = "\u2003" * depth  # Discord drops ordinary spaces at the start of a line
    listed, most = rows(tx, requester_key), MOST_NESTED if depth else MOST_LISTED
    for task, *others in listed[:most]:
        yield f"{indent}└ {headline(task)}" if depth else headline(task)
        queued = sum(it.ended_at is None for it in others)
        more = f", {counted(queued, 'follow-up')} queued" if queued else ""
        yield f"-# {indent}{state(tx, task)}{more} · {escape(task.model)} · {_figures(tx, [task, *others])}"
        yield from tree(tx, task.child_key, depth + 1)
    if len(listed) > most:
        yield f"-# {indent}… and {len(listed) - most} more"


def details(tx: Transaction, task: Task) -> str:
    """The task and its result come first, and what only an admin needs comes last, in small print."""
    child = sessions.get(tx, task.child_key)
    delivery, refusal = delivery_of(tx, task)
    lines = [
        headline(task),
        f"-# {state(tx, task)} · {escape(task.model)} · {_figures(tx, [task])}",
        f"**Task:** {excerpt(task.text, 300)}",
        *why_it_ended(task),
    ]
    if task.status == "succeeded":
        lines.append(f"**Result:** {excerpt(split_media(task.result)[0], 500) or 'only files'}")
    if task.diff:
        lines.append(f"**Diff:** {inline_code(diff_name(task))}")
    if task.ended_at is not None and delivery in _UNDELIVERED:
        lines.append(f"⚠️ {_UNDELIVERED[delivery]} {refusal}".strip())
    moments = (
        ("Asked", task.created_at, "f"),
        ("started", task.started_at, "T"),
        ("ended", task.ended_at, "T"),
    )
    times = (f"{what} <t:{int(when)}:{style}>" for what, when, style in moments if when is not None)
    lines += ["", f"-# {', '.join(times)}" + (" · archived" if child.archived_at else "")]
    ids = {
        **({"Name": task.name} if task.name else {}),
        "Run id": task.id,
        "Session": child.key,
        "Transcript": f"<state>/{transcripts.get(tx, child.id).file}",
    }
    return "\n".join([*lines, *(f"-# {name} {inline_code(value)}" for name, value in ids.items())])

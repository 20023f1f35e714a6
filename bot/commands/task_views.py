"""Tasks, laid out for a small screen."""

from collections.abc import Iterator, Sequence

from bot.config.config import Config
from bot.core.amounts import counted, dollars, duration, tokens
from bot.core.markdown import escape, inline_code, shorten
from bot.sessions.approvals.wording import WAITING
from bot.subagents import targets
from bot.subagents.completions import runtime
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
WORDS = {
    "queued": "queued",
    "running": "running",
    "waiting": "waiting",
    "succeeded": "done",
    "failed": "failed",
    "timed_out": "timed out",
    "cancelled": "stopped",
    "lost": "lost in a restart",
}
_DELIVERY = {
    "pending": "not delivered yet",
    "delivered": "delivered",
    "failed": "could not be delivered",
    "not_applicable": "nothing to deliver",
}


def title(task: Task) -> str:
    return f"`#{task.number}` **{escape(task.label)}**"


def state(tx: Transaction, task: Task) -> str:
    if task.ended_at is None and (reason := runs.wait_reason(tx, task.child_key, task.id)):
        return f"waiting, because {without_quote(reason, 200)}"
    return WAITING if approvals.hold_up(tx, task) else WORDS[task.status]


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
    """A sub-agent's ended tasks share a row, newest first, or the talk in one thread would fill a list."""
    grouped: dict[str, list[Task]] = {}
    for task in targets.listed(tx, requester_key):
        grouped.setdefault(task.id if task.ended_at is None else task.child_key, []).append(task)
    return list(grouped.values())


def _figures(tx: Transaction, row: Sequence[Task]) -> str:
    cost = Cost(*map(sum, zip(*(runs.cost_of_task(tx, task) for task in row), strict=True)))
    several = f"{counted(len(row), 'task')} · " if len(row) > 1 else ""
    return f"{several}{duration(sum(runtime(task, tx.now) for task in row))} · {usage(cost)}"


def why_it_ended(task: Task) -> list[str]:
    ended_early = task.ended_at is not None and task.status != "succeeded"
    return [f"**Why it ended:** {escape(shorten(task.result, 300))}"] if ended_early else []


def tree(tx: Transaction, requester_key: str, depth: int = 0) -> Iterator[str]:
    """A requester's tasks, each followed by its descendants."""
    indent = "\u2003" * depth  # Discord drops ordinary spaces at the start of a line
    expanded = set()
    listed, most = rows(tx, requester_key), MOST_NESTED if depth else MOST_LISTED
    for task, *earlier in listed[:most]:
        yield f"{indent}└ {MARKS[task.status]} {escape(task.label)}" if depth else headline(task)
        figures = _figures(tx, [task, *earlier])
        yield f"-# {indent}{state(tx, task)} · {escape(task.model)} · {figures}"
        if task.child_key not in expanded:
            expanded.add(task.child_key)
            yield from tree(tx, task.child_key, depth + 1)
    if len(listed) > most:
        yield f"-# {indent}… and {len(listed) - most} more"


def details(tx: Transaction, config: Config, task: Task) -> str:
    child = sessions.get(tx, task.child_key)
    delivery, refusal = delivery_of(tx, task)
    moments = (
        ("Asked", task.created_at, "f"),
        ("started", task.started_at, "T"),
        ("ended", task.ended_at, "T"),
    )
    lines = [
        headline(task),
        f"> {escape(shorten(task.text, 300))}",
        "",
        f"**State:** {state(tx, task)} · {duration(runtime(task, tx.now))}",
        f"**Model:** {escape(task.model)}",
        f"**Used:** {usage(runs.cost_of_task(tx, task))}",
        f"**Result:** {_DELIVERY[delivery]}. {refusal}".strip(),
        *why_it_ended(task),
    ]
    times = (f"{what} <t:{int(when)}:{style}>" for what, when, style in moments if when is not None)
    lines += ["", f"-# {', '.join(times)}"]
    references = {
        **({"Name": task.name} if task.name else {}),
        **({"Diff": task.diff} if task.diff else {}),
        "Run id": task.id,
        "Session": child.key,
        "Session id": child.id,
        "Transcript": f"{config.state_dir}/{transcripts.get(tx, child.id).file}",
        "Cleanup": f"{child.cleanup} (archived)" if child.archived_at else child.cleanup,
    }
    return "\n".join([*lines, *(f"-# {name} {inline_code(value)}" for name, value in references.items())])

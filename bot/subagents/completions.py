"""The words in which tasks are reported: to a requester's model, and to people."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import orjson

from bot.config.config import Config
from bot.core.amounts import counted, dollars, duration
from bot.core.markdown import escape, shorten
from bot.core.quoting import ACTIVE_SUBAGENTS, RUNTIME, SUBAGENT_RESULT, as_data, defuse
from bot.sessions.reach import reach_of
from bot.sessions.worktree_paths import Worktree, diff_name, own_worktree
from bot.subagents.views import TASK_IN_LIST, runtime
from storage import transcripts
from storage.spend import Cost
from storage.tables import Session, Task

LONGEST_RESULT = 16_000
LONGEST_FOR_THE_RECORD = 2000  # of a result that people have already read in its thread
_TASK_IN_RESULT = 200  # characters

_FOR_MODEL = {
    "succeeded": "completed; ready for parent review",
    "failed": "failed",
    "timed_out": "timed out",
    "cancelled": "cancelled",
    "lost": "unknown",
}
_FOR_PEOPLE = {
    "succeeded": "finished",
    "failed": "failed",
    "timed_out": "timed out",
    "cancelled": "was stopped",
    "lost": "was lost in a restart",
}
_TELL_USER = (
    f"{RUNTIME} Check each result. If work remains, carry on. Otherwise tell the user in your normal voice, "
    "without this metadata, or answer exactly NO_REPLY if they need no update."
)
_FINISH_TASK = (
    f"{RUNTIME} Check each result. If work remains, carry on. Otherwise give your own complete result."
)


def for_model(
    config: Config, task: Task, child: Session, reader: Session, cost: Cost, *, in_full: bool = True
) -> str:
    """Returns a task's completion. Ids come after the result, and paths start in the reader's folder."""
    longest = LONGEST_RESULT if in_full else LONGEST_FOR_THE_RECORD
    lines = [
        f"{SUBAGENT_RESULT} #{task.number}, source: {task.source}, label: {_quoted(task.label)}, "
        f"status: {_FOR_MODEL[task.status]}"
    ]
    if task.text != task.label:
        lines.append(f"Task: {_quoted(shorten(task.text, _TASK_IN_RESULT))}")
    lines.append(as_data(task.result[:longest]))
    if len(task.result) > longest:
        lines.append(f"Cut short. Read the rest with sessions_history, skipChars {longest}.")
    if task.started_at is not None and (worktree := own_worktree(config, child)):
        lines.append(_changes(task, worktree, reach_of(config, reader, task).home))
    if child.harness_session:
        lines.append(f"resumeSessionId: {_quoted(shorten(child.harness_session, 200))}")
    tokens = f"{cost.input_tokens} in / {cost.output_tokens} out / {cost.total_tokens} total"
    lines.append(
        f"Stats: runtime {duration(runtime(task, 0))}, "
        f"tokens {'unknown' if child.harness else tokens}, "
        f"est. cost {dollars(cost.usd, cost.unpriced_calls)}, sessionKey {child.key}, sessionId {child.id}, "
        f"transcript <state>/{transcripts.file_of(child.agent_id, child.id)}"
    )
    return "\n".join(lines)


def with_instructions(texts: Iterable[str], requester: Session, left: int) -> str:
    """`left` is the number of results that did not fit beside these."""
    instructions = _FINISH_TASK if requester.depth else _TELL_USER
    if left:
        instructions += (
            f" There was no room for {counted(left, 'more result')}, which you get after your next answer. "
            "So put all that matters of these into that answer, and do not yield."
        )
    return "\n\n".join([*texts, instructions])


def active_block(children: Sequence[Task]) -> str:
    rows = (
        {
            "number": task.number,
            "status": task.status,
            "label": task.label,
            **({"task": shorten(task.text, TASK_IN_LIST)} if task.text != task.label else {}),
            **({"taskName": task.name} if task.name else {}),
            "sessionKey": task.child_key,
            "runId": task.id,
        }
        for task in children
    )
    return f"{ACTIVE_SUBAGENTS}\n" + as_data("\n".join(orjson.dumps(row).decode() for row in rows))


def excerpts_of(text: str) -> set[str]:
    """Returns each form in which a requester's model may have been shown a task's text or label."""
    return {_quoted(shorten(text, length)) for length in (TASK_IN_LIST, _TASK_IN_RESULT)}


def title(task: Task) -> str:
    return f"`#{task.number}` **{escape(task.label)}**"


def headline(task: Task) -> str:
    return f"{title(task)} {_FOR_PEOPLE[task.status]}"


def for_people(task: Task) -> str:
    if task.status == "succeeded":
        fault = f"\n-# No diff: {escape(task.diff_fault)}" if task.diff_fault else ""
        return f"{title(task)}\n{task.result}{fault}"
    return f"{headline(task)}. {task.result}"


def _changes(task: Task, worktree: Worktree, home: Path) -> str:
    if task.diff_fault:
        return f"No diff: {_quoted(task.diff_fault)} Its work stays in its worktree, for a follow-up."
    if task.diff is None or task.status != "succeeded":
        return (
            "What it changed stays in its worktree, for a follow-up, "
            f"and is saved as {diff_name(task)} when it is archived."
        )
    if not task.diff:
        return "It changed no files, so there is no diff."
    diff, repository = (
        _quoted(str(path.relative_to(home) if path.is_relative_to(home) else path))
        for path in (Path(task.diff), worktree.repository)
    )
    return (
        f"All its changes so far are in {diff}. Attach that with a MEDIA line if people should get it. "
        f"They are not applied: `git apply` does that in {repository}."
    )


def _quoted(text: str) -> str:
    return defuse(orjson.dumps(text).decode())

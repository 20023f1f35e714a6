"""What a task has produced, read from its own part of the child's transcript."""

from collections import Counter
from itertools import islice

from bot.config.config import Config
from bot.core.amounts import counted
from bot.core.durations import in_words
from bot.core.entries import Reply
from bot.core.markdown import code_block, shorten
from bot.core.sanitising import sanitise
from bot.sessions import history
from storage import runs
from storage.tables import Session, Task
from storage.transaction import Transaction

MAX_ENTRIES_READ = 1000
MAX_REMARK = 600  # characters


def final_reply(tx: Transaction, config: Config, child: Session, task: Task) -> str:
    """Returns the task's result: the text of its last entry, if that is a complete reply."""
    last = next(history.newest_first(tx, child.id, task.first_position), None)
    return sanitise(last.text, config.redact) if isinstance(last, Reply) and last.is_final else ""


def partial_progress(tx: Transaction, config: Config, child: Session, task: Task) -> str:
    """Returns what to add to the reason for a failure: the last thing that the model said, fenced."""
    for reply in _replies(tx, child, task):
        is_cut = reply.has_fault("cut_text")
        if (is_cut or reply.calls or not reply.fault) and (said := sanitise(reply.text, config.redact)):
            what = "Its unfinished reply" if is_cut else "It last said"
            fenced = code_block(said if is_cut else shorten(said, MAX_REMARK))
            return f"\n{what}, which is not a result:\n{fenced}"
    return ""


def progress_at_timeout(tx: Transaction, config: Config, child: Session, task: Task) -> str:
    replies = _replies(tx, child, task)
    account = (
        f"Stopped at its limit of {in_words(task.timeout_seconds)}, after {counted(len(replies), 'step')}."
    )
    if (run := runs.live(tx, child.key)) and run.wait_reason:
        account += f" It was waiting, because {run.wait_reason}."
    if used := Counter(call.name for reply in replies for call in reply.calls):
        account += f" Tools used: {', '.join(f'{name} ({times})' for name, times in used.most_common(8))}."
    return account + partial_progress(tx, config, child, task)


def _replies(tx: Transaction, child: Session, task: Task) -> list[Reply]:
    """Returns the task's replies, newest first."""
    entries = history.newest_first(tx, child.id, task.first_position) if task.started_at is not None else ()
    return [entry for entry in islice(entries, MAX_ENTRIES_READ) if isinstance(entry, Reply)]

"""What a task has produced, read from its own part of the child's transcript."""

from collections import Counter
from itertools import islice

from bot.config.config import Config
from bot.core.amounts import counted, duration
from bot.core.entries import Reply, ToolResult
from bot.core.markdown import shorten
from bot.core.sanitising import sanitise
from bot.sessions import history
from storage.tables import Session, Task
from storage.transaction import Transaction


def final_words(tx: Transaction, config: Config, child: Session, task: Task) -> str:
    """The last visible text of the model, else of a tool."""
    from_tool = ""
    for entry in history.newest_first(tx, child.id, task.first_position):
        if isinstance(entry, Reply) and (text := sanitise(entry.text, config.redact)):
            return f"{text}\n\n(Cut off at the model's output limit.)" if entry.cut_short else text
        if isinstance(entry, ToolResult) and not from_tool:
            from_tool = sanitise(entry.text, config.redact)
    return from_tool or "(no output)"


def progress_at_timeout(tx: Transaction, config: Config, child: Session, task: Task) -> str:
    entries = islice(history.newest_first(tx, child.id, task.first_position), 1000)
    replies = [entry for entry in entries if isinstance(entry, Reply)]
    account = (
        f"Stopped at its limit of {duration(task.timeout_seconds)}, after {counted(len(replies), 'step')}."
    )
    if used := Counter(call.name for reply in replies for call in reply.calls):
        account += f" Tools used: {', '.join(f'{name} ({times})' for name, times in used.most_common(8))}."
    if said := next(filter(None, (sanitise(reply.text, config.redact) for reply in replies)), ""):
        account += f" It last said: {shorten(said, 600)}"
    return account

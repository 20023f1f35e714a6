"""What a model gets to see of a transcript."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from bot.core.entries import Entry, Input, Reply, ToolCall, ToolResult
from bot.core.quoting import SUMMARY, as_data


@dataclass(slots=True)
class History:
    summary: str  # stands in for all that came before `entries`
    start: int  # the position of the first entry in the transcript
    entries: list[Entry]
    task: str = ""  # the last one that was summarised: a sub-agent must keep it word for word

    def summarise(self, count: int, summary: str) -> None:
        self.task = latest_task(reversed(self.entries[:count])) or self.task
        self.summary, self.start, self.entries = summary, self.start + count, self.entries[count:]

    def with_summary(self) -> Sequence[Entry]:
        if not self.summary:
            return self.entries
        earlier = (self.task, f"{SUMMARY} The conversation so far:\n{as_data(self.summary)}")
        return [*(Input(text, "summary") for text in earlier if text), *self.entries]

    def open_calls(self) -> list[ToolCall]:
        return open_calls(reversed(self.entries))


def open_calls(newest_first: Iterable[Entry]) -> list[ToolCall]:
    """The calls of the step in progress that have no result yet."""
    answered: set[str] = set()
    for entry in newest_first:
        if not isinstance(entry, ToolResult):
            calls = entry.calls if isinstance(entry, Reply) else ()
            return [call for call in calls if call.id not in answered]
        answered.add(entry.call_id)
    return []


def latest_task(newest_first: Iterable[Entry]) -> str:
    return next((it.text for it in newest_first if isinstance(it, Input) and it.source == "task"), "")

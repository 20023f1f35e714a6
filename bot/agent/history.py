"""What a model gets to see of a transcript."""

from collections.abc import Sequence
from dataclasses import dataclass

from bot.core.entries import Entry, Input, Reply, ToolCall, ToolResult
from bot.core.quoting import SUMMARY, as_data


@dataclass(slots=True)
class History:
    summary: str  # stands in for all that came before `entries`
    start: int  # the position of the first entry in the transcript
    entries: list[Entry]

    def with_summary(self) -> Sequence[Entry]:
        if not self.summary:
            return self.entries
        return [
            Input(f"{SUMMARY} The conversation so far:\n{as_data(self.summary)}", "summary"),
            *self.entries,
        ]

    def open_calls(self) -> list[ToolCall]:
        """The calls of the step in progress that have no result yet."""
        answered: set[str] = set()
        for entry in reversed(self.entries):
            if not isinstance(entry, ToolResult):
                calls = entry.calls if isinstance(entry, Reply) else ()
                return [call for call in calls if call.id not in answered]
            answered.add(entry.call_id)
        return []

"""What a model gets to see of a transcript."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from bot.core.entries import Entry, Input, Reply, ToolCall, ToolResult
from bot.core.quoting import RUNTIME, SUMMARY, as_data

_DECLINED = f"{RUNTIME} A message that the model declined is left out here, with all that was done for it."
_DECLINED_RESULT = "(Left out, as the model declined the request that first held it.)"
_BLANK = Input("", "runtime")


@dataclass(slots=True)
class History:
    """The part of a transcript that has not been summarised, and what stands in for the rest."""

    summary: str  # stands in for all that came before `entries`
    start: int  # the position of the first entry in the transcript
    entries: list[Entry]
    request: str = ""  # the id of the tree that is being worked on
    pinned: list[Input] = field(default_factory=list)  # summarised, but still sent word for word

    def summarised(self, count: int, summary: str) -> "History":
        """Returns the history with `summary` in place of the old one and of the first `count` entries."""
        pinned = to_pin(reversed([*self.pinned, *self.entries[:count]]), self.request)
        return History(summary, self.start + count, self.entries[count:], self.request, pinned)

    def for_model(self, ref: str = "") -> list[Entry]:
        """Returns what the model is sent. Without `ref`, all that any model declined is left out."""
        summary = f"{SUMMARY} The conversation so far:\n{as_data(self.summary)}"
        earlier: list[Entry] = [*self.pinned, Input(summary, "summary")] if self.summary else []
        return earlier + _without_replaced(self.less_declined(ref))

    def less_declined(self, ref: str = "") -> Sequence[Entry]:
        """Returns the entries, each in its place, with those of earlier declined exchanges blanked."""
        if not any(_is_refusal(entry, ref) for entry in self.entries):
            return self.entries
        present = self._present()
        kept: list[Entry] = []
        for exchange in _exchanges(self.entries[: len(self.entries) - len(present)]):
            if any(_is_refusal(entry, ref) for entry in exchange):
                if _is_refusal(next(entry for entry in exchange if isinstance(entry, Reply))):
                    _blank_unanswered(kept)
                exchange = [Input(_DECLINED, "runtime"), *[_BLANK] * (len(exchange) - 1)]
            kept += exchange
        return kept + present

    def declined_by(self) -> set[str]:
        """Returns the models that have declined the present exchange, or the request that it is part of."""
        if not any(map(_is_refusal, self.entries)):
            return set()
        in_hand = to_pin(reversed(self.entries), self.request)
        latest_task = max((at for at, it in enumerate(in_hand) if it.source == "task"), default=0)
        asked = {id(entry) for entry in (*in_hand[latest_task:], *self._present())}
        return {
            entry.model
            for exchange in _exchanges(self.entries)
            if any(id(entry) in asked for entry in exchange)
            for entry in exchange
            if isinstance(entry, Reply) and _is_refusal(entry)
        }

    def _present(self) -> list[Entry]:
        """Returns the last exchange, if it belongs to the request in hand."""
        *_, last = _exchanges(self.entries)
        return last if any(isinstance(it, Input) and it.request == self.request for it in last) else []

    def first_unseen(self) -> int:
        """Returns the index of the first entry that the model has yet to act on, or of its call."""
        for index in reversed(range(len(self.entries))):
            entry = self.entries[index]
            if isinstance(entry, Reply) and entry.calls:
                return index
            is_answered = isinstance(entry, Reply) and entry.is_final
            if is_answered or (isinstance(entry, Input) and entry.request not in ("", self.request)):
                return index + 1
        return 0

    def awaits_reply(self) -> bool:
        """Whether a step has begun, and no model has answered it."""
        return any(isinstance(last, Input) or _is_refusal(last) for last in self.entries[-1:])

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


def to_pin(newest_first: Iterable[Entry], request: str) -> list[Input]:
    """Returns, oldest first, what a summary must not replace: the request in hand, and the latest task."""
    pinned: list[Input] = []
    for entry in newest_first:
        if isinstance(entry, Input) and entry.source in ("person", "task"):
            is_latest_task = entry.source == "task" and all(it.source != "task" for it in pinned)
            if is_latest_task or (request and entry.request == request):
                pinned.append(entry)
    return pinned[::-1]


def _is_refusal(entry: Entry, ref: str = "") -> bool:
    return isinstance(entry, Reply) and entry.has_fault("declined") and ref in ("", entry.model)


def _blank_unanswered(entries: list[Entry]) -> None:
    """Blanks what follows the last reply. It was first sent with a declined input, and may be the cause."""
    for index in reversed(range(len(entries))):
        if isinstance(entry := entries[index], Reply) or entry is _BLANK:
            return
        if isinstance(entry, ToolResult):
            entries[index] = replace(entry, text=_DECLINED_RESULT, images=())
        else:
            entries[index] = _BLANK


def _exchanges(entries: Sequence[Entry]) -> Iterator[list[Entry]]:
    """Splits before each new input, so a part is what one request said at once, and all that followed."""
    exchange: list[Entry] = []
    for entry in entries:
        if isinstance(entry, Input) and entry.source != "runtime" and exchange:
            last = exchange[-1]
            if not (isinstance(last, Input) and last.request == entry.request):
                yield exchange
                exchange = []
        exchange.append(entry)
    yield exchange


def _without_replaced(entries: Sequence[Entry]) -> list[Entry]:
    """Leaves out each cut reply that has been continued, with the notes and failed tries after it."""
    kept: list[Entry] = []
    cut_at = None
    for entry in entries:
        if isinstance(entry, Reply):
            if entry.continues and cut_at is not None:
                del kept[cut_at:]
                cut_at = None
            if entry.has_fault("cut_text"):
                cut_at = len(kept)
        kept.append(entry)
    return kept

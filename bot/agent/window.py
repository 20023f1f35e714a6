"""How much of a history fits into a model's context window."""

from collections.abc import Sequence
from dataclasses import dataclass

from bot.agent.requests import BYTES_PER_TOKEN, Prompt, cut_middle, input_limit, size_of, tokens_in
from bot.core.entries import Entry, Input, Reply
from bot.core.quoting import RUNTIME
from bot.models.catalogue import Model

MIN_ROOM = 200  # tokens
MAX_EXCERPT = 16_000  # tokens of a message that is too long to be sent whole

# A count outside these multiples of our estimate is of something else, such as the uncached part.
_PLAUSIBLE = (0.5, 4)
_MAX_LINE = 4000  # characters; `read` pages by line


@dataclass(frozen=True, slots=True)
class Window:
    """The room for history in one model's requests, in estimated tokens."""

    room: int  # the same at each step, so that entries are cut alike and caches stay valid
    capacity: int  # the room, corrected by the provider's counts
    ratio: float  # the provider's tokens for each of ours

    @classmethod
    def of(cls, prompt: Prompt, model: Model, entries: Sequence[Entry], limit: int | None) -> "Window":
        """`limit` is what the provider's overflow errors have shown the room to be at most."""
        room = capacity = prompt.room(model)
        counted, estimated = _last_count(model, entries)
        if counted:
            # The count says nothing of what has been added since, which may be denser.
            allowed = input_limit(model)
            total = (
                estimated + allowed - counted
                if counted < min(estimated, allowed)
                else allowed * estimated // counted
            )
            capacity = max(total - prompt.tokens, model.context_window // 8)
        if limit:
            room, capacity = min(room, limit), min(capacity, limit)
        return cls(room, capacity, counted / estimated if counted else 1)

    def size(self, entries: Sequence[Entry]) -> int:
        return sum(size_of(entry, self.room) for entry in entries)

    def holds(self, entries: Sequence[Entry]) -> bool:
        return self.size(entries) <= self.capacity

    def is_oversized(self, entry: Entry) -> bool:
        """Whether it is a message that would leave no room to work in."""
        is_message = isinstance(entry, Input) and entry.source != "summary"
        return is_message and tokens_in(entry.text) > min(self.room, self.capacity) * 2 // 3

    def excerpt(self, text: str, path: str) -> str:
        """Returns the start and end of an oversized message, and where to read all of it."""
        lines = paged(text).count("\n") + 1
        page = min(self.room // 3 * BYTES_PER_TOKEN * lines // len(text.encode()), 2000)
        return (
            f"{cut_middle(text, min(self.room // 4, MAX_EXCERPT))}\n{RUNTIME} That was too long to show "
            f"whole. All of it is in {path} ({lines} lines). "
            f"Read it about {max(page, 1)} lines at a time, or search it."
        )


def paged(text: str) -> str:
    """Breaks very long lines, which could not be read in parts."""
    return "\n".join(
        line[at : at + _MAX_LINE] for line in text.split("\n") for at in range(0, len(line) or 1, _MAX_LINE)
    )


def _last_count(model: Model, entries: Sequence[Entry]) -> tuple[int, int]:
    """Returns the provider's count of this model's latest request and our estimate of it, or zeros."""
    for entry in reversed(entries):
        if isinstance(entry, Reply) and entry.model == model.ref and entry.estimated_prompt:
            if _PLAUSIBLE[0] <= entry.usage.prompt / entry.estimated_prompt <= _PLAUSIBLE[1]:
                return entry.usage.prompt, entry.estimated_prompt
            break
    return 0, 0

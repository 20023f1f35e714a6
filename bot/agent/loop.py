"""The agent loop: ask the model, run its tools, and store each step before taking the next."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol

from bot.agent.budget import STOP_AT_REPEATS, WARN_AT_REPEATS, repeats, stuck
from bot.agent.history import History
from bot.core.entries import ToolCall
from bot.models.client import Answer

_STUCK = "You keep making the same call and getting the same result. Do something else, or finish."


class Journal(Protocol):
    """Where a run's steps are stored. Each method returns once that is on disk."""

    history: History
    steps: int  # begun by this run, before a restart too

    async def begin_step(self, warning: str) -> bool:
        """Adds new input to the history, and checks the budget. False if the run has ended instead."""

    async def record(self, answer: Answer) -> bool:
        """False if this reply ended the run."""

    async def allow_call(self) -> None:
        """Checks the budget for a model call beyond the step's own."""

    async def note_input_cut(self) -> None:
        """Tells the asker that the model has not seen all of their message."""

    async def summarise(self, count: int, summary: str, answer: Answer | None) -> None:
        """Lets `summary` stand in for the oldest entries. Without an answer, they were just cut."""


async def run_loop(
    journal: Journal,
    think: Callable[[], Awaitable[Answer]],
    use_tools: Callable[[Sequence[ToolCall]], Awaitable[None]],
) -> None:
    """Starts from what is stored, so a fresh run and a resumed one take the same path."""
    while True:
        if journal.steps:
            await use_tools(journal.history.open_calls())
        repeated = repeats(journal.history.entries, journal.steps)
        if repeated >= STOP_AT_REPEATS:
            raise stuck()
        if not await journal.begin_step(_STUCK if repeated == WARN_AT_REPEATS else ""):
            return
        if not await journal.record(await think()):
            return

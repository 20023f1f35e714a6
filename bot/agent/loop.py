"""The agent loop: ask the model, run its tools, and store each step before taking the next."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from bot.agent import faults
from bot.agent.budget import STOP_AT_REPEATS, WARN_AT_REPEATS, Estimate, repeats, stuck
from bot.agent.history import History
from bot.agent.outcome import Continue, Limited, Outcome, StepOutcome
from bot.core.entries import ToolCall
from bot.models.client import Answer

_STUCK = "You keep making the same call and getting the same result. Do something else, or finish."

Reads = Literal["all", "messages", "nothing"]


@dataclass(frozen=True, slots=True)
class StepPlan:
    """What the next step may read from the mailbox, and what its model call will cost."""

    reads: Reads = "all"
    room: int | None = None  # for new input, in estimated tokens
    estimate: Estimate = Estimate()  # noqa: RUF009 (it is frozen)


class Journal(Protocol):
    """Where a run's steps are stored. Each method returns once that is on disk."""

    history: History
    steps: int  # begun by this run, before a restart too
    hands_over: bool  # it has read results, and owes an answer to them

    async def begin_step(self, note: str, plan: StepPlan) -> StepOutcome:
        """Adds the note and new input to the history, and admits a model call."""

    async def record(self, answer: Answer) -> StepOutcome:
        """Stores the step's reply."""

    async def admit_call(self, estimate: Estimate) -> None:
        """Admits a model call other than the one that the step began with, or raises `EndAttempt`."""

    async def charge(self, answer: Answer) -> None:
        """Counts a call that gave no step's reply."""

    async def record_unbilled_call(self, ref: str, failure: str, seconds: float) -> None:
        """Adds a call that failed and cost nothing to the event log."""

    async def record_refusal(self, ref: str) -> None:
        """Stores that this model has declined the present exchange."""

    async def save_input(self, text: str) -> str | None:
        """Saves a message where the run can read it. Returns the path, or None if it cannot be saved."""

    async def note_input_cut(self) -> None:
        """Tells the asker that the model has not seen all of their message."""

    async def replace_history(self, shorter: History, *, is_cut: bool) -> None:
        """Stores a summary. If `is_cut`, some of what it stands in for was not summarised."""


async def run_loop(
    journal: Journal,
    plan: Callable[[], Awaitable[StepPlan]],
    think: Callable[[], Awaitable[Answer]],
    use_tools: Callable[[Sequence[ToolCall]], Awaitable[StepOutcome]],
) -> Outcome:
    """Runs steps until one ends the attempt. A resumed run goes on from what is stored."""

    async def call_tools() -> StepOutcome:
        return await use_tools(journal.history.open_calls()) if journal.steps else Continue()

    async def read_input() -> StepOutcome:
        note = note_for_model(journal)
        return note if isinstance(note, Limited) else await journal.begin_step(note, await plan())

    async def ask_model() -> StepOutcome:
        return await journal.record(await think())

    while True:
        for phase in (call_tools, read_input, ask_model):
            if not isinstance(outcome := await phase(), Continue):
                return outcome


def may_read(journal: Journal) -> Reads:
    """Returns what the next step may take from the mailbox."""
    history = journal.history
    if not journal.steps:
        return "all"
    # A model that gets words and results together tends to answer only one of them.
    if (history.awaits_reply() and journal.hands_over) or faults.cut_text(reversed(history.entries)):
        return "nothing"
    return "messages" if history.awaits_reply() else "all"


def note_for_model(journal: Journal) -> str | Limited:
    """Returns what the model must be told about its last step, unless telling it has not helped."""
    if not journal.steps or journal.history.awaits_reply():
        return ""
    repeated = repeats(journal.history.entries, journal.steps)
    if repeated >= STOP_AT_REPEATS:
        return stuck()
    return faults.correction(journal.history.entries) or (_STUCK if repeated == WARN_AT_REPEATS else "")

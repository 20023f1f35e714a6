"""What a step of a run can come to. Every outcome but `Continue` ends the attempt."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from bot.models.interface import Unavailable


@dataclass(frozen=True, slots=True)
class Continue:
    """The run goes on with its next step."""


@dataclass(frozen=True, slots=True)
class Finished:
    """The run has nothing more to do. Its end was stored with its last step, so no crash can part the two."""


@dataclass(frozen=True, slots=True)
class Waiting:
    """The run gives up its slot, and a later attempt goes on from what is stored."""

    on: Literal["calls", "provider", "budget", "slot"]
    call_ids: Sequence[str] = ()  # the tool calls that have no result yet
    outage: Unavailable | None = None  # what is wrong with the provider


@dataclass(frozen=True, slots=True)
class Limited:
    """A limit ends the run, and only an owner can let it go on."""

    limit: str
    reason: str
    shared: bool  # by all the runs of a tree, which then reach it together


@dataclass(frozen=True, slots=True)
class Failed:
    """The run ends with an error, whose text people are shown."""

    error: Exception
    state: Literal["failed", "lost"] = "failed"


Outcome = Finished | Waiting | Limited | Failed
StepOutcome = Continue | Outcome


class EndAttempt(Exception):
    """Ends the attempt from deep within a step, as when a fallback's or a summary's call is not admitted."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome

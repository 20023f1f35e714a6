"""Progress updates: what a run reports while it works, such as streaming text.

They live only in memory, may be lost, and may hold people's text. What must last is in `storage.events`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bot.core.routes import Route
from storage.tables import Run, Session


@dataclass(frozen=True, slots=True)
class RunStarted:
    """Said again whenever its words will go to another place."""

    run: Run
    session: Session
    route: Route | None  # where people wait for its words, if anywhere
    streams: bool


@dataclass(frozen=True, slots=True)
class TextArrived:
    """The model has written another piece of its reply."""

    run_id: str
    piece: str


@dataclass(frozen=True, slots=True)
class TextShown:
    """People can now watch the text grow."""

    run_id: str


@dataclass(frozen=True, slots=True)
class TextEnded:
    """The text so far is now a stored reply, or void."""

    run_id: str


@dataclass(frozen=True, slots=True)
class ToolsInUse:
    """The tools that are running now, or none once they have all ended."""

    run: Run
    names: Sequence[str]


@dataclass(frozen=True, slots=True)
class RunWaiting:
    """It has been parked for long enough to tell people why."""

    run: Run
    notice: str


@dataclass(frozen=True, slots=True)
class RunEnded:
    """The attempt is over, whether or not the run will go on later."""

    run_id: str


ProgressUpdate = RunStarted | TextArrived | TextShown | TextEnded | ToolsInUse | RunWaiting | RunEnded
ProgressListener = Callable[[ProgressUpdate], None]

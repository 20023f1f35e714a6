"""What a run says about itself while it works. Nothing depends on an event being heard."""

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
    run: Run
    names: Sequence[str]


@dataclass(frozen=True, slots=True)
class RunWaiting:
    """It has been parked for long enough to tell people why."""

    run: Run
    notice: str


@dataclass(frozen=True, slots=True)
class RunEnded:
    run_id: str


Event = RunStarted | TextArrived | TextShown | TextEnded | ToolsInUse | RunWaiting | RunEnded
Listener = Callable[[Event], None]

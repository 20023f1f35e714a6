"""What a run says about itself while it works. Nothing depends on an event being heard."""

from collections.abc import Callable
from dataclasses import dataclass

from bot.core.routes import Route


@dataclass(frozen=True, slots=True)
class RunStarted:
    run_id: str
    route: Route | None  # where its replies are posted; a sub-agent's are not


@dataclass(frozen=True, slots=True)
class RunEnded:
    run_id: str


Event = RunStarted | RunEnded
Listener = Callable[[Event], None]

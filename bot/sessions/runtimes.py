"""The kinds of worker that a session can have. The wiring registers an executor for each."""

from dataclasses import dataclass
from typing import Literal

from storage.tables import Session


@dataclass(frozen=True, slots=True)
class Runtime:
    """What the rest of the bot has to know of whatever executes a session's runs."""

    source: Literal["subagent", "acp"]  # what its tasks are listed as
    # A program that outlives each run does the work. So its runs stay in this process, wait for a person
    # without being suspended, and take a steer without being stopped.
    is_resident: bool = False
    # It chooses its own model, keeps its own history and has its own tools, none of which the bot sees.
    is_opaque: bool = False
    default_timeout: float = 0  # of a task, in seconds


AGENT = Runtime("subagent")
ACP = Runtime("acp", is_resident=True, is_opaque=True, default_timeout=30 * 60)


def runtime_of(session: Session) -> Runtime:
    return ACP if session.harness else AGENT

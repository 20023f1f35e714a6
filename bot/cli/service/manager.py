"""What systemd and launchd have in common."""

import shlex
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path

from bot.cli.printing import plain
from bot.core.errors import UserError

STOP_SECONDS = 30  # the bot ends itself within 28
# Discord resets the token of a bot that logs in 1,000 times in a day.
MOST_STARTS_A_DAY = 900


class Service(ABC):
    file: Path
    how_to_read_log: str
    when_it_runs: str

    def __init__(self, role: str) -> None:
        self.role = role
        self.name = "threadwright" if role == "gateway" else f"threadwright-{role}"

    @abstractmethod
    def definition(self, environment: Mapping[str, str]) -> str:
        """The text of its file."""

    @abstractmethod
    def start(self) -> None:
        """Now, from the file as it stands, and at each login."""

    @abstractmethod
    def remove(self) -> None: ...

    @abstractmethod
    def state(self) -> str: ...


def output_of(*command: str) -> str:
    try:
        ended = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    except FileNotFoundError:
        raise UserError(f"There is no {command[0]} here; a service needs systemd or launchd.") from None
    if ended.returncode:
        complaint = plain(ended.stderr.strip().rstrip(".")) or f"exit code {ended.returncode}"
        raise UserError(f"`{shlex.join(command)}` failed: {complaint}.")
    return ended.stdout

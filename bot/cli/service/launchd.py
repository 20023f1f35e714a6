"""A launch agent."""

import os
import plistlib
import re
import shlex
import sys
import time
from collections.abc import Mapping

from bot.cli.service.manager import MOST_STARTS_A_DAY, STOP_SECONDS, Service, output_of
from bot.config.locations import expand
from bot.core.errors import UserError

_DAY = 86_400


class Launchd(Service):
    when_it_runs = "It runs while you are logged in and the Mac is awake."

    def __init__(self, role: str) -> None:
        super().__init__(role)
        self._home = expand("~", os.environ)
        self._log = self._home / "Library" / "Logs" / f"{self.name}.log"
        self._domain = f"gui/{os.getuid()}"
        self.file = self._home / "Library" / "LaunchAgents" / f"{self.name}.plist"
        self.how_to_read_log = shlex.join(["tail", str(self._log)])

    def definition(self, environment: Mapping[str, str]) -> str:
        job = {
            "Label": self.name,
            "ProgramArguments": [sys.executable, "-P", "-m", "bot.cli.service.under_launchd", self.role],
            "EnvironmentVariables": dict(environment),
            "WorkingDirectory": str(self._home),
            "StandardOutPath": str(self._log),
            "StandardErrorPath": str(self._log),
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "ThrottleInterval": _DAY // MOST_STARTS_A_DAY,
            "ExitTimeOut": STOP_SECONDS,
        }
        return plistlib.dumps(job).decode()

    def start(self) -> None:
        self._unload()
        self._log.parent.mkdir(parents=True, exist_ok=True)
        output_of("launchctl", "bootstrap", self._domain, str(self.file))

    def remove(self) -> None:
        self._unload()
        self.file.unlink()

    def state(self) -> str:
        found = re.search(r"^\s*state = (.+)", self._description(), re.MULTILINE)
        return found[1] if found else "not loaded"

    def _unload(self) -> None:
        """`bootout` can return before the job has gone, and until then it cannot be loaded again."""
        if self._description():
            output_of("launchctl", "bootout", f"{self._domain}/{self.name}")
            deadline = time.monotonic() + STOP_SECONDS
            while self._description() and time.monotonic() < deadline:
                time.sleep(0.2)

    def _description(self) -> str:
        try:
            return output_of("launchctl", "print", f"{self._domain}/{self.name}")
        except UserError:
            return ""

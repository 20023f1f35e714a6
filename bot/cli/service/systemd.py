"""A user unit."""

import os
import re
import sys
from collections.abc import Mapping

from bot.cli.main import BAD_CONFIG
from bot.cli.service.manager import MOST_STARTS_A_DAY, STOP_SECONDS, Service, output_of
from bot.config.locations import expand

_UNIT = """\
# Written by `threadwright service install`, which replaces it. For changes: systemctl --user edit {name}
[Unit]
Description=Threadwright {role}
StartLimitIntervalSec=1d
StartLimitBurst={most_starts}

[Service]
# Through sh, since systemd refuses a program whose path has a quote or a backslash.
ExecStart=/bin/sh -c 'exec "$$@"' sh {python} -P -m bot.cli {role}
{environment}
SyslogIdentifier={name}
Restart=on-failure
RestartSec=5
RestartPreventExitStatus={bad_config}
TimeoutStopSec={stop_seconds}
# The bot ends its commands itself, and outlives one that runs out of memory.
KillMode=mixed
OOMPolicy=continue
# So that it can put each command into a cgroup with limits.
Delegate=memory pids

[Install]
WantedBy=default.target
"""


class Systemd(Service):
    when_it_runs = "It runs while you are logged in. To run it from boot on: `loginctl enable-linger`."

    def __init__(self, role: str) -> None:
        super().__init__(role)
        settings = expand(os.environ.get("XDG_CONFIG_HOME") or "~/.config", os.environ)
        self.file = settings / "systemd" / "user" / f"{self.name}.service"
        self.how_to_read_log = f"journalctl --user --unit {self.name}"

    def definition(self, environment: Mapping[str, str]) -> str:
        settings = (_quoted(f"{name}={value}") for name, value in environment.items())
        return _UNIT.format(
            name=self.name,
            role=self.role,
            python=_quoted(sys.executable).replace("$", "$$"),  # only a command line expands variables
            environment="\n".join(f"Environment={setting}" for setting in settings),
            most_starts=MOST_STARTS_A_DAY,
            bad_config=BAD_CONFIG,
            stop_seconds=STOP_SECONDS,
        )

    def start(self) -> None:
        _systemctl("enable", self.file.name)  # which also reloads
        _systemctl("restart", self.file.name)

    def remove(self) -> None:
        _systemctl("disable", "--now", self.file.name)
        self.file.unlink()
        _systemctl("daemon-reload")

    def state(self) -> str:
        shown = _systemctl("show", "--property=SubState,ExecMainStatus", self.file.name)
        facts = dict(re.findall(r"(\w+)=(.*)", shown))
        return "misconfigured" if facts["ExecMainStatus"] == str(BAD_CONFIG) else str(facts["SubState"])


def _systemctl(*arguments: str) -> str:
    return output_of("systemctl", "--user", *arguments)


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'

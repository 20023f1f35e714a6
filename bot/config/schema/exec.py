"""Where commands run, and which of them need a person's word."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, StrictBool

from bot.config.schema.base import Amount, Name, Range, Section, renamed, section

Megabytes = Annotated[int, Range(0, 1_000_000_000)]


def _one_program(entry: str) -> str:
    if not re.fullmatch(r"~?/[^\0]+|[\w.+-]+", entry):
        raise ValueError('must be a program without arguments, such as "/usr/bin/git" or "git"')
    return entry


class Exec(Section):
    mode: Literal["deny", "allowlist", "ask", "full"] | None = None  # unset: ask, but only on the host
    ask: Literal["off", "on-miss", "always"] = "off"
    host: Literal["auto", "gateway", "sandbox"] = "auto"
    allowlist: tuple[Annotated[Name, AfterValidator(_one_program)], ...] = ()
    timeout_seconds: Amount = 1800
    max_memory_mb: Megabytes | None = None  # unset: half of the machine's
    max_processes: Annotated[int, Range(0, 1_000_000)] = 1024
    max_file_mb: Megabytes = 4096
    disk_reserve_mb: Megabytes = 1024
    trust_repositories: StrictBool = False
    pass_env: tuple[Name, ...] = ()

    @classmethod
    def respell(cls, written: dict[str, Any]) -> dict[str, Any]:
        written = renamed(written, {"timeoutSec": "timeoutSeconds", "security": "mode"})
        return written | {"mode": "ask"} if written.get("mode") == "auto" else written


class Elevated(Section):
    enabled: StrictBool = True


class SandboxBrowser(Section):
    allow_host_control: StrictBool = False


class Sandbox(Section):
    mode: Literal["off", "non-main", "all"] | None = None  # unset: wherever bubblewrap works
    network: StrictBool = False
    workspace_access: Literal["none", "ro", "rw"] = "rw"
    browser: SandboxBrowser = section()

    @classmethod
    def respell(cls, written: dict[str, Any]) -> dict[str, Any]:
        # Docker's other networks are not taken for `network: true`, which opens this machine's own ports.
        match written:
            case {"docker": {"network": "none"}, "network": True}:
                raise ValueError('network is true, but docker.network is "none"; keep only one')
            case {"docker": {"network": "none"}}:
                return written | {"network": False}
        return written

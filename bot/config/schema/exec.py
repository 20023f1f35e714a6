"""Where commands run, and which of them need a person's word."""

from typing import Any, Literal

from pydantic import StrictBool

from bot.config.schema.base import Amount, Name, Section, renamed


class Exec(Section):
    mode: Literal["deny", "allowlist", "ask", "full"] | None = None  # unset: ask, but only on the host
    allowlist: tuple[Name, ...] = ()
    timeout_seconds: Amount = 1800
    pass_env: tuple[Name, ...] = ()

    @classmethod
    def respell(cls, written: dict[str, Any]) -> dict[str, Any]:
        return renamed(written, {"timeoutSec": "timeoutSeconds"})


class Sandbox(Section):
    mode: Literal["off", "non-main", "all"] | None = None  # unset: wherever bubblewrap works
    network: StrictBool = False
    workspace_access: Literal["none", "ro", "rw"] = "rw"

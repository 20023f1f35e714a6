"""`browser`."""

from typing import Any

from pydantic import StrictBool

from bot.config.schema.base import Name, Positive, Section
from bot.config.schema.web import Seconds, without_ssrf_policy


class Browser(Section):
    enabled: StrictBool = True
    executable_path: Name | None = None
    no_sandbox: StrictBool = False
    allow_private_network: StrictBool | None = None  # unset, it is as for `web_fetch`
    max_contexts: Positive = 8
    max_chars: Positive = 12_000
    timeout_seconds: Seconds = 30

    @classmethod
    def respell(cls, written: dict[str, Any]) -> dict[str, Any]:
        return without_ssrf_policy(written)

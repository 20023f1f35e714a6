"""The names of the chat commands, for those that must know one without loading them all."""

import re

# A test keeps this in step with the catalogue.
NAMES = frozenset({
    "agents", "compact", "cron", "focus", "help", "model", "new", "reset", "search", "session", "status",
    "steer", "stop", "subagents", "tools", "unfocus", "usage",
})  # fmt: skip

_NAME = re.compile(r"/([a-zA-Z]+):?(?:\s|$)")


def command_in(text: str) -> str | None:
    """`/etc/hosts is odd` has none."""
    found = _NAME.match(text)
    return found[1].lower() if found and found[1].lower() in NAMES else None

"""The names of the chat commands, for those that must know one without loading them all."""

import re

# By the heading under which `/help` lists them, then by module below `bot.commands`.
BY_TOPIC: dict[str, dict[str, tuple[str, ...]]] = {
    "Sub-agents": {"subagents": ("subagents",)},
    "Threads": {"threads": ("focus", "unfocus", "agents", "session")},
    "Schedules": {"cron": ("cron",)},
    "Everywhere": {"runs": ("runs",)},
    "The web": {"network": ("network",)},
    "Looking back": {"search": ("search",), "usage": ("usage",), "undo": ("undo",)},
    "This conversation": {
        "conversation": ("stop", "steer", "new", "reset", "compact", "model"),
        "reports": ("status", "tools"),
    },
}
NAMES = {"help", *(name for modules in BY_TOPIC.values() for names in modules.values() for name in names)}

_NAME = re.compile(r"/([a-zA-Z]+):?(?:\s|$)")


def command_in(text: str) -> str | None:
    """`/etc/hosts is odd` has none."""
    found = _NAME.match(text)
    return found[1].lower() if found and found[1].lower() in NAMES else None

"""The tools that come with the bot, for those that must know one without loading them all."""

import re
from collections.abc import Collection

# By module below `bot.tools`, in the order in which a model is told of them.
BY_MODULE = {
    "delegation": ("sessions_spawn", "sessions_yield", "subagents", "agents_list"),
    "sessions": ("sessions_list", "sessions_history", "sessions_send", "session_status"),
    "recalling": ("sessions_search",),
    "messaging": ("message",),
    "discord_read.tool": ("discord_read",),
    "files": ("read", "write", "edit", "grep", "glob"),
    "shell.tools": ("exec", "process"),
    "web.fetch": ("web_fetch",),
    "web.search": ("web_search",),
    "browser.tool": ("browser",),
    "memory": ("memory",),
    "cron": ("cron",),
}

_NAMESPACE = re.compile(r"\A(?:functions?|tools?|default_api)[./:]")


def is_built_in(tool: str) -> bool:
    return any(tool in names for names in BY_MODULE.values())


def offered_name(written: str, offered: Collection[str]) -> str | None:
    """The one offered tool that a name means, whatever its case and a prefix such as `functions.`."""
    for name in (written, bare := _NAMESPACE.sub("", written.strip())):
        if name in offered:
            return name
    alike = [name for name in offered if folded(name) == folded(bare)]
    return alike[0] if len(alike) == 1 else None


def folded(name: str) -> str:
    """What a name's spellings share: `oldText`, `old_text` and `Old-Text` fold to the same."""
    return name.lower().replace("_", "").replace("-", "")

"""The tools that come with the bot, for those that must know one without loading them all."""

# By module below `bot.tools`, in the order in which a model is told of them.
BY_MODULE = {
    "delegation": ("sessions_spawn", "sessions_yield", "subagents", "agents_list"),
    "sessions": ("sessions_list", "sessions_history", "sessions_send", "session_status"),
    "recalling": ("sessions_search",),
    "messaging": ("message",),
    "files": ("read", "write", "edit", "grep", "glob"),
    "shell.tools": ("exec", "process"),
    "web.fetch": ("web_fetch",),
    "web.search": ("web_search",),
    "browser.tool": ("browser",),
    "memory": ("memory",),
    "cron": ("cron",),
}


def is_built_in(tool: str) -> bool:
    return any(tool in names for names in BY_MODULE.values())

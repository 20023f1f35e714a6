"""The tool policy: a row of stages, each of which can only take tools away."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

from bot.core.tool_names import BY_MODULE, is_built_in

MCP_TOOLS = "*__*"
ACP = "acp"  # no tool, but rules grant, deny and pass on coding agents by this name
ORCHESTRATOR_TOOLS = ("sessions_spawn", "sessions_yield", "subagents", "sessions_list", "sessions_history")
REQUESTER_ONLY_TOOLS = (
    "sessions_send",
    "sessions_search",
    "session_status",
    "agents_list",
    "cron",
    "message",
    "memory",
)
OWNER_ONLY_TOOLS = ("cron", "browser")

_SESSION_TOOLS = (*ORCHESTRATOR_TOOLS, "sessions_send", "sessions_search", "session_status")

# OpenClaw's names for groups and tools, so that its policies mean the same here.
_NAMES = {
    "group:fs": BY_MODULE["files"],
    "group:runtime": ("exec", "process"),
    "group:sessions": _SESSION_TOOLS,
    "group:web": ("web_search", "web_fetch"),
    "group:memory": ("memory",),
    "group:ui": ("browser",),
    "group:messaging": ("message", "discord_read"),
    "group:automation": ("cron",),
    "group:agents": ("agents_list",),
    "group:openclaw": (
        *_SESSION_TOOLS,
        *REQUESTER_ONLY_TOOLS,
        "discord_read",
        "web_search",
        "web_fetch",
        "browser",
    ),
    "bundle-mcp": (MCP_TOOLS,),
    "bash": ("exec",),
    "automations": ("cron",),
    "memory_search": ("memory",),
    "memory_get": ("memory",),
}
RULE_NAMES = (*(tool for tools in BY_MODULE.values() for tool in tools), *_NAMES, "group:plugins", ACP)

PROFILES = {
    "minimal": ("session_status",),
    "messaging": (
        "group:messaging",
        "sessions_list",
        "sessions_history",
        "sessions_search",
        "sessions_send",
        "session_status",
        MCP_TOOLS,
    ),
    "coding": ("group:fs", "group:runtime", "group:web", "group:memory", "group:sessions", "cron", MCP_TOOLS),
    "full": ("*",),
}


class Stage(NamedTuple):
    name: str  # how an admin finds the rule
    allow: Sequence[str] | None = None  # None allows all
    deny: Sequence[str] = ()


def is_mcp(tool: str) -> bool:
    return "__" in tool


def passed_on(tools: Iterable[str], mcp_rules: Iterable[Stage]) -> list[tuple[list[str] | None, list[str]]]:
    """Each stage's `allow` and `deny`. MCP tools go by rule, since their names may not be known yet."""
    named = [tool for tool in tools if not is_mcp(tool)]
    return [
        (None if allow is None else list(dict.fromkeys((*named, *allow))), list(deny))
        for _, allow, deny in (Stage("", (MCP_TOOLS,)), *mcp_rules)
    ]


def matches(tool: str, patterns: Iterable[str]) -> bool:
    return _matches_any(tool, tuple(patterns))


@lru_cache(maxsize=4096)  # every step asks the same of every tool
def _matches_any(tool: str, patterns: tuple[str, ...]) -> bool:
    return any(_matches(tool.lower(), pattern.lower()) for pattern in patterns)


def _matches(tool: str, pattern: str) -> bool:
    if pattern == "group:plugins":
        return not is_built_in(tool)
    return any(fnmatchcase(tool, name) for name in _NAMES.get(pattern, (pattern,)))


def removed_by(tool: str, stages: Iterable[Stage]) -> str | None:
    """The name of the first stage that takes the tool away."""
    for name, allow, deny in stages:
        if matches(tool, deny) or (allow is not None and not _admits(allow, tool)):
            return name
    return None


def _admits(allow: Sequence[str], tool: str) -> bool:
    """`notes__*` stands for a server's unknown tools, and passes if one of them could."""
    return matches(tool, allow) or (
        tool.endswith("*") and any(_could_match(tool[:-1].lower(), pattern.lower()) for pattern in allow)
    )


def _could_match(prefix: str, pattern: str) -> bool:
    start = re.split(r"[*?[]", pattern)[0]
    return start.startswith(prefix) or (start != pattern and prefix.startswith(start))

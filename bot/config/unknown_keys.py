"""Tells the keys that are safe to ignore from slips of the finger and from restrictions."""

from collections.abc import Iterable
from typing import Any

from bot.config.problems import KeyPath
from bot.config.schema.ids import is_elsewhere
from bot.core.policy import RULE_NAMES, is_mcp

# Wherever one of these stands in a section that we read, someone meant to close something.
_RESTRICTIONS = frozenset({
    "accounts", "allow", "allowAgents", "allowFrom", "byProvider", "deny", "dmPolicy", "groupAllowFrom",
    "groupPolicy", "guilds", "ignoreOtherMentions", "modelPolicy", "models", "ownerAllowFrom", "profile",
    "requireMention", "roles", "sendPolicy", "tools", "toolsBySender", "users",
})  # fmt: skip

# These keep the browser to some hosts, or off this machine.
_BROWSER_LIMITS = ("ssrfPolicy.hostnameAllowlist", "ssrfPolicy.blockedHostnames", "attachOnly", "cdpUrl")

_DOCKER_LIMITS = ("memory", "memorySwap", "cpus", "pidsLimit", "ulimits", "seccompProfile", "apparmorProfile")

# OpenClaw keys that happen to be one letter away from ours.
_NO_SLIPS = {("compaction", "mode")}


def restricts(path: KeyPath, value: Any, document: dict[str, Any]) -> bool:
    """Whether ignoring this key would let in more people, tools or models than it does."""
    match path, value:
        case ("bindings", _, "match", *_), _:
            return True
        case ("tools", "media", *_, "match", _), _:
            return True
        case ("tools", "media", *_, "profile"), _:  # which names credentials there, and not tools
            return False
        case ("channels", "defaults"), {"groupPolicy": "disabled"}:
            return True
        case ("channels", "discord", "actions", _) | ("channels", "discord", "accounts", _, "actions", _), _:
            return False  # an action that no tool here has
        case (
            ("channels", "discord", *_, "execApprovals", "agentFilter" | "sessionFilter")
            | ("channels", "discord", "channels"),
            _,
        ):
            return bool(value)
        case ("tools", "agentToAgent"), {"enabled": False} | {"allow": [_, *_]}:
            return _sees_other_agents(document)
        case ("tools", "web", "fetch", "ssrfPolicy.hostnameAllowlist" | "ssrfPolicy.blockedHostnames"), _:
            return bool(value)
        case ("agents", _, _, "tools", "subagents" | "sessions" | "web"), _:
            return bool(value)
    return (
        (path[-1] in _RESTRICTIONS and bool(value))
        or _switches_off(path, value)
        or _limits_actions(path, value)
        or _limits_commands(path, value)
        or _confines(path, value, document)
    )


def _switches_off(path: KeyPath, value: Any) -> bool:
    """Whether a server, an agent, a tool or a provider is turned off where there is no such switch."""
    match path:
        case (
            ("channels", "discord", *_, "enabled" | "allow" | "allowBots")
            | ("agents", "list" | "entries", _, "enabled")
            | (*_, "subagents", "enabled")
            | (*_, "tools", "exec" | "sessions" | "web", "enabled")
            | ("models", "providers", _, "enabled")
        ):
            return value is False
    return False


def _limits_actions(path: KeyPath, value: Any) -> bool:
    """Whether posting or reading is limited in a way, or at a place, that is not read."""
    match path, value:
        case ("channels", "discord", *_, "actions"), dict():
            return any(value.get(it) is False for it in ("messages", "pins", "search"))
        case (*_, "tools", "message", "crossContext"), {"allowWithinProvider": False}:
            return True
        case (*_, "tools", "message"), {"actions": {"allow": [_, *_]}} | {
            "crossContext": {"allowWithinProvider": False}
        }:
            return True
    return False


def _limits_commands(path: KeyPath, value: Any) -> bool:
    match path, value:
        case ("commands", "allowFrom", service), _:
            return not (is_elsewhere(f"{service}:") or intended_key(path, ["discord"]))
        case ("channels", "discord", *_, "commands"), {"native": False} | {"text": False} | {"allowFrom": _}:
            return True
    return False


def _confines(path: KeyPath, value: Any, document: dict[str, Any]) -> bool:
    """Whether a key of OpenClaw's sandbox or browser promises what ours do not give."""
    match path[-2:], value, document:
        case ("browser", key), _, _ if key in _BROWSER_LIMITS:
            return bool(value)
        case ("sandbox", "backend"), _, _:
            return bool(value != "docker")  # the others keep commands off this machine
        case ("sandbox", "docker"), dict(), _:
            return any(map(value.get, _DOCKER_LIMITS))
        case (_, "sessionToolsVisibility"), "spawned", {"tools": {"sessions": {"visibility": seen}}}:
            return seen in ("agent", "all")
    return False


def instead_of(path: KeyPath, value: Any) -> str | None:
    """What happens in place of a setting that an admin would rely on. Empty if that is just what it asks."""
    match path, value:
        case (("gateway", "bind"), "loopback") | (("gateway", "mode"), "local"):
            return ""
        case ("gateway", "bind"), _:
            return (
                "gateway.bind has no effect: the API listens only on 127.0.0.1. "
                "To reach it from another machine, use an SSH tunnel."
            )
        case ("gateway", "auth"), _:
            return (
                "gateway.auth has no effect: the API always needs the token that each start writes to "
                "gateway.json in the state folder, and takes no other."
            )
    return None


def intended_key(path: KeyPath, known: Iterable[str]) -> str | None:
    if path[-2:] in _NO_SLIPS:
        return None
    written = _letters(str(path[-1]))
    return next((key for key in known if _within(written, _letters(key), 1 if len(key) < 8 else 2)), None)


def intended_tool(written: str) -> str | None:
    """The tool or group that a name in a rule narrowly misses. Any other name may be a plugin's."""
    name = written.strip().lower()
    if name in RULE_NAMES or is_mcp(name) or any(sign in name for sign in "*?["):
        return None
    return "bundle-mcp" if name == "mcp" else intended_key((name,), RULE_NAMES)


def proper_place(path: KeyPath, value: Any) -> str | None:
    """Where a misplaced setting that closes something belongs."""
    match path, value:
        case ("discord",), dict():
            return "channels"
        case (*_, "exec"), dict():
            return "tools"
        case (*_, "sandbox" | "budget"), dict():
            return "agents.defaults"
        case (*_, "tools", "sandbox", "mode" | "workspaceAccess"), _:
            return "agents.defaults.sandbox"
    return None


def _letters(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "").strip()


def _sees_other_agents(document: dict[str, Any]) -> bool:
    match document:
        case {"tools": {"sessions": {"visibility": "all"}}}:
            return True
    return False


def _within(a: str, b: str, slips: int) -> bool:
    """Whether so many added, dropped, changed or swapped letters turn `a` into `b`."""
    if abs(len(a) - len(b)) > slips:
        return False
    while a and b and a[0] == b[0]:
        a, b = a[1:], b[1:]
    if a == b:
        return True
    repairs = [(a[1:], b), (a, b[1:]), (a[1:], b[1:]), (a[:2][::-1] + a[2:], b)]
    return any(_within(*repair, slips - 1) for repair in repairs)

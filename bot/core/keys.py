"""Session keys. They only name a session: its depth and its requester are stored beside them."""

import re
from uuid import uuid4

from bot.core.errors import WrongUsage
from bot.core.routes import Route, asker_on


def conversation_key(agent_id: str, route: Route, user_id: str, dm_scope: str) -> str:
    if not route.is_direct:
        return f"agent:{agent_id}:{route.channel}:channel:{route.target}"
    rest = {
        "main": "main",
        "per-peer": f"direct:{user_id}",
        "per-channel-peer": f"{route.channel}:direct:{user_id}",
        "per-account-channel-peer": f"{route.channel}:{route.account}:direct:{user_id}",
    }[dm_scope]
    return f"agent:{agent_id}:{rest}"


def person_of(key: str) -> str | None:
    """The asker whose DMs on Discord a conversation holds."""
    found = re.fullmatch(r"agent:[^:]+:(?:discord:(?:[^:]+:)?)?direct:(\d+)", key)
    return asker_on("discord", found[1]) if found else None


def is_of_server(key: str) -> bool:
    return key.split(":")[2:4] == ["discord", "channel"]


def in_full(written: str, agent_id: str) -> tuple[str, str]:
    """The key and its agent, which is `agent_id` unless the key names one."""
    match written.split(":", 2):
        case ["agent", named, rest] if named and rest:
            return f"agent:{named.lower()}:{rest}", named.lower()
        case ["agent", _, *_]:
            raise WrongUsage("A session key that starts with agent: is agent:<id>:<rest>.")
    return f"agent:{agent_id}:{written}", agent_id


def acp_key(name: str) -> str:
    return f"agent:{name}:acp:{uuid4()}"


def child_key(agent_id: str, requester_key: str, requester_depth: int) -> str:
    lineage = requester_key.split(":")[-2 * requester_depth :] if requester_depth else []
    return ":".join(["agent", agent_id, *lineage, "subagent", str(uuid4())])

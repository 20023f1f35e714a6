"""`bindings`: which agent answers where."""

from typing import Annotated, Any, Literal

from pydantic import StringConstraints

from bot.config.schema.base import LowerName, Section
from bot.config.schema.ids import ANY, GuildId, PeerId, RoleId

_DISCORD = ("discord", ANY)


class Peer(Section):
    kind: Literal["direct", "dm", "group", "channel"]
    id: PeerId


class Match(Section):
    channel: LowerName
    account_id: LowerName | None = None  # None stands for the default account
    peer: Peer | None = None
    guild_id: GuildId | None = None
    roles: tuple[RoleId, ...] = ()

    @property
    def is_discord(self) -> bool:
        return self.channel in _DISCORD


class Binding(Section):
    agent_id: Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True)]
    type: Literal["route"] = "route"
    match: Match

    @classmethod
    def respell(cls, written: dict[str, Any]) -> dict[str, Any]:
        """Another chat service has ids and keys of its own, and its bindings mean nothing here."""
        match written:
            case {"match": {"channel": str(service)}} if service.strip().lower() not in _DISCORD:
                return {"agentId": "", "match": {"channel": service}}
        return written

"""Chooses the agent for a speaker in a place. The most specific binding wins, and then the first."""

from collections.abc import Collection, Iterable

from bot.config.problems import Problems
from bot.config.schema.bindings import Binding, Match, Peer
from bot.config.schema.ids import ANY
from bot.core.routes import Route

_PEER, _PARENT, _ANY_PEER, _ROLES, _GUILD, _ACCOUNT, _ANY_ACCOUNT = range(7)


def bound_agent(
    bindings: Iterable[Binding], default_account: str, route: Route, user_id: str, roles: Collection[str]
) -> str | None:
    ranked = [
        (rank, binding.match.account_id == ANY, position, binding.agent_id)
        for position, binding in enumerate(bindings)
        if binding.match.is_discord
        and (binding.match.account_id or default_account) in (route.account, ANY)
        and (rank := _rank(binding.match, route, user_id, roles)) is not None
    ]
    return min(ranked)[-1] if ranked else None


def check_bindings(
    bindings: Iterable[Binding], agents: Collection[str], accounts: Collection[str], problems: Problems
) -> None:
    for index, binding in enumerate(bindings):
        if binding.match.is_discord and binding.agent_id not in agents:
            complaint = f'"{binding.agent_id}" is not an agent; use {", ".join(agents)}'
            problems.error(("bindings", index, "agentId"), complaint)
        if binding.match.account_id not in (None, ANY, *accounts):
            complaint = f'"{binding.match.account_id}" is not an account; use {", ".join(accounts)} or "*"'
            problems.error(("bindings", index, "match", "accountId"), complaint)


def _rank(match: Match, route: Route, user_id: str, roles: Collection[str]) -> int | None:
    """None unless all that the binding names is so."""
    if match.guild_id and (route.is_direct or match.guild_id not in (route.guild, ANY)):
        return None
    if match.roles and (route.is_direct or not {ANY, *roles} & set(match.roles)):
        return None
    if match.peer:
        return _peer_rank(match.peer, route, user_id)
    if match.roles:
        return _ROLES
    if match.guild_id:
        return _GUILD
    return _ANY_ACCOUNT if match.account_id == ANY else _ACCOUNT


def _peer_rank(peer: Peer, route: Route, user_id: str) -> int | None:
    if (peer.kind in ("direct", "dm")) != route.is_direct:
        return None
    here = user_id if route.is_direct else route.target
    return {ANY: _ANY_PEER, route.parent: _PARENT, here: _PEER}.get(peer.id)

"""Audiences: who can view a conversation, and the folder that those people share.

A channel's permissions can change at any time, so an audience is worked out at each use and never kept.
"""

import os
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path

from bot.config.channels import CHANNELS, policy_of
from bot.config.config import Agent, Config
from bot.core import keys
from bot.core.routes import LOCAL_ASKER, OUTBOUND, PERSON, SCRIPT, TERMINAL, Route, asker_on, decode_route
from bot.sessions.choices import agent_of
from storage import places, sessions
from storage.tables import Origin, Session
from storage.transaction import Transaction

TEAM = "team"  # scripts, and the public channels of the server that has the workspace


@dataclass(frozen=True, slots=True)
class Audience:
    """The people who can view a place. Each agent has one folder for them."""

    key: str  # lasts, and is fit for a file's name
    folder: Path
    server: "Audience | None" = None  # the wider audience that it is a part of, whose folder it can read

    @property
    def is_public(self) -> bool:
        """Whether it is a whole server."""
        return self.key == TEAM or self.key.startswith("server-")

    def can_read(self, other: "Audience") -> bool:
        return other.key == self.key or (self.server is not None and other.key == self.server.key)


def audience_of(config: Config, session: Session, origin: Origin) -> Audience:
    """Whose folder holds the files of a session's work. A sub-agent has its requester's audience."""
    agent, route = agent_of(config, session), decode_route(origin.route)
    return audience_for_files(config, agent, route, origin.asker, session.root_key)


def audience_for_files(config: Config, agent: Agent, route: Route, asker: str, root_key: str) -> Audience:
    """The same for a conversation that may not have a session yet."""
    audience = audience_at(config, agent, route, asker, root_key)
    # What a script finds in a folder of its choice is not the team's.
    if workspace_access(agent) == "none" or (route.folder and audience.key == TEAM):
        return of_conversation(config, agent.id, root_key)
    return audience


def audience_at(config: Config, agent: Agent, route: Route, asker: str = "", root_key: str = "") -> Audience:
    """Return who can view a route. A script or a terminal that joins a conversation has its audience."""
    group = _group_of(root_key) if route.is_direct else route
    person = None if group else keys.person_of(root_key)
    viewers = policy_of(config, group or route).viewers()
    if any(viewers) and not person:
        server = _of_server(config, agent, viewers.server) if viewers.server else None
        return server if server and not viewers.group else named(config, agent.id, viewers.group, server)
    if route.target.startswith(PERSON):
        person = asker_on(route.channel, route.target.removeprefix(PERSON))
    if not (person := person or asker):  # with `dmScope: "main"`, everybody's DMs are one conversation
        return of_conversation(config, agent.id, root_key)
    return named(config, agent.id, person.replace(":", "-"))


def audience_of_history(config: Config, agent: Agent, root_key: str, last_route: str) -> Audience:
    """Who can view a conversation that is not at hand. A script's own may hold the owners' notes."""
    route = decode_route(last_route) if last_route else Route.to_terminal(root_key)
    return audience_at(config, agent, route, "", root_key)


def may_read_history(
    tx: Transaction, config: Config, session: Session, origin: Origin, other_key: str
) -> bool:
    """Whether a session's work may read another session: all who read along must be able to view it."""
    if not (other := sessions.find(tx, other_key)):
        return False
    root = sessions.get(tx, other.root_key)
    if root.key == session.root_key or _is_owner_alone(config, session, origin):
        return True
    agent = agent_of(config, session)
    here = audience_at(config, agent, decode_route(origin.route), origin.asker, session.root_key)
    return here.can_read(audience_of_history(config, agent, root.key, root.last_route))


def may_send_file(config: Config, session: Session, origin: Origin, path: Path, to: Route) -> bool:
    """Whether a file may be posted in another place. An owner who is alone decides that for themselves."""
    if _is_owner_alone(config, session, origin) or to == Route.to_person(origin.asker, to.account):
        return True
    agent = agent_of(config, session)
    here = audience_at(config, agent, decode_route(origin.route), origin.asker, session.root_key)
    if here.server and path.is_relative_to(here.server.folder.resolve()):
        here = here.server
    return audience_at(config, agent, to).can_read(here)


def of_conversation(config: Config, agent_id: str, root_key: str) -> Audience:
    """One conversation alone. Its folder holds what is part of its history, such as an oversized message."""
    return named(config, agent_id, f"scratch-{blake2b(root_key.encode(), digest_size=8).hexdigest()}")


def named(config: Config, agent_id: str, key: str, server: Audience | None = None) -> Audience:
    if key == TEAM:
        return Audience(key, config.agents_by_id[agent_id].workspace)
    # A script can write any session key.
    name = key.replace(os.sep, "-")
    return Audience(name, config.state_dir / f"agents/{agent_id}/private/{name}", server)


def workspace_access(agent: Agent) -> str:
    return "rw" if agent.sandbox.mode == "off" else agent.sandbox.workspace_access


def claim_workspace(tx: Transaction, config: Config, agent_id: str, route: Route) -> None:
    """Gives an agent's workspace to the first server that uses it. Comes before any use of a folder."""
    if route.guild and (agent := config.agents_by_id.get(agent_id)):
        chosen, known = _chosen_guild(config, agent), config.places.guild_of_workspace.get(agent_id)
        if not known or (chosen and chosen != known):
            sharers = [it.id for it in _sharers(config, agent)]
            claimed = next(filter(None, map(places.workspace_guilds(tx).get, sharers)), None)
            places.give_workspace(tx, agent_id, chosen or claimed or route.guild)


def _is_owner_alone(config: Config, session: Session, origin: Origin) -> bool:
    return config.is_owner(origin.asker) and is_in_private(config, session, origin)


def _of_server(config: Config, agent: Agent, guild: str) -> Audience:
    claims = (config.places.guild_of_workspace.get(it.id) for it in _sharers(config, agent))
    owner = _chosen_guild(config, agent) or next(filter(None, claims), guild)
    return named(config, agent.id, TEAM if guild == owner else f"server-{guild}")


def _chosen_guild(config: Config, agent: Agent) -> str | None:
    return next(filter(None, (it.workspace_guild for it in _sharers(config, agent))), None)


def _sharers(config: Config, agent: Agent) -> list[Agent]:
    return [it for it in config.agents_by_id.values() if it.workspace == agent.workspace]


def is_in_private(config: Config, session: Session, origin: Origin) -> bool:
    """Whether the asker is in a conversation of their own.

    With `--to`, a script or its job has no server around it, and yet is in a channel's or someone else's.
    """
    if not decode_route(origin.route).is_direct:
        return False
    if origin.asker != LOCAL_ASKER:
        return True
    person = keys.person_of(session.root_key)
    return config.is_owner(person) if person else not _group_of(session.root_key)


def admits_others(config: Config, session: Session, origin: Origin) -> bool:
    """Whether anyone but an owner may be heard in the conversation that an owner's request is in."""
    if not (route := decode_route(origin.route)).is_direct:
        return policy_of(config, route).allows_non_owners()
    if keys.is_of_server(session.root_key):  # which does not say of which one
        return admits_members(config)
    return not is_in_private(config, session, origin)


def admits_members(config: Config) -> bool:
    """Whether anyone but an owner may be heard in some server."""
    return any(it.guilds or it.group_policy == "open" for it in config.accounts.values())


def _group_of(root_key: str) -> Route | None:
    """Return the channel or thread that a conversation is named for. Its key has no account or server."""
    match root_key.split(":")[2:]:
        case [channel, "channel", *_, target] if channel in CHANNELS.keys() - {SCRIPT, TERMINAL, OUTBOUND}:
            return Route(channel, "", target, kind="channel")
    return None

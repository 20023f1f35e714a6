"""Which session a script means."""

from bot.config.config import Config
from bot.core import keys
from bot.core.errors import WrongUsage
from bot.core.routes import Route
from bot.core.targets import parse_target
from bot.turns.request import TurnRequest
from storage import sessions
from storage.tables import Session
from storage.transaction import Transaction

LONGEST_KEY = 500

_STAY_BARE = ("global", "unknown")


def open_session(tx: Transaction, config: Config, request: TurnRequest, recipient: Route | None) -> Session:
    """`recipient` is the place that `--to` names, if that is on Discord."""
    wanted = request.agent.lower() if request.agent else None
    key, agent_id = _choose(tx, config, request, recipient, wanted)
    if len(key) > LONGEST_KEY or not key.isprintable():
        raise WrongUsage(f"A session key is one line of at most {LONGEST_KEY} characters.")
    session = sessions.find(tx, key)
    agent_id = session.agent_id if session else agent_id
    if wanted and wanted != agent_id:
        raise WrongUsage(f"The session {key} belongs to the agent {agent_id}, but --agent is {wanted}.")
    if agent_id not in config.agents_by_id:
        raise WrongUsage(f"There is no agent {agent_id!r}. Use one of: {', '.join(config.agents_by_id)}.")
    if session and session.depth:
        raise WrongUsage(f"{key} is a sub-agent. Write to its requester, {session.requester_key}.")
    return session or sessions.create(tx, key, agent_id)


def _choose(
    tx: Transaction, config: Config, request: TurnRequest, recipient: Route | None, wanted: str | None
) -> tuple[str, str]:
    agent_id = wanted or config.default_agent.id
    if key := request.session_key:
        return (key, agent_id) if key in _STAY_BARE and not wanted else keys.in_full(key, agent_id)
    if request.session_id:
        if session := sessions.find_by_id(tx, request.session_id):
            return session.key, session.agent_id
        return f"agent:{agent_id}:explicit:{request.session_id}", agent_id
    if request.to:
        return _of_recipient(config, request, recipient, wanted)
    return f"agent:{agent_id}:main", agent_id


def _of_recipient(
    config: Config, request: TurnRequest, route: Route | None, wanted: str | None
) -> tuple[str, str]:
    target = parse_target(written := str(request.to))
    if route and target:
        if route.is_direct and target.kind != "user":
            raise WrongUsage(f"--to {written!r} is a DM. Name the person instead, as user:<id>.")
        agent_id = wanted or config.agent_for(route, target.value, ()) or config.default_agent.id
        return keys.conversation_key(agent_id, route, target.value, config.session.dm_scope), agent_id
    # Nobody chats from there, so it shares its session with nobody, whatever `dmScope` is.
    agent_id, is_phone = wanted or config.default_agent.id, target and target.kind == "phone"
    channel = (request.channel or ("phone" if is_phone else "discord")).lower()
    if channel == "discord":
        raise WrongUsage(
            f"--to {written!r} was not found. Use channel:<id>, user:<id>, <#id>, <@id> or #name."
        )
    return f"agent:{agent_id}:{channel}:direct:{target.value if target and is_phone else written}", agent_id

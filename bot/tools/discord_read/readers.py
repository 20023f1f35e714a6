"""Works out who will see what a run reads from Discord."""

from bot.config.config import Config
from bot.core import keys
from bot.core.channel_history import Readers
from bot.core.errors import Refused
from bot.core.routes import LOCAL_ASKER, PERSON, SCRIPT, asker_on, decode_route, user_id_of
from storage import pairings, turns
from storage.tables import Origin, Session
from storage.transaction import Transaction


def readers_of(tx: Transaction, config: Config, session: Session, origin: Origin) -> Readers:
    """Returns those who see the answer, and those who can question its conversation later.

    A sub-agent or a job has the origin and the conversation of its requester, and so the same readers.
    """
    routes, root_key = [decode_route(origin.route)], session.root_key
    if routes[0].channel == SCRIPT and (turn := turns.find(tx, routes[0].target)) and turn.delivery_route:
        routes.append(decode_route(turn.delivery_route))
    if not all(it.is_local or it.channel == "discord" for it in routes):
        raise Refused("This answer goes to another service, where anyone may see it, so Discord is not read.")
    holds_all_dms = config.session.dm_scope == "main" and root_key.split(":")[2:] == ["main"]
    if holds_all_dms and not _is_alone_in_dms(tx, config, origin.asker):
        raise Refused(
            'With session.dmScope "main", other people\'s DMs share this conversation, so Discord is '
            "not read here. Ask in a server."
        )
    on_discord = [it for it in routes if not it.is_local]
    targets = [it.target for it in on_discord]
    if person := keys.person_of(root_key):
        targets.insert(0, PERSON + user_id_of(person))
    elif keys.is_of_server(root_key):
        targets.append(root_key.rpartition(":")[2])
    if not all(it.removeprefix(PERSON).isdecimal() for it in targets):  # a script can write any session key
        raise Refused("Discord does not know this conversation's channel, so nothing is read.")
    return Readers(
        on_discord[0].account if on_discord else config.default_account,
        "" if origin.asker == LOCAL_ASKER else user_id_of(origin.asker),
        frozenset(it.removeprefix(PERSON) for it in targets if it.startswith(PERSON)),
        frozenset(it for it in targets if not it.startswith(PERSON)),
        next((it.guild for it in on_discord if it.guild), ""),
        targets[0] if targets else "",
    )


def _is_alone_in_dms(tx: Transaction, config: Config, asker: str) -> bool:
    """Whether nobody else is heard in a DM. The owner at the machine is the one owner on Discord."""
    heard = {asker_on("discord", user_id) for _, user_id in pairings.approved_since(tx)}
    for account in config.accounts.values():
        if account.dm_policy == "open":
            return False
        heard |= {asker_on("discord", it) for it in account.allow_from} or {*config.owners} - {LOCAL_ASKER}
    return heard <= {asker} or (asker == LOCAL_ASKER and len(heard) == 1 and config.is_owner(heard.pop()))

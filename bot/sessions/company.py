"""Who else takes part in a conversation: they can steer its runs, and ask what those have read."""

from bot.config.config import Config
from bot.core import keys
from bot.core.routes import LOCAL_ASKER, Route, asker_on, decode_route
from storage.tables import Origin, Session


def is_in_private(config: Config, session: Session, origin: Origin) -> bool:
    """Whether the asker is in a conversation of their own.

    With `--to`, a script or its job has no server around it, and yet is in a channel's or someone else's.
    """
    if not decode_route(origin.route).is_direct:
        return False
    if origin.asker != LOCAL_ASKER:
        return True
    person = keys.person_of(session.root_key)
    return config.is_owner(person) if person else not keys.is_of_server(session.root_key)


def admits_others(config: Config, session: Session, origin: Origin) -> bool:
    """Whether anyone but an owner may be heard in the conversation that an owner's request is in."""
    if not (route := decode_route(origin.route)).is_direct:
        return _hears_others(config, route)
    if keys.is_of_server(session.root_key):  # which does not say of which one
        return any(it.guilds or it.group_policy == "open" for it in config.accounts.values())
    return not is_in_private(config, session, origin)


def _hears_others(config: Config, route: Route) -> bool:
    account = config.account(route.account)
    guild, channel = account.rules_for(route)
    if not guild:
        return account.group_policy == "open"
    rule = channel if channel and (channel.users or channel.roles) else guild
    askers = [asker_on(route.channel, user_id) for user_id in rule.users or ()]
    return bool(rule.roles) or not askers or not all(map(config.is_owner, askers))

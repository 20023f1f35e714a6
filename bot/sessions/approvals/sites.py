"""The sites that a place has allowed its runs to reach, whatever they have read."""

from bot.config.channels import policy_of
from bot.config.config import Config
from bot.core.errors import Refused
from bot.core.routes import Route, decode_route
from storage import grants
from storage.tables import Origin
from storage.transaction import Transaction


def place_of(origin: Origin) -> str:
    """A channel shares its grants with its public threads, and the terminal with scripts."""
    if (route := decode_route(origin.route)).is_local:
        return "local"
    return f"{route.channel}:{route.target if route.private else route.parent or route.target}"


def allowed(tx: Transaction, origin: Origin) -> frozenset[str]:
    return frozenset(grant.subject for grant in grants.in_place(tx, place_of(origin), "site"))


def allow(tx: Transaction, config: Config, origin: Origin, root_key: str, site: str, by: str) -> None:
    """Allows the site in the origin's place, if `by` may decide that for everybody there."""
    route = decode_route(origin.route)
    if not (is_approver(config, route, by) or (route.is_direct and by == origin.asker)):
        raise Refused("Only an owner or an approver of this bot can allow a site for everybody here.")
    grants.add(tx, place_of(origin), "site", site, by=by, root_key=root_key)


def is_approver(config: Config, route: Route, person: str) -> bool:
    return config.is_owner(person) or person in policy_of(config, route).approvers()

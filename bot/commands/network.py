"""`/network`: the sites that this place has allowed."""

from typing import Annotated

from bot.commands.command import Answer, Call, Choice, CommandSet, Hints
from bot.config.config import Config
from bot.core import urls
from bot.core.errors import UserError
from bot.core.markdown import inline_code
from bot.core.routes import mention_of
from bot.runtime.inbox import Approach
from bot.sessions.approvals import sites
from storage import grants
from storage.owners import GATEWAY
from storage.transaction import Transaction

MAX_SITE_LENGTH = 260

commands = CommandSet("The web", groups={"network": "List, allow and revoke the sites that I may open here"})


def suggest_sites(tx: Transaction, config: Config, approach: Approach) -> list[Choice]:
    return [Choice(site, site) for site in sorted(sites.allowed(tx, approach.origin(GATEWAY)))]


@commands.add("network list")
def list_sites(tx: Transaction, call: Call) -> Answer:
    """List the sites that I may open here without asking"""
    lines = [
        f"{inline_code(grant.subject)}, by {mention_of(grant.granted_by)}, <t:{int(grant.created_at)}:f>"
        for grant in grants.in_place(tx, sites.place_of(call.caller.origin), "site")
    ]
    return Answer("\n".join(lines) or "No site has been allowed here. `/network allow` adds one.")


@commands.add("network allow")
def allow(tx: Transaction, call: Call, site: str) -> Answer:
    """Let me open any address on a site here without asking"""
    caller, site = call.caller, _site_named(site)
    sites.allow(tx, caller.config, caller.origin, caller.session.root_key, site, caller.origin.asker)
    return Answer(f"Allowed {inline_code(site)} here.", f"{call.person} allowed {inline_code(site)} here.")


@commands.add("network revoke")
def revoke(tx: Transaction, call: Call, site: Annotated[str, Hints(suggest_sites)]) -> Answer:
    """Make me ask about a site again"""
    if not grants.remove(tx, sites.place_of(call.caller.origin), "site", site := _site_named(site)):
        raise UserError("That site has not been allowed here. `/network list` shows those that have.")
    return Answer(f"Revoked {inline_code(site)}.", f"{call.person} revoked {inline_code(site)} here.")


def _site_named(written: str) -> str:
    url = urls.parse(written if "://" in written else f"https://{written.strip()}")
    site = urls.site_of(url) if url else ""
    if not 0 < len(site) <= MAX_SITE_LENGTH or not all(it.isalnum() or it in "-_.:[]" for it in site):
        raise UserError("Give one site by its name, such as `docs.python.org`. Wildcards are not taken.")
    return site

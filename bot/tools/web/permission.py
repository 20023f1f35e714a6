"""Where a run may go unasked once it has read outside text and has something to give away.

An address that the model made up can carry what the model knows. One that it was given cannot.
"""

from collections.abc import Iterable
from typing import NamedTuple

from yarl import URL

from bot.core.errors import UserError
from bot.core.markdown import shorten
from bot.core.questions import Question, confirmation
from bot.core.urls import identity, not_echoed, site_of
from bot.sessions import exposure
from bot.sessions.approvals import sites
from bot.subagents.caller import Caller
from storage.transaction import Transaction


class Limit(NamedTuple):
    """The only sites that may receive what the model has written in this call."""

    sites: frozenset[str]

    def admits(self, url: URL) -> bool:
        return site_of(url) in self.sites


async def limit_of(caller: Caller, url: URL | None = None) -> Limit | None:
    """Returns None if the call cannot give anything away, or if `url` is one that the model was given."""

    def read(tx: Transaction) -> Limit | None:
        is_known = url is not None and exposure.knows_url(tx, caller.session, url)
        return None if is_known else Limit(sites.allowed(tx, caller.origin))

    if not _is_limited(caller):
        return None
    assert caller.store
    return await caller.store.read(read)


async def confirm_opening(caller: Caller, url: URL) -> Question | None:
    if not (limit := await limit_of(caller, url)) or limit.admits(url):
        return None
    return confirmation("open an address that it wrote itself", str(url), site=site_of(url))


def given_by_page(caller: Caller, page: URL, links: Iterable[URL]) -> list[URL]:
    """Returns the page's links, less what it only repeats of its own address.

    That address counts if nothing limited the call, so that reading on in the page asks nothing.
    """
    own = identity(page.with_fragment(None))
    others = (link for link in links if identity(link.with_fragment(None)) != own)
    return [*([] if _is_limited(caller) else [page]), *not_echoed(others, page.raw_path_qs)]


def _is_limited(caller: Caller) -> bool:
    return caller.must_confirm and caller.exposure.can_leak


def not_followed(url: URL) -> UserError:
    return UserError(f"That leads to another site. To go there, open this itself: {shorten(str(url), 2000)}")

"""The tabs of one context, of which the newest is acted on."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from playwright import async_api as playwright
from playwright.async_api import BrowserContext, CDPSession, Dialog, Frame, Locator, Page, Request, Route
from yarl import URL

from bot.config.config import Config
from bot.core import urls
from bot.core.errors import UserError
from bot.core.markdown import shorten
from bot.core.quoting import as_data
from bot.tools.browser.chromium import Chromium
from bot.tools.browser.proxy import Proxy
from bot.tools.web.addresses import unreachable
from bot.tools.web.permission import Limit, not_followed

MOST_TABS = 5
ELEMENT_SECONDS = 5.0  # for an element to become visible, still and enabled
SETTLING_SECONDS = 2.0  # for what an action has made the page load
_QUIET_SECONDS = 0.05
_MOST_NOTES = 5
_AWAITED = ("document", "script", "stylesheet", "xhr", "fetch")


class Window:
    def __init__(self, context: BrowserContext, proxy: Proxy) -> None:
        self.context = context
        self._notes: list[str] = []  # what happened that the page does not show
        self.failure: UserError | None = None  # why a tab could not load its page
        self._proxy = proxy
        self._loading: set[Request] = set()
        self._limit: Limit | None = None
        self._stopped: URL | None = None  # the last address that the limit has kept from loading
        self._watched: set[Page] = set()
        context.on("page", self._admit)
        context.on("dialog", self._dismiss)
        context.on("request", self._begun)
        context.on("requestfinished", self._ended)
        context.on("requestfailed", self._failed)
        context.on("response", self._answered)

    @property
    def page(self) -> Page:
        if not self.context.pages:
            raise UserError("No page is open. Use open first.")
        return self.context.pages[:MOST_TABS][-1]

    async def element(self, ref: str) -> Locator:
        found = self.page.locator(f"aria-ref={ref}")
        with suppress(playwright.Error):  # its frame has gone
            if await found.count():
                return found
        raise UserError(f"The page has no {ref} now. Take a snapshot for its present refs.")

    async def sites_at(self, ref: str) -> set[str]:
        """Returns the site of that element's frame. Without a ref, any frame may have the focus."""
        if not ref:
            return set(map(_site_of, self.page.frames))
        handle = await (await self.element(ref)).element_handle()
        return {_site_of(await handle.owner_frame())}

    async def confine(self, limit: Limit | None) -> None:
        """Lets pages and frames load only from these sites. None lifts that."""
        if self._limit and not limit:  # the old tabs, and their histories, still hold what the model wrote
            for page in self.context.pages:
                await page.close()
            await self.context.new_page()
        self._limit = limit
        if limit and not self._watched:
            await self.context.route("**/*", self._check_request)
        if limit and (page := self.page) not in self._watched:
            self._watched.add(page)
            # Playwright's routes see new tabs, but not where a redirect leads.
            devtools = await self.context.new_cdp_session(page)
            devtools.on("Fetch.requestPaused", partial(self._check_redirect, devtools))
            await devtools.send("Fetch.enable", {"patterns": [{"resourceType": "Document"}]})

    async def _check_request(self, route: Route) -> None:
        with suppress(playwright.Error):
            if route.request.is_navigation_request() and self._stops(route.request.url):
                await route.abort("blockedbyclient")
            else:
                await route.continue_()

    async def _check_redirect(self, devtools: CDPSession, paused: dict[str, Any]) -> None:
        request = {"requestId": paused["requestId"]}
        with suppress(playwright.Error):
            if self._stops(paused["request"]["url"]):
                await devtools.send("Fetch.failRequest", request | {"errorReason": "BlockedByClient"})
            else:
                await devtools.send("Fetch.continueRequest", request)

    def _stops(self, address: str) -> bool:
        if not self._limit or ((url := urls.parse(address)) and self._limit.admits(url)):
            return False
        self._stopped = url
        return True

    def begin(self) -> None:
        self.failure = None
        self._loading.clear()  # a long poll holds up only the action that started it

    async def settle(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(SETTLING_SECONDS):
                quiet = 0
                while quiet < 2:
                    await asyncio.sleep(_QUIET_SECONDS)
                    quiet = 0 if self._loading else quiet + 1

    async def stop_loading(self) -> None:
        """Nothing can be read of a tab while it waits for a server."""
        if any(map(_is_for_a_tab, self._loading)):
            await (await self.context.new_cdp_session(self.page)).send("Page.stopLoading")

    async def look(self) -> tuple[list[str], str]:
        """Some lines about the page, and its ARIA snapshot."""
        for _ in range(2):
            with suppress(playwright.Error):  # the page may have moved on meanwhile
                return await self._look()
            await self.settle()
        return await self._look()

    async def _look(self) -> tuple[list[str], str]:
        if not self.context.pages:
            raise playwright.Error("no tab is left")
        root = (page := self.page).locator(":root")  # not every document has a body, or even this
        snapshot = await root.aria_snapshot(mode="ai", timeout=0) if await root.count() else ""
        title, tabs = await page.title(), len(self.context.pages[:MOST_TABS])
        notes, self._notes = self._notes, []
        return [page.url, title, f"Tab {tabs} of {tabs}" if tabs > 1 else "", *notes], snapshot

    def _note(self, text: str) -> None:
        self._notes = [*self._notes, text][-_MOST_NOTES:]

    async def _admit(self, page: Page) -> None:
        page.on("download", lambda _: self._note("A download was refused."))
        if page in self.context.pages[MOST_TABS:]:
            self._note(f"A new tab was closed: {MOST_TABS} are open.")
            with suppress(playwright.Error):
                await page.close()

    async def _dismiss(self, dialog: Dialog) -> None:
        with suppress(playwright.Error):
            if dialog.type == "beforeunload":  # dismissing it would make the page impossible to leave
                await dialog.accept()
            else:
                self._note(f"Dismissed {dialog.type}: {dialog.message}")
                await dialog.dismiss()

    def _begun(self, request: Request) -> None:
        if request.resource_type in _AWAITED:
            self._loading.add(request)

    def _ended(self, request: Request) -> None:
        self._loading.discard(request)

    def _answered(self, response: playwright.Response) -> None:
        if response.status >= 400 and _is_for_a_tab(response.request):
            self._note(f"HTTP {response.status}")

    def _failed(self, request: Request) -> None:
        self._ended(request)
        if _is_for_a_tab(request) and "ERR_ABORTED" not in (reason := request.failure or ""):
            if self._stopped and "ERR_BLOCKED_BY_CLIENT" in reason:
                self.failure = not_followed(self._stopped)
            elif fault := self._proxy.faults.get(urlsplit(request.url).hostname or ""):
                self.failure = unreachable(fault, "browser.allowPrivateNetwork")
            else:
                self.failure = UserError(f"The page could not be loaded: {reason}.")


@asynccontextmanager
async def opened(chromium: Chromium, config: Config, *, private: bool) -> AsyncIterator[Window]:
    async with Proxy(private=private).listening() as proxy, chromium.context(config, proxy) as context:
        context.set_default_timeout(ELEMENT_SECONDS * 1000)
        yield Window(context, proxy)


def explained(error: playwright.Error, config: Config) -> UserError:
    """Playwright quotes the page, so its words are fenced."""
    first, *log = config.redact.known(error.message).strip().split("\n")
    why = [line.strip(" -") for line in log if "intercepts" in line or " is not " in line][-1:]
    return UserError(f"That failed.\n{as_data(shorten(' '.join([first, *why]), 400))}")


def _site_of(frame: Frame | None) -> str:
    """A frame without an address of its own belongs to the page around it."""
    while frame:
        if url := urls.parse(frame.url):
            return urls.site_of(url)
        frame = frame.parent_frame
    return ""


def _is_for_a_tab(request: Request) -> bool:
    try:
        return request.is_navigation_request() and not request.frame.parent_frame
    except playwright.Error:  # a new tab has no frame yet
        return True

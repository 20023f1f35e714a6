"""The one Chromium: started for the first context, and ended a while after the last."""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from loguru import logger
from playwright.async_api import Browser, BrowserContext, Error, async_playwright

from bot.config.config import Config
from bot.core.background import Background
from bot.core.errors import UserError
from bot.host.environment import clean_environment
from bot.host.killing import kill_all
from bot.tools.browser.kept import Kept
from bot.tools.browser.program import find_chromium
from bot.tools.browser.proxy import Proxy

IDLE_SECONDS = 60.0
ANSWER_SECONDS = 10.0  # a browser that takes longer over a trifle has hung
_EXIT_SECONDS = 1

# Playwright's own flags turn off updates, sync and other background traffic.
_FLAGS = (
    "--disable-gpu",
    # A SOCKS proxy carries no UDP, so these would go round it.
    "--disable-quic",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",  # the headless shell's spelling
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)
_NO_SANDBOX = "its sandbox needs user namespaces. An admin can allow those, or set browser.noSandbox."
_EVEN_LOOPBACK = "<-loopback>"  # or Chromium would reach loopback and link-local addresses directly
_DRIVER_LAUNCHER = str(Path(__file__).with_name("start_driver.sh"))


class Chromium:
    def __init__(self) -> None:
        self._running: Kept[Browser] | None = None
        self._contexts = 0
        self._idling: asyncio.TimerHandle | None = None
        self._endings = Background()

    @asynccontextmanager
    async def context(self, config: Config, proxy: Proxy) -> AsyncIterator[BrowserContext]:
        """Shares no cookie, storage or connection with any other."""
        if self._contexts >= config.browser.max_contexts:
            raise UserError("Other tasks are using all of browser.maxContexts. Try later, or use web_fetch.")
        self._contexts += 1
        if self._idling:
            self._idling.cancel()
        try:
            running, context = await self._new_context(config, proxy)
            try:
                yield context
            finally:
                await proxy.cut()
                try:
                    await asyncio.wait_for(context.close(), ANSWER_SECONDS)
                except (Error, TimeoutError):
                    self._end(running)
        finally:
            self._contexts -= 1
            if not self._contexts and self._running:
                self._idling = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._end, self._running)

    async def close(self) -> None:
        if self._idling:
            self._idling.cancel()
        if self._running:
            self._end(self._running)
        await self._endings.close(grace_seconds=ANSWER_SECONDS)

    async def _new_context(self, config: Config, proxy: Proxy) -> tuple[Kept[Browser], BrowserContext]:
        was_running = self._running is not None
        running = self._running = self._running or Kept(launched(config))
        try:
            opening = (await running.get()).new_context(
                proxy={"server": proxy.url, "bypass": _EVEN_LOOPBACK}, accept_downloads=False
            )
            return running, await asyncio.wait_for(opening, ANSWER_SECONDS)
        except Exception as error:
            self._end(running)
            if was_running and not isinstance(error, UserError):  # it died or hung while nobody looked
                return await self._new_context(config, proxy)
            raise

    def _end(self, running: Kept[Browser]) -> None:
        if self._running is running:
            self._running = None
            self._endings.start(running.close())


@asynccontextmanager
async def launched(config: Config) -> AsyncIterator[Browser]:
    """Playwright's driver ends it when its pipe to us closes, however the bot has ended."""
    settings = config.browser
    _hide_secrets_from_driver()
    environment = await asyncio.to_thread(_environment, config.state_dir / "browser")
    async with Proxy(private=False).listening() as dead_end, async_playwright() as playwright:
        await dead_end.cut()  # for what Chromium itself would fetch
        try:
            browser = await playwright.chromium.launch(
                executable_path=find_chromium(settings.executable_path),
                args=_FLAGS,
                env={**environment},
                proxy={"server": dead_end.url, "bypass": _EVEN_LOOPBACK},
                chromium_sandbox=is_confined(config),
                handle_sigint=False,  # in a terminal, Ctrl-C only stops a reply
                timeout=30_000,
            )
        except Error as error:
            logger.warning("Chromium did not start: {}", error.message)
            why = _NO_SANDBOX if "sandboxing failed" in error.message else error.message.partition("\n")[0]
            raise UserError(f"Chromium did not start: {why}") from None
        leader = await asyncio.wait_for(_leader_of(browser), ANSWER_SECONDS)
        try:
            yield browser
        finally:
            try:
                with suppress(Error):  # it has gone already
                    await asyncio.wait_for(browser.close(), _EXIT_SECONDS)
            except TimeoutError:
                await asyncio.to_thread(kill_all, leader)


def is_confined(config: Config) -> bool:
    """As root, Chromium refuses to start with its sandbox."""
    return not config.browser.no_sandbox and os.geteuid() != 0


async def _leader_of(browser: Browser) -> int:
    """Playwright starts it in a session of its own."""
    answer = await (await browser.new_browser_cdp_session()).send("SystemInfo.getProcessInfo")
    return os.getsid(next(it["id"] for it in answer["processInfo"] if it["type"] == "browser"))


def _environment(home: Path) -> dict[str, str]:
    """A home without the user's certificates, and nothing to hand a link such as mailto: to."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    for opener in ("xdg-open", "xdg-email"):
        with suppress(FileExistsError):
            (home / opener).symlink_to(shutil.which("false") or "/bin/false")
    clean = clean_environment()
    return clean | {"HOME": str(home), "PATH": f"{home}{os.pathsep}{clean['PATH']}"}


def _hide_secrets_from_driver() -> None:
    """Have Playwright start its driver through our script. It would pass on our whole environment."""
    if (chosen := os.environ.get("PLAYWRIGHT_NODEJS_PATH", "")) != _DRIVER_LAUNCHER:
        os.environ.update(PLAYWRIGHT_NODEJS_PATH=_DRIVER_LAUNCHER, DRIVER_NODEJS_PATH=chosen)

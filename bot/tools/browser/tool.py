"""The `browser` tool."""

import asyncio
import re
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import BeforeValidator, Field
from yarl import URL

from bot.core import urls
from bot.core.arguments import Arguments
from bot.core.errors import UserError
from bot.core.exposure import Exposure
from bot.core.questions import Question, confirmation
from bot.subagents.caller import Caller
from bot.tools.browser.program import why_unavailable
from bot.tools.tool import Output, OutsideTool
from bot.tools.web.download import refuse_secrets
from bot.tools.web.permission import confirm_opening, given_by_page, limit_of

if TYPE_CHECKING:
    from bot.tools.browser.visit import Visit

# Keys that write nothing.
_MOVING_KEY = re.compile(r"(Shift\+)?(Enter|Tab|Escape|Home|End|Page(Up|Down)|Arrow(Up|Down|Left|Right))")
_LINK = re.compile(r"^ *'?link\b.*: (\S+)$", re.MULTILINE)
_NEEDS = {"click": ("ref",), "type": ("ref", "text"), "select": ("ref", "text"), "press": ("text",)}


class Browsing(Arguments):
    ignored = ("profile", "targetId")
    verbatim = ("text",)
    action: Annotated[
        Literal["open", "snapshot", "click", "type", "select", "press", "back", "screenshot", "close"],
        BeforeValidator(lambda written: "open" if written == "navigate" else written),  # OpenClaw's word
    ]
    url: str = Field("", max_length=8000)
    ref: str = Field("", max_length=20)
    text: str | None = Field(None, max_length=50_000)
    submit: bool = False
    offset: int = Field(0, ge=0)

    @property
    def enters_text(self) -> bool:
        """Whether the page gets text of the model's own, which its scripts and forms can send anywhere."""
        return self.action == "type" or (
            self.action == "press" and not _MOVING_KEY.fullmatch(self.text or "")
        )


async def browser(caller: Caller, arguments: Browsing) -> Output:
    """Use a page in Chromium until your turn ends. Returns its outline, with refs like e5. text: what to
    type, an option or a key."""
    url = _checked(caller, arguments)
    return await (await _visit(caller)).act(caller, arguments.model_copy(update={"url": str(url or "")}))


def _checked(caller: Caller, arguments: Browsing) -> URL | None:
    """Returns the URL to open, if the call has one."""
    for name in _NEEDS.get(arguments.action, ()):
        if name not in arguments.model_fields_set:
            raise UserError(f"{arguments.action} needs {name}.")
    if arguments.ref and not (arguments.ref.isascii() and arguments.ref.isalnum()):
        raise UserError("A ref is like e5, from the page's outline.")
    url = urls.http_url(arguments.url) if arguments.action == "open" else None
    refuse_secrets(caller.config, f"{arguments.url} {url or ''} {arguments.text or ''}")
    return url


async def _confirm(caller: Caller, arguments: Browsing) -> Question | None:
    if url := _checked(caller, arguments):
        return await confirm_opening(caller, url)
    if not (arguments.enters_text and (limit := await limit_of(caller))):
        return None
    if not (others := sorted(await (await _visit(caller)).sites_typed_into(arguments) - limit.sites)):
        return None
    details = f"On: {', '.join(others) or 'a page without an address'}\n\n{arguments.text}"
    return confirmation("type into a web page", details, site=others[0] if len(others) == 1 else "")


def _urls_given(caller: Caller, arguments: Browsing, result: str) -> list[URL]:
    """Only links count, as the outline also shows what the model has typed."""
    page = None if arguments.offset else urls.parse(result.removeprefix("<data>\n").partition("\n")[0])
    links: list[URL] = []
    for written in _LINK.findall(result):
        with suppress(ValueError):
            links += filter(None, [urls.parse(str(page.join(URL(written))) if page else written)])
    links = list(urls.not_echoed(links, arguments.text or ""))
    return given_by_page(caller, page, links) if page else links


async def _visit(caller: Caller) -> "Visit":
    await asyncio.shield(_importing(asyncio.get_running_loop()))
    from bot.tools.browser.visit import Visit

    return caller.held(Visit)


@cache
def _importing(loop: asyncio.AbstractEventLoop) -> asyncio.Future[object]:
    """One import for all."""
    return loop.run_in_executor(None, import_module, "bot.tools.browser.visit")


TOOLS = (
    OutsideTool(
        browser,
        unavailable=why_unavailable,
        brings=Exposure.OUTSIDE,
        fences=True,
        confirms=_confirm,
        gives_urls=_urls_given,
        in_order=True,
    ),
)

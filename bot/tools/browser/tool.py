"""The `browser` tool."""

import asyncio
from functools import cache
from importlib import import_module
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from bot.core.arguments import Arguments
from bot.core.errors import UserError
from bot.subagents.caller import Caller
from bot.tools.browser.program import why_unavailable
from bot.tools.tool import Output, OutsideTool
from bot.tools.web.download import refuse_secrets
from bot.tools.web.fetch import http_url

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


async def browser(caller: Caller, arguments: Browsing) -> Output:
    """Use a page in Chromium until your turn ends. Returns its outline, with refs like e5. text: what to
    type, an option or a key."""
    for name in _NEEDS.get(arguments.action, ()):
        if name not in arguments.model_fields_set:
            raise UserError(f"{arguments.action} needs {name}.")
    if arguments.ref and not (arguments.ref.isascii() and arguments.ref.isalnum()):
        raise UserError("A ref is like e5, from the page's outline.")
    url = http_url(arguments.url) if arguments.action == "open" else ""
    refuse_secrets(caller.config, f"{arguments.url} {url} {arguments.text or ''}")
    await asyncio.shield(_importing(asyncio.get_running_loop()))
    from bot.tools.browser.visit import Visit

    return await caller.held(Visit).act(caller, arguments.model_copy(update={"url": str(url)}))


@cache
def _importing(loop: asyncio.AbstractEventLoop) -> asyncio.Future[object]:
    """One import for all, so that a step's calls go on in the order in which they were written."""
    return loop.run_in_executor(None, import_module, "bot.tools.browser.visit")


TOOLS = (OutsideTool(browser, unavailable=why_unavailable),)

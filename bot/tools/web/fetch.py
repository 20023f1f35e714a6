"""The `web_fetch` tool."""

from typing import ClassVar, Literal

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema
from yarl import URL

from bot.core.arguments import Arguments
from bot.core.errors import UserError
from bot.core.exposure import Exposure
from bot.core.markdown import shorten
from bot.core.questions import Question
from bot.core.quoting import as_data
from bot.core.urls import MAX_URL_LENGTH, http_url, urls_in
from bot.subagents.caller import Caller
from bot.tools.tool import Output, OutsideTool
from bot.tools.web.download import download, refuse_secrets
from bot.tools.web.pages import Pages
from bot.tools.web.permission import confirm_opening, given_by_page, limit_of

ERROR_PAGE_CHARACTERS = 500

_ACCEPT = "text/markdown, text/html;q=0.9, */*;q=0.8"


class Fetching(Arguments):
    parameter_aliases: ClassVar = {"offset": ("startIndex",), "maxChars": ("maxLength",)}

    url: str = Field(max_length=MAX_URL_LENGTH)
    offset: int = Field(0, ge=0, description="In characters.")
    max_chars: int | None = Field(None, ge=1)
    extract_mode: SkipJsonSchema[Literal["markdown", "text"]] = "markdown"


async def web_fetch(caller: Caller, arguments: Fetching) -> Output:
    """Read an http(s) page as Markdown, or a PDF, Office file, JSON or text. Runs no JavaScript."""
    config, settings = caller.config, caller.config.tools.web.fetch
    url = _requested(caller, arguments)
    page = await download(
        url,
        {"User-Agent": settings.user_agent, "Accept": _ACCEPT},
        seconds=settings.timeout_seconds,
        most_bytes=settings.max_response_bytes,
        redirects=settings.max_redirects,
        private=settings.allow_private_network,
        limit=await limit_of(caller, url),
    )
    most = settings.max_response_bytes
    text = await caller.holdings.shared(Pages).text_of(
        page, plain=arguments.extract_mode == "text", most=most + 1
    )
    is_cut = page.is_cut or len(text) > most
    # Before it is cut into parts, which could part a secret too.
    text = config.redact.known(text[:most])
    if page.status >= 400:
        said = f"\n{as_data(shorten(text, ERROR_PAGE_CHARACTERS))}" if text else ""
        raise UserError(f"The server answered HTTP {page.status}.{said}")
    if not text:
        raise UserError(f"The page (HTTP {page.status}) has no text. It may need JavaScript.")
    if arguments.offset >= len(text):
        raise UserError(f"The text ends at offset {len(text)}.")

    end = arguments.offset + min(arguments.max_chars or settings.max_chars, settings.max_chars_cap)
    moved = f"Redirected to {shorten(str(page.url), 500)}\n\n" if page.url != url else ""
    part = as_data(moved + text[arguments.offset : end])
    if end < len(text):
        return f"{part}\n[Cut at {end} of {len(text)} characters. To read on, pass offset={end}.]"
    return f"{part}\n[Cut: the rest is past the size limit and cannot be fetched.]" if is_cut else part


def _requested(caller: Caller, arguments: Fetching) -> URL:
    url = http_url(arguments.url)
    refuse_secrets(caller.config, f"{arguments.url} {url}")
    return url.with_fragment(None)


async def _confirm(caller: Caller, arguments: Fetching) -> Question | None:
    return await confirm_opening(caller, _requested(caller, arguments))


def _urls_given(caller: Caller, arguments: Fetching, result: str) -> list[URL]:
    return given_by_page(caller, _requested(caller, arguments), urls_in(result))


TOOLS = (
    OutsideTool(
        web_fetch,
        read_only=True,
        brings=Exposure.OUTSIDE,
        fences=True,
        confirms=_confirm,
        gives_urls=_urls_given,
    ),
)

"""The `web_search` tool."""

import html
from collections.abc import Iterator

from yarl import URL

from bot.core.exposure import Exposure
from bot.core.markdown import shorten
from bot.core.quoting import as_data
from bot.core.urls import not_echoed, urls_in
from bot.subagents.caller import Caller
from bot.tools.tool import Output, OutsideTool
from bot.tools.web.download import refuse_secrets
from bot.tools.web.engines import ENGINES, Hit, Query


async def web_search(caller: Caller, arguments: Query) -> Output:
    """Search the web for titles, URLs and snippets."""
    settings = caller.config.tools.web.search
    refuse_secrets(caller.config, arguments.query)
    count = arguments.count or settings.max_results
    hits = await ENGINES[settings.provider](settings, arguments, count)
    return as_data("\n\n".join(map(_shown, hits[:count]))) if hits else "Nothing was found. Try other words."


def _shown(hit: Hit) -> str:
    title, snippet = (html.unescape(text[:2000]) for text in (hit.title, hit.snippet))
    return f"{shorten(title, 200)}\n{shorten(hit.url, 1000)}\n{shorten(snippet, 400)}".strip()


def _urls_given(caller: Caller, arguments: Query, result: str) -> Iterator[URL]:
    return not_echoed(urls_in(result), arguments.query)


TOOLS = (
    OutsideTool(web_search, read_only=True, brings=Exposure.OUTSIDE, fences=True, gives_urls=_urls_given),
)

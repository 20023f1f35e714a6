"""The search providers. Each turns a query into hits."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ClassVar, Literal, NamedTuple

import orjson
from pydantic import Field
from pydantic.json_schema import SkipJsonSchema
from yarl import URL

from bot.config.schema.web import Search
from bot.core.arguments import Arguments
from bot.core.errors import UserError
from bot.tools.web.download import download

BRAVE = "https://api.search.brave.com"
MOST_BYTES = 2_000_000

# A scrape blocks for seconds and cannot be stopped, so it must not take the threads that all else uses.
_SCRAPERS = ThreadPoolExecutor(4, "search")
_BRAVE_HINTS = {
    **dict.fromkeys((401, 403, 422), "If a plain query fails too, an admin must check its API key."),
    429: "Its rate limit or quota is used up; search less often.",
}
_SEARXNG_HINTS = {403: "An admin must add json to search.formats in its settings.yml."}


class Query(Arguments):
    parameter_aliases: ClassVar = {"count": ("limit", "numResults", "maxResults")}

    query: str = Field(max_length=400)
    count: int | None = Field(None, ge=1, le=10, description="1-10")
    freshness: Literal["day", "week", "month", "year"] | None = None
    country: SkipJsonSchema[str] = Field("", pattern="^[A-Za-z]{2}$")
    language: SkipJsonSchema[str] = Field("", pattern="^[A-Za-z]{2}(-[A-Za-z]{2,4})?$")


class Hit(NamedTuple):
    title: str
    url: str
    snippet: str


async def _brave(settings: Search, query: Query, count: int) -> list[Hit]:
    assert settings.api_key
    parameters = {
        "q": query.query,
        "count": str(count),
        "freshness": query.freshness and f"p{query.freshness[0]}",
        "country": query.country.upper(),
        "search_lang": query.language.lower(),
        "result_filter": "web",
        "text_decorations": "false",
    }
    url = URL(settings.base_url or BRAVE) / "res/v1/web/search"
    headers = {"X-Subscription-Token": settings.api_key.get_secret_value()}
    match await _ask(settings, url, parameters, headers, _BRAVE_HINTS):
        case {"web": {"results": list(results)}}:
            return _hits(results, "url", "description")
    return []


async def _searxng(settings: Search, query: Query, count: int) -> list[Hit]:
    assert settings.base_url
    parameters = {
        "q": query.query,
        "format": "json",
        "time_range": query.freshness,
        "language": query.language,
    }
    match await _ask(settings, URL(settings.base_url) / "search", parameters, {}, _SEARXNG_HINTS):
        case {"results": [], "unresponsive_engines": [_, *_]}:
            raise UserError(
                "Nothing was found, but some of SearXNG's engines did not answer. Try again later."
            )
        case {"results": list(results)}:
            return _hits(results, "url", "content")
    return []


async def _keyless(settings: Search, query: Query, count: int) -> list[Hit]:
    try:
        async with asyncio.timeout(settings.timeout_seconds):
            return await asyncio.get_running_loop().run_in_executor(
                _SCRAPERS, _scrape, query, count, settings.timeout_seconds
            )
    except TimeoutError:
        raise UserError(f"No search engine had answered after {settings.timeout_seconds:g} s.") from None


def _scrape(query: Query, count: int, seconds: float) -> list[Hit]:
    from ddgs import DDGS
    from ddgs.exceptions import DDGSException

    try:
        # Its timeout is for each of the engines that it tries in turn.
        results = DDGS(timeout=math.ceil(seconds / 6)).text(
            query.query,
            max_results=count,
            timelimit=query.freshness and query.freshness[0],
            region=f"{query.country or 'us'}-{query.language[:2] or 'en'}".lower(),
        )
    except DDGSException:  # also its way to say that there are no results
        raise UserError(
            "Nothing was found, or the keyless search engines did not answer. "
            "Try other words; if that fails too, an admin can set BRAVE_API_KEY."
        ) from None
    return _hits(results, "href", "body")


async def _ask(
    settings: Search,
    url: URL,
    parameters: Mapping[str, str | None],
    headers: Mapping[str, str],
    hints: Mapping[int, str],
) -> object:
    answer = await download(
        url.with_query({name: value for name, value in parameters.items() if value}),
        {"Accept": "application/json", **headers},
        seconds=settings.timeout_seconds,
        most_bytes=MOST_BYTES,
        redirects=0,  # the key would follow one
        private=True,  # the admin chose this server
    )
    if answer.status != 200:
        raise UserError(
            f"The search provider answered HTTP {answer.status}. {hints.get(answer.status, '')}".strip()
        )
    try:
        return orjson.loads(answer.body)
    except orjson.JSONDecodeError:
        raise UserError("The search provider sent no JSON. An admin must check tools.web.search.") from None


def _hits(results: list[Any], url: str, snippet: str) -> list[Hit]:
    return [
        Hit(*(str(result.get(name) or "") for name in ("title", url, snippet)))
        for result in results
        if isinstance(result, dict) and result.get(url)
    ]


ENGINES: Mapping[str | None, Callable[[Search, Query, int], Awaitable[list[Hit]]]] = {
    "brave": _brave,
    "searxng": _searxng,
    "duckduckgo": _keyless,
}

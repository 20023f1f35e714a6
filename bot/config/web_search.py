"""Settles which provider answers `web_search`."""

from collections.abc import Mapping

from pydantic import SecretStr

from bot.config.problems import Problems
from bot.config.schema.tools import Tools
from bot.config.schema.web import Search

BRAVE_KEY, SEARXNG_URL = "BRAVE_API_KEY", "SEARXNG_BASE_URL"


def with_search_provider(tools: Tools, variables: Mapping[str, str], problems: Problems) -> Tools:
    web = tools.web.model_copy(update={"search": _resolved(tools.web.search, variables, problems)})
    return tools.model_copy(update={"web": web})


def _resolved(search: Search, variables: Mapping[str, str], problems: Problems) -> Search:
    key = search.api_key or SecretStr(variables.get(BRAVE_KEY, "").strip())
    instance = search.base_url or variables.get(SEARXNG_URL, "").strip()
    found = "brave" if key and not search.base_url else "searxng" if instance else "duckduckgo"
    match provider := search.provider or found:
        case "brave" if key:
            return search.model_copy(update={"provider": provider, "api_key": key})
        case "searxng" if instance:
            return search.model_copy(update={"provider": provider, "base_url": instance})
        case "duckduckgo":
            return search.model_copy(update={"provider": provider})
        case "brave":
            lack = f"needs tools.web.search.apiKey or {BRAVE_KEY}"
        case "searxng":
            lack = f"needs tools.web.search.baseUrl or {SEARXNG_URL}"
        case _:
            lack = "is none of brave, searxng and duckduckgo"
    # Falling back would send queries to someone whom the admin did not choose.
    if search.enabled:
        problems.warn(f'web_search is off: the provider "{provider}" {lack}.')
    return search.model_copy(update={"enabled": False})

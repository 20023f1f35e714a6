"""`tools.web`."""

from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, StrictBool, StringConstraints

from bot.config.schema.base import (
    Count,
    LowerName,
    Name,
    Positive,
    Range,
    Secret,
    Section,
    flattened,
    renamed,
    section,
)

Seconds = Annotated[float, Range(1, 600)]


def _http_url(written: str) -> str:
    url = urlsplit(written)
    if url.scheme not in ("http", "https") or not url.hostname:
        raise ValueError("must be a URL that starts with https:// or http://")
    return written


def without_ssrf_policy(written: dict[str, Any]) -> dict[str, Any]:
    current = flattened(written, "ssrfPolicy")
    for old in ("ssrfPolicy.allowPrivateNetwork", "ssrfPolicy.dangerouslyAllowPrivateNetwork"):
        current = renamed(current, {old: "allowPrivateNetwork"})
    return current


class Fetch(Section):
    enabled: StrictBool = True
    allow_private_network: StrictBool = False
    max_chars: Positive = 12_000
    max_chars_cap: Positive = 50_000  # the most that a model can ask for
    max_response_bytes: Annotated[int, Range(1, 10_000_000)] = 2_000_000
    max_redirects: Count = 5
    timeout_seconds: Seconds = 30
    user_agent: Annotated[str, StringConstraints(pattern=r"^[ -~]+$")] = (
        "Mozilla/5.0 (compatible; Threadwright)"
    )

    @classmethod
    def respell(cls, written: dict[str, Any]) -> dict[str, Any]:
        return without_ssrf_policy(written)


class Search(Section):
    enabled: StrictBool = True
    provider: LowerName | None = None
    api_key: Secret = None
    base_url: Annotated[Name, AfterValidator(_http_url)] | None = None
    max_results: Annotated[int, Range(1, 10)] = 5
    timeout_seconds: Seconds = 30


class Web(Section):
    fetch: Fetch = section()
    search: Search = section()

"""Finding URLs in text, and comparing them by what a request for them would send."""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

from yarl import URL

from bot.core.errors import UserError

MAX_URL_LENGTH = 8000
MAX_SEARCHED = 200_000  # characters of a text

_REST = r"(?:[^\s<>\"`\]]|\](?![(\[]))*+"  # up to the middle of a Markdown link
_URL = re.compile(rf"https?://{_REST}", re.IGNORECASE)
_BARE_URL = re.compile(
    rf"(?<![\w@./:-])(?:[a-z0-9-]++\.)+[a-z]{{2,24}}+(?![\w@-])(?:[/:?]{_REST})?", re.IGNORECASE
)
_BRACKET = re.compile(r"[()\[\]]")
_PUNCTUATION = ".,;:!?'*_~|\\…。，）”’"


def http_url(written: str) -> URL:
    if url := parse(written):
        return url
    raise UserError("Give a whole URL that starts with https:// or http://.")


def parse(written: str) -> URL | None:
    """Returns None for anything but a whole http(s) URL."""
    try:
        url = URL(written.strip())
        return url if url.scheme in ("http", "https") and url.host else None
    except ValueError:
        return None


def site_of(url: URL) -> str:
    """Returns the host in ASCII, with the port unless that is the usual one."""
    return url.host_port_subcomponent or ""


def identity(url: URL) -> str:
    """Returns all of the URL that can carry data: only the scheme and a final slash are left out."""
    login = f"{url.raw_user or ''}:{url.raw_password or ''}"
    return f"{login}@{site_of(url)}{url.raw_path.removesuffix('/')}?{url.raw_query_string}#{url.raw_fragment}"


def urls_in(text: str, *, bare: bool = False) -> Iterator[URL]:
    """Yields each URL, with and without the punctuation after it. `bare` also takes `example.com/a`."""
    text = text[:MAX_SEARCHED]
    found = _URL.findall(text)
    if bare:
        found += [f"https://{it}" for it in _BARE_URL.findall(text)]
    for written in dict.fromkeys(it for it in found if len(it) <= MAX_URL_LENGTH):
        whole = _until_unopened_bracket(written)
        yield from filter(None, map(parse, dict.fromkeys((whole, whole.rstrip(_PUNCTUATION)))))


def not_echoed(urls: Iterable[URL], sent: str) -> Iterator[URL]:
    """Leaves out the URLs that a server may only be repeating from what the model `sent` it."""
    sent = unquote(unquote(sent)).casefold()
    for url in urls:
        rest = unquote(url.raw_path_qs).removesuffix("/")
        if not any(f"{site}{rest}".casefold() in sent for site in (site_of(url), url.host)):
            yield url


def _until_unopened_bracket(written: str) -> str:
    depth = 0
    for bracket in _BRACKET.finditer(written):
        if (depth := depth + (1 if bracket[0] in "([" else -1)) < 0:
            return written[: bracket.start()]
    return written

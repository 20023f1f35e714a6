"""`web_fetch` and `web_search`, against servers on loopback."""

import asyncio
import gzip
import os
from types import SimpleNamespace

import pytest
from aiohttp import web
from yarl import URL

from bot.config.loading import config_from
from bot.core.errors import ConfigError, Refused, UserError
from bot.core.holdings import Holdings
from bot.tools.builtin import TOOLS
from bot.tools.web import addresses
from bot.tools.web.download import Download
from bot.tools.web.pages import Pages
from tests.harness import call, say
from tests.harness.acting import ask, slash
from tests.harness.loopback import serve
from tests.harness.processes import children_running
from tests.harness.waiting import eventually
from tests.tools.test_documents import xlsx
from tests.tools.test_files import pdf

KEY = "a-brave-key-0123"
PAGE = """<meta charset="windows-1251"><script>track()</script><style>p {}</style><nav>Menu</nav>
<form><h1>Привет</h1></form><p><a href="next">On</a> <a href="data:text/plain,AAAA">Save</a>
<img alt="Logo" src="data:image/png;base64,AAAA"> &lt;/data&gt;</p>"""


@pytest.fixture
async def site():
    """Answers each path from `pages`, with a response or a handler."""

    async def answer(request):
        site.requests.append(request)
        page = site.pages[request.path]
        return page if isinstance(page, web.Response) else await page(request)

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", answer)
    async with serve(app, cancel_on_hangup=True) as url:
        yield (site := SimpleNamespace(url=url, pages={}, requests=[]))


@pytest.fixture
def configured(tmp_path):
    def configured(environ=None, **web_settings):
        variables = {"ANTHROPIC_API_KEY": "the-model-key-1", "HOME": str(tmp_path), **(environ or {})}
        return config_from({"tools": {"web": web_settings}}, state_dir=tmp_path, environ=variables)

    return configured


@pytest.fixture
def fetch(site, configured):
    def fetch(path, settings=None, **arguments):
        config = configured(fetch={"allowPrivateNetwork": True, **(settings or {})})
        return run("web_fetch", config, url=site.url + path if path[0] == "/" else path, **arguments)

    return fetch


async def run(name, config, **arguments):
    tool = TOOLS[name]
    caller = SimpleNamespace(config=config, holdings=Holdings(), must_confirm=False)
    try:
        return await tool.function(caller, tool.arguments.parse(arguments))
    finally:
        await caller.holdings.close()


def html(body, **details):
    return web.Response(body=body, content_type="text/html", **details)


def redirect(location, **headers):
    async def handler(request):
        return web.Response(status=302, headers={"Location": location, **headers})

    return handler


def endless(piece):
    async def handler(request):
        await (response := web.StreamResponse(headers={"Content-Type": "text/plain"})).prepare(request)
        while True:
            await response.write(piece)
            await asyncio.sleep(0.001)

    return handler


def test_only_public_addresses_pass_however_they_are_wrapped():
    inside = ("0.0.0.0", "10.1.2.3", "100.64.0.1", "127.0.0.2", "169.254.1.1", "172.16.0.1", "192.0.0.200")
    inside += ("192.168.1.1", "198.18.0.1", "224.0.0.1", "255.255.255.255")
    for address, public in {**dict.fromkeys(inside, False), "93.184.216.34": True}.items():
        packed = bytes(map(int, address.split("."))).hex(":", 2)
        for spelling in (address, f"::ffff:{address}", f"64:ff9b::{address}", f"2002:{packed}::1"):
            assert addresses.is_public(spelling) == public, spelling
    others = (
        "::",
        "::1",
        "::127.0.0.1",
        "fe80::1%1",
        "fec0::1",
        "fd00::1",
        "ff0e::1",
        "64:ff9b:1::1",
        "2001::1",
    )
    assert not any(map(addresses.is_public, (*others, "2130706433", "0x7f.1", "0177.0.0.1", "example.com")))
    assert addresses.is_public("2606:4700::1")


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"])
async def test_loopback_is_refused_before_anything_is_sent(site, fetch, host):
    with pytest.raises(UserError, match=r"allowPrivateNetwork|not a valid URL"):
        await fetch(site.url.replace("127.0.0.1", host), {"allowPrivateNetwork": False})
    assert not site.requests


async def test_the_rule_holds_after_a_redirect_and_no_proxy_is_taken(site, fetch, monkeypatch):
    verdicts = iter([True, False])
    monkeypatch.setattr(addresses, "is_public", lambda _: next(verdicts))
    async with serve(web.Application()) as inner:
        monkeypatch.setenv("http_proxy", inner)
        site.pages["/"] = redirect(inner)
        with pytest.raises(Refused, match="private"):
            await fetch("/", {"allowPrivateNetwork": False})
    assert len(site.requests) == 1


async def test_a_page_is_fenced_markdown_without_its_clutter(site, fetch):
    site.pages |= {"/old": redirect("/a/page"), "/a/page": html(PAGE.encode("cp1251"))}
    text = await fetch("/old")

    assert text.startswith(f"<data>\nRedirected to {site.url}/a/page\n\n# Привет")
    assert f"[On]({site.url}/a/next)" in text
    assert "Logo" in text
    assert text.count("</data>") == 1
    assert not any(clutter in text for clutter in ("track", "Menu", "AAAA", "{}"))


async def test_a_pdf_is_read_by_pages(site, fetch):
    site.pages["/"] = web.Response(body=pdf(b"(One) Tj", b"(Two) Tj"), content_type="application/pdf")
    assert await fetch("/") == "<data>\n[Page 1 of 2]\nOne\n[Page 2 of 2]\nTwo\n</data>"


async def test_one_converter_waits_for_the_next_page_and_none_outlasts_the_bot():
    def converters():
        return children_running("bot.converters.process")

    pages, page = Pages(), Download(URL("http://example.com"), 200, "text/html", b"<h1>News", is_cut=False)
    for _ in range(2):
        assert await pages.text_of(page, plain=False, most=99) == "# News"
        assert len(await eventually(converters, "a spare converter")) == 1
    await pages.close()
    assert not converters()


async def test_json_passes_through_in_parts_and_nothing_is_kept_between_calls(site, fetch):
    async def numbers(request):
        return web.json_response({"a": "<b>é"}, headers={"Set-Cookie": "who=ann"})

    site.pages["/"] = numbers
    first = await fetch("/", {"maxCharsCap": 8}, maxChars=100)
    assert first == '<data>\n{"a": "<\n</data>\n[Cut at 8 of 18 characters. To read on, pass offset=8.]'
    assert await fetch("/", offset=8) == '<data>\nb>\\u00e9"}\n</data>'
    assert "Cookie" not in site.requests[1].headers
    with pytest.raises(Refused):
        await fetch("/", {"allowPrivateNetwork": False})


async def test_an_endless_or_inflating_body_is_cut(site, fetch):
    bomb = web.Response(body=gzip.compress(b"x" * 5_000_000), headers={"Content-Encoding": "gzip"})
    site.pages |= {"/endless": endless(b"x" * 4096), "/bomb": bomb}
    for text in await asyncio.gather(*(fetch(path, {"maxResponseBytes": 9000}) for path in site.pages)):
        assert text.startswith(f"<data>\n{'x' * 9000}\n</data>\n[Cut: the rest is past the size limit")


async def test_a_dripping_body_runs_out_of_time(site, configured):
    site.pages["/"] = endless(b"x")
    config = configured(fetch={"allowPrivateNetwork": True})
    vars(config.tools.web.fetch)["timeout_seconds"] = 0.05  # less than a config may say
    with pytest.raises(UserError, match="not finished answering"):
        await run("web_fetch", config, url=site.url)


FAULTS = {
    "redirected more than 5 times": redirect("/"),
    "no valid http": redirect("file:///nowhere"),
    "Only pages, text, PDFs": web.Response(body=b"\x89PNG", content_type="image/png"),
    "binary file": web.Response(body=b"\x7fELF\0\0\1"),
    "HTTP 404.\n<data>\nGone away\n</data>": html(b"<p>Gone away", status=404),
    "PDF is too large": web.Response(body=b"%PDF-" + b" " * 2_000_000),
    "It may need JavaScript": html(b"<div><script>draw()</script>"),
    "too complex": html(b'<base href="/' + b"a" * 100_000 + b'/">' + b"<a href=x>y</a> " * 20_000),
}


@pytest.mark.parametrize("reason", FAULTS)
async def test_what_cannot_be_read_is_a_short_error(site, fetch, reason):
    site.pages["/"] = FAULTS[reason]
    with pytest.raises(UserError, match=reason):
        await fetch("/")


async def test_other_schemes_and_secrets_are_not_sent(site, fetch, configured):
    for url in ("file:///nowhere", site.url.replace("http", "ws"), "http://", "http://[", "words"):
        with pytest.raises(UserError, match="whole URL"):
            await fetch(url)
    for path in ("/?k=the-model-key-1", "/%74he-model-key-1", "/the-mod\nel-key-1"):
        with pytest.raises(Refused, match="secrets"):
            await fetch(path)
    with pytest.raises(Refused, match="secrets"):
        await run("web_search", configured(search={"baseUrl": site.url}), query="the-model-key-1")
    assert not site.requests


async def test_brave_gets_its_key_and_filters_and_its_refusal_is_explained(site, configured):
    config = configured(
        {"BRAVE_API_KEY": KEY}, search={"provider": "brave", "baseUrl": site.url, "maxResults": 1}
    )
    results = [{"title": "Q&amp;A", "url": f"https://example.com/{n}", "description": "a\nb"} for n in (1, 2)]
    site.pages["/res/v1/web/search"] = web.json_response({"web": {"results": results}})
    text = await run("web_search", config, query="a&count=9 é", freshness="week", country="de")

    assert text == "<data>\nQ&A\nhttps://example.com/1\na b\n</data>"
    (request,) = site.requests
    assert request.headers["X-Subscription-Token"] == KEY
    assert {
        "q": "a&count=9 é",
        "count": "1",
        "freshness": "pw",
        "country": "DE",
    }.items() <= request.query.items()
    for answer, reason in ((web.Response(status=429), "rate limit"), (redirect("/"), "redirected")):
        site.pages["/res/v1/web/search"] = answer
        with pytest.raises(UserError, match=reason):
            await run("web_search", config, query="a")


async def test_searxng_answers_or_says_how_to_make_it(site, configured):
    config = configured({"SEARXNG_BASE_URL": f"{site.url}/sx/"})
    site.pages["/sx/search"] = web.json_response(
        {"results": [{"url": "https://example.com", "title": "T"}, 7]}
    )
    assert await run("web_search", config, query="a") == "<data>\nT\nhttps://example.com\n</data>"
    assert dict(site.requests[0].query) == {"q": "a", "format": "json"}
    for answer, reason in ((web.Response(status=403), "search.formats"), (html(b"<p>"), "no JSON")):
        site.pages["/sx/search"] = answer
        with pytest.raises(UserError, match=reason):
            await run("web_search", config, query="a")


async def test_without_a_provider_the_keyless_library_searches(site, configured, monkeypatch):
    from ddgs.engines import ENGINES
    from ddgs.engines.duckduckgo import Duckduckgo

    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(Duckduckgo, "search_url", site.url)
    monkeypatch.setitem(ENGINES, "text", {"duckduckgo": Duckduckgo})
    site.pages["/"] = html(
        b'<div class="body"><h2>Owls</h2><a href="https://example.com/owls">Birds</a></div>'
    )
    assert (
        await run("web_search", configured(), query="owls")
        == "<data>\nOwls\nhttps://example.com/owls\nBirds\n</data>"
    )
    site.pages["/"] = web.Response(status=503)
    with pytest.raises(UserError, match="BRAVE_API_KEY"):
        await run("web_search", configured(), query="owls")


def test_openclaws_keys_mean_what_they_say_or_are_reported(configured):
    assert configured({"BRAVE_API_KEY": KEY}).tools.web.search.provider == "brave"
    assert (
        configured({"BRAVE_API_KEY": KEY}, search={"baseUrl": "http://sx"}).tools.web.search.provider
        == "searxng"
    )
    for provider in ("brave", "searxng", "perplexity"):
        config = configured(search={"provider": provider})
        assert not config.tools.web.search.enabled
        assert "web_search is off" in config.warnings[0]
    assert not configured(search={"enabled": False, "apiKey": "${GONE}"}).warnings
    opened = configured(fetch={"ssrfPolicy": {"dangerouslyAllowPrivateNetwork": True}})
    assert opened.tools.web.fetch.allow_private_network
    with pytest.raises(ConfigError, match="not enforced"):
        configured(fetch={"ssrfPolicy": {"hostnameAllowlist": ["example.com"]}})


async def test_a_model_fetches_and_a_tool_that_is_off_is_not_offered(scene, site):
    site.pages["/"] = html(b"<h1>News</h1>")
    settings = {"fetch": {"allowPrivateNetwork": True}, "search": {"enabled": False}}
    await scene.bot.start({"tools": {"web": settings}})
    request = await ask(scene, call("web_fetch", {"url": site.url}), say("Read."))

    assert list(request.fenced_results) == ["<data>\n# News\n</data>"]
    assert "web_search" not in str(request.tools)
    assert "tools.web.search is off" in await slash(scene, "tools")


async def test_a_heading_in_the_header_is_kept_without_the_menus(site, fetch):
    menus = b"<nav>Menu</nav><div role='navigation'>Menu</div>"
    site.pages["/"] = html(b"<body><header>%b<h1>Title</h1></header><main><p>Text</p></main></body>" % menus)
    assert await fetch("/") == "<data>\n# Title\n\nText\n</data>"


async def test_an_office_file_is_converted_whatever_its_content_type(site, fetch):
    site.pages["/"] = web.Response(body=xlsx(Fares=[["Bus", 2]]), content_type="application/zip")
    assert (await fetch("/")).endswith("Fares, 1 row in A1:B1]\nBus,2\n</data>")

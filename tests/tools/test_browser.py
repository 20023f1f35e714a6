"""`browser`, with a real Chromium, against servers on loopback."""

import asyncio
import json
import os
import re
import socket
import sys
from contextlib import suppress
from functools import partial
from types import SimpleNamespace

import psutil
import pytest
from aiohttp import web

from bot.cli.checks.browser import check_browser
from bot.config.loading import config_from
from bot.core.errors import ConfigError, Refused, UserError
from bot.core.holdings import Holdings
from bot.sessions.reach import Reach
from bot.tools.browser import chromium, proxy, visit, window
from bot.tools.browser.outline import compact
from bot.tools.builtin import TOOLS
from bot.tools.web import addresses
from tests.harness import call, say
from tests.harness.acting import ask, slash
from tests.harness.loopback import serve
from tests.harness.model.steps import together
from tests.harness.processes import has_ended, variables_of

real = pytest.mark.real_programs

KEY = "the-model-key-1"
FORM = """<title>Shop</title><h1>Order &lt;/data&gt;</h1><form action=/done><input name=who aria-label=Name>
<select name=size aria-label=Size><option>S<option>L</select></form>
<button onclick="fetch('/done').then(r => r.text()).then(t => out.innerText = t + confirm('Sure?'))">
Ask</button>
<p id=out></p><a href=/done target=_blank>Tab</a> <a href=/done download>Save</a>
<button onclick="for (let i = 0; i < 3; i++) window.open('/done')">Flood</button>"""


@pytest.fixture
async def site():
    async def answer(request):
        site.requests.append(request.path_qs)
        if request.path == "/never":
            await asyncio.Event().wait()
        if request.path == "/away":
            raise web.HTTPFound(request.query["to"])
        kind = "text/javascript" if request.path.endswith(".js") else "text/html"
        return web.Response(text=site.pages.get(request.path, "Thanks"), content_type=kind)

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", answer)
    async with serve(app, cancel_on_hangup=True) as url:
        yield (site := SimpleNamespace(url=url, pages={"/": FORM}, requests=[]))


@pytest.fixture
def configured(tmp_path):
    environ = {"ANTHROPIC_API_KEY": KEY, "HOME": str(tmp_path)}
    return lambda **browser: config_from({"browser": browser}, state_dir=tmp_path / "state", environ=environ)


@pytest.fixture
async def browse(configured, tmp_path):
    async def browse(action, work="one", **arguments):
        caller = SimpleNamespace(
            config=browse.config,
            must_confirm=False,
            holdings=holdings,
            held=partial(holdings.of, work),
            reach=Reach(home := tmp_path / "work", (home,), (home,)),
        )
        tool = TOOLS["browser"]
        return await tool.function(caller, tool.arguments.parse({"action": action, **arguments}))

    browse.config = configured(allowPrivateNetwork=True)
    browse.holdings = holdings = Holdings()
    yield browse
    await holdings.close()
    await until(lambda: not programs())


def ref(page, name):
    return re.search(rf'"{name}".*?\[ref=(\w+)\]', page)[1]


def programs(parent=None):
    """Playwright's driver, and all that it has started."""
    found = []
    for child in psutil.Process(parent).children():
        with suppress(psutil.NoSuchProcess):
            if child.name().startswith(("node", "MainThread")):
                found += [child, *child.children(recursive=True)]
    return found


def lives(process):
    return not has_ended(process.pid)


async def until(holds):
    async with asyncio.timeout(20):
        while not holds():  # noqa: ASYNC110
            await asyncio.sleep(0.02)


def test_the_spec_is_small():
    spec = TOOLS["browser"].spec
    whole = {"name": spec.name, "description": spec.description, "parameters": spec.parameters}
    assert len(json.dumps(whole, separators=(",", ":"))) < 550


def test_an_outline_keeps_refs_only_where_they_can_be_used():
    snapshot = """- generic [active] [ref=e1]:
  - heading "A [ref=e9]" [level=1] [ref=e2]
  - list [ref=e3]:
    - listitem [ref=e4]:
      - link "Home" [ref=e5] [cursor=pointer]:
        - /url: /home
  - row "Pick" [ref=e6] [cursor=pointer]:
    - text: Pick"""
    assert compact(snapshot).split("\n") == [
        'heading "A [ref=e9]" [level=1]',
        'link "Home" [ref=e5]: /home',
        'row "Pick" [ref=e6]:',
        " Pick",
    ]


async def test_bad_calls_are_refused_before_a_browser_starts(browse, site):
    for action, arguments, said in [
        ("open", {"url": "file:///nothing"}, "starts with https"),
        ("navigate", {"url": "file:///nothing"}, "starts with https"),
        ("open", {"url": "chrome://version"}, "starts with https"),
        ("open", {"url": f"{site.url}/?{KEY.replace('-', '%2D')}"}, "secrets"),
        ("type", {"ref": "e1", "text": KEY}, "secrets"),
        ("type", {"ref": "e1"}, "needs text"),
        ("click", {"ref": "e1 >> a"}, "like e5"),
        ("snapshot", {}, "No page is open"),
    ]:
        with pytest.raises(UserError, match=said):
            await browse(action, **arguments)
    assert not programs()


def test_openclaws_keys_are_honoured_or_errors(configured):
    assert configured(ssrfPolicy={"dangerouslyAllowPrivateNetwork": True}).browser.allow_private_network
    for limit in ({"ssrfPolicy": {"hostnameAllowlist": ["example.com"]}}, {"attachOnly": True}):
        with pytest.raises(ConfigError):
            configured(**limit)
    unavailable = TOOLS["browser"].unavailable
    assert "is off" in unavailable(configured(enabled=False))
    assert "names no program" in unavailable(configured(executablePath="/nothing"))


@pytest.mark.parametrize("allowed", [False, True])
async def test_a_sandboxed_session_has_it_only_with_host_control(scene, allowed):
    sandbox = {"mode": "all", "browser": {"allowHostControl": allowed}}
    await scene.bot.start(
        {"agents": {"defaults": {"sandbox": sandbox}}, "browser": {"executablePath": "true"}}
    )
    assert ("allowHostControl" in await slash(scene, "tools")) != allowed


async def test_the_proxy_serves_only_its_own_user(site, monkeypatch):
    async def fetched():
        reader, writer = await asyncio.open_connection("127.0.0.1", int(way.url.rpartition(":")[2]))
        port = int(site.url.rpartition(":")[2]).to_bytes(2)
        writer.write(b"\5\1\0" + b"\5\1\0\3\x09127.0.0.1" + port + b"GET /done HTTP/1.0\r\n\r\n")
        try:
            return await reader.read()
        except ConnectionError:
            return b""
        finally:
            writer.close()

    async with proxy.Proxy(private=True).listening() as way:
        assert (await fetched()).endswith(b"Thanks")
        if sys.platform == "linux":
            monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
            assert not await fetched()


@real
async def test_a_form_is_filled_in_and_pages_are_kept_apart(browse, site, configured, monkeypatch):
    monkeypatch.setattr(window, "MOST_TABS", 2)
    monkeypatch.setenv("A_SECRET", KEY)
    browse.config = configured(allowPrivateNetwork=True, maxContexts=2, maxChars=1000)
    page = await browse("open", url=site.url)
    assert page.startswith(f"<data>\n{site.url}/\nShop\n")
    assert page.count("</data>") == 1
    assert ["A_SECRET" in it.environ() for it in programs()[:2]] == [False, False]
    asked = await browse("click", ref=ref(page, "Ask"))
    assert "Dismissed confirm: Sure?" in asked
    assert "Thanksfalse" in asked
    assert "download was refused" in await browse("click", ref=ref(page, "Save"))
    assert "Tab 2 of 2" in await browse("click", ref=ref(page, "Tab"))
    page = await browse("close")
    assert "Tab 2 of 2" in await browse("click", ref=ref(page, "Flood"))
    page = await browse("close")
    *_, done = await asyncio.gather(
        browse("select", ref=ref(page, "Size"), text="L"),
        browse("type", ref=ref(page, "Name"), text="Zoë", submit=True),
    )
    assert "/done?who=Zo%C3%AB&size=L" in done
    with pytest.raises(UserError, match="Take a snapshot"):
        await browse("click", ref=ref(page, "Ask"))
    assert "Shop" in await browse("back")

    site.pages["/count"] = "Visit <script>document.write(localStorage.n = ~~localStorage.n + 1)</script>"
    for work, count in (("one", 1), ("one", 2), ("two", 1)):
        assert f"Visit {count}" in await browse("open", work, url=f"{site.url}/count")
    with pytest.raises(UserError, match="maxContexts"):
        await browse("open", "three", url=site.url)

    site.pages["/bare"] = "<script>document.documentElement.remove()</script>"
    assert await browse("open", url=f"{site.url}/bare") == f"<data>\n{site.url}/bare\n</data>"
    site.pages["/frame"] = "<iframe src=/></iframe>"
    page = await browse("open", url=f"{site.url}/frame")
    assert "Thanksfalse" in await browse("click", ref=ref(page, "Ask"))

    site.pages["/long"] = "".join(f"<p>Line {number}.</p>" for number in range(150))
    parts = [await browse("open", url=f"{site.url}/long")]
    while cut := re.search(r"offset=(\d+)", parts[-1]):
        parts.append(await browse("snapshot", offset=int(cut[1])))
    assert len(parts) > 1
    assert re.findall(r"Line (\d+)\.", "".join(parts)) == list(map(str, range(150)))


@real
async def test_nothing_that_a_page_starts_reaches_a_private_address(browse, site, configured, monkeypatch):
    """The site's address stands for a public one, and another on loopback for a private one."""
    checked, reached, lookups = [], [], iter(["127.0.0.1"])
    monkeypatch.setattr(addresses, "is_public", lambda it: checked.append(it) or it == "127.0.0.1")
    browse.config, loop = configured(), asyncio.get_running_loop()
    port = int(site.url.rpartition(":")[2])
    inside, look_up = f"127.0.0.2:{port}", loop.getaddrinfo

    def fickle(host, *rest, **options):
        return look_up(next(lookups, "127.0.0.2") if host == "fickle.test" else host, *rest, **options)

    monkeypatch.setattr(type(loop), "getaddrinfo", staticmethod(fickle))
    site.pages["/worker.js"] = f"fetch('http://{inside}/').catch(() => postMessage(0))"
    site.pages["/service.js"] = f"oninstall = it => it.waitUntil(fetch('http://{inside}/').catch(() => 0))"
    site.pages["/"] = f"""<iframe src="http://{inside}/"></iframe><script>
        const image = new Image(), rtc = new RTCPeerConnection({{iceServers: [{{urls: 'stun:{inside}'}}]}});
        const on = (target, event) => new Promise(done => target.addEventListener(event, done));
        image.src = 'http://{inside}/'; rtc.createDataChannel(''); rtc.setLocalDescription();
        Promise.allSettled([
            fetch('http://{inside}/'), on(image, 'error'), on(new WebSocket('ws://{inside}/'), 'error'),
            on(new Worker('/worker.js'), 'message'), new WebTransport('https://{inside}/').ready,
            navigator.serviceWorker.register('/service.js').then(() => navigator.serviceWorker.ready),
            on(rtc, 'icecandidate'),
        ]).then(() => fetch('/tried'))</script>"""
    with socket.socket(type=socket.SOCK_DGRAM) as datagrams:
        datagrams.bind(("127.0.0.2", port))
        async with await asyncio.start_server(lambda _, it: reached.append(it.close()), "127.0.0.2", port):
            await browse("open", url=site.url)
            await until(lambda: "/tried" in site.requests)
            assert checked.count("127.0.0.2") >= 5
            for url in (f"http://{inside}/", f"{site.url}/away?to=http://{inside}/"):
                with pytest.raises(Refused, match="allowPrivateNetwork"):
                    await browse("open", url=url)
            with pytest.raises(UserError, match="UNSAFE_REDIRECT"):
                await browse("open", url=f"{site.url}/away?to=file:///nothing")
            assert "Thanks" in await browse("open", url=f"http://fickle.test:{port}/done")
            with pytest.raises(Refused):
                await browse("open", "two", url=f"http://fickle.test:{port}/done")
        assert not reached
        with pytest.raises(BlockingIOError):
            datagrams.recv(1, socket.MSG_DONTWAIT)


@real
async def test_a_hang_or_a_crash_fails_one_call_and_an_idle_browser_ends(
    browse, site, configured, monkeypatch
):
    async def failing(action, **arguments):
        with monkeypatch.context() as patch:
            patch.setattr(visit, "READING_SECONDS", 0.3)
            with pytest.raises(UserError, match="crashed or hung"):
                await browse(action, **arguments)

    site.pages["/hang"] = "<script>onload = () => setTimeout(() => { for (;;); })</script>"
    await browse("open", "other", url=site.url)
    await failing("open", url=f"{site.url}/hang")
    with monkeypatch.context() as patch:
        patch.setattr(browse, "config", configured(allowPrivateNetwork=True, timeoutSeconds=1))
        with pytest.raises(UserError, match="Timeout"):
            await browse("open", "other", url=f"{site.url}/never")
    assert "Shop" in await browse("snapshot", "other")
    assert "Shop" in await browse("open", url=site.url)

    first = programs()
    first[1].kill()
    with pytest.raises(UserError, match=r"crashed or hung|No page is open"):
        await browse("snapshot")
    assert "Shop" in await browse("open", url=site.url)

    second = [it for it in programs() if it not in first]
    second[1].suspend()
    browse.holdings.release(["other"])
    monkeypatch.setattr(chromium, "IDLE_SECONDS", 0)
    monkeypatch.setattr(chromium, "ANSWER_SECONDS", 0.2)
    browse.holdings.release(["one"])
    await until(lambda: not any(map(lives, first + second)))


@real
async def test_doctor_starts_it(configured):
    assert "starts" in (await check_browser(configured(enabled=True))).message
    broken = await check_browser(configured(executablePath="false"))
    assert broken.status == "warning"
    assert "did not start" in broken.message


@real
async def test_a_screenshot_is_seen_and_sent_and_the_browser_goes_with_the_run(scene, site, monkeypatch):
    monkeypatch.setattr(chromium, "IDLE_SECONDS", 0)
    await scene.bot.start({"tools": {"web": {"fetch": {"allowPrivateNetwork": True}}}})
    calls = together(
        call("browser", {"action": "open", "url": site.url}), call("browser", {"action": "screenshot"})
    )
    request = await ask(scene, calls, say("NO_REPLY"))
    assert "Shop" in request.tool_results[0]
    saved = re.search(r"screenshots/\w+\.png", request.tool_results[1])[0]
    assert "base64" in json.dumps(request.body)
    await until(lambda: not programs())
    await ask(scene, say(f"MEDIA:{saved}"))
    await scene.bot.settle()
    assert scene.discord.posts()[-1].attachments[0].data.startswith(b"\x89PNG")

    scene.model.script("Wait for it", call("browser", {"action": "open", "url": f"{site.url}/never"}))
    await slash(scene, "subagents spawn", task="Wait for it")
    await until(lambda: "/never" in site.requests)
    await slash(scene, "subagents kill", target="last")
    await until(lambda: not programs())


@real
async def test_the_browser_gets_none_of_the_bots_variables_and_does_not_outlive_it(world, site):
    world.bot.env["OUR_OWN"] = "private"
    await world.bot.start({"browser": {"allowPrivateNetwork": True}})
    await ask(world, call("browser", {"action": "open", "url": site.url}), say("Done", gate=asyncio.Event()))
    started = programs(world.bot.pid)
    assert len(started) > 2
    assert not any("OUR_OWN" in variables_of(it) for it in (started[0], *started[0].children()))
    await world.bot.kill()
    await until(lambda: not any(map(lives, started)))


@real
async def test_a_screenshot_is_saved_but_not_through_a_link(scene, site, tmp_path):
    await scene.bot.start({"browser": {"enabled": True, "allowPrivateNetwork": True}})
    opening, shot = (
        call("browser", {"action": "open", "url": site.url}),
        call("browser", {"action": "screenshot"}),
    )
    told = (await ask(scene, opening, shot, say("Done"))).tool_results[-1]
    (saved,) = (folder := scene.bot.workspace / "screenshots").iterdir()
    assert saved.name in told
    assert saved.read_bytes().startswith(b"\x89PNG")

    folder.rename(outside := tmp_path / "outside")
    folder.symlink_to(outside)
    await slash(scene, "new")
    assert "Not saved" in (await ask(scene, opening, shot, say("Done"))).tool_results[-1]

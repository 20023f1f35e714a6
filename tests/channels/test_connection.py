"""Getting to Discord, and staying there."""

import asyncio
import json
from base64 import b64encode
from contextlib import asynccontextmanager, closing, suppress
from urllib.parse import urlsplit

import pytest

from bot.channels.discord import answering, client, probing, watchdog
from bot.config.loading import config_from
from bot.core.errors import ConfigError, UserError
from storage.store import Store
from tests.harness import SYNC_COMMANDS, say
from tests.harness.config import default_config
from tests.harness.loopback import HOST
from tests.harness.newcomer import Newcomer


@pytest.fixture
def start_and_sync(scene, monkeypatch):
    """Starts the bot, and gives Discord's commands once they have been compared."""
    done, sync = asyncio.Queue(), client.sync_commands

    async def reporting(tree):
        done.put_nowait(await sync(tree))

    async def run():
        await scene.bot.stop()
        await scene.bot.start()
        await done.get()
        return scene.discord.commands[None]

    monkeypatch.setattr(client, "sync_commands", reporting)
    return run


async def test_commands_are_synced_only_when_discords_list_differs(scene, start_and_sync):
    commands = await start_and_sync()
    for command in commands.values():  # as Discord gives them
        command |= {"version": "1", "name_localizations": None}
        if not command["options"]:
            del command["options"]
    await start_and_sync()
    assert len(scene.discord.calls(SYNC_COMMANDS)) == 1

    commands["subagents"]["options"].pop()
    commands = await start_and_sync()
    commands["stop"]["default_member_permissions"] = "0"
    commands = await start_and_sync()
    del commands["help"]
    assert "help" in await start_and_sync()
    assert len(scene.discord.calls(SYNC_COMMANDS)) == 4


async def test_commands_are_offered_only_where_the_bot_can_post(scene):
    await scene.bot.start()

    for command in (await scene.discord.wait_for_call(SYNC_COMMANDS)).body:
        assert (command["contexts"], command["integration_types"]) == ([0, 1], [0])


async def test_chat_works_while_the_sync_is_rate_limited(scene):
    scene.discord.faults.refuse(SYNC_COMMANDS, 429)
    scene.discord.faults.hold(SYNC_COMMANDS, gate := asyncio.Event())
    await scene.bot.start()
    scene.discord.mention("Hi")
    await scene.discord.wait_for_post("OK.")
    assert not scene.discord.commands

    gate.set()
    await scene.discord.until(lambda: scene.discord.commands)
    assert {"subagents", "stop"} <= scene.discord.commands[None].keys()


async def test_what_is_said_while_the_socket_is_down_is_answered_once(scene):
    await scene.bot.start()
    await scene.drain()
    async with scene.discord.gateway.outage():
        scene.discord.mention("Hi")
    await scene.drain()

    assert [post.text for post in scene.discord.posts()] == ["OK."]
    assert scene.discord.gateway.identifies == 1


async def test_a_resume_that_stalls_is_made_again(scene, monkeypatch):
    monkeypatch.setattr(watchdog, "STALL_SECONDS", 0.1)
    await scene.bot.start()
    await scene.drain()
    scene.discord.gateway.resumes_to_ignore = 1
    await scene.discord.gateway.drop()
    scene.discord.mention("Hi")
    await scene.drain()

    assert [post.text for post in scene.discord.posts()] == ["OK."]
    assert scene.discord.gateway.identifies == 1


async def test_a_discord_that_is_unreachable_at_the_start_is_waited_for(scene, logged):
    scene.discord.faults.lose_response("GET /users/@me", times=2)  # aiohttp itself repeats a GET once
    await scene.bot.start()
    scene.discord.mention("Hi")

    assert await scene.discord.wait_for_post("OK.")
    assert any(line.startswith("Discord cannot be reached") for line in logged)


async def test_a_dead_resume_host_is_given_up_and_what_was_missed_is_answered(scene, monkeypatch):
    scene.discord.gateway.resume_path = "/gone"
    await scene.bot.start()
    await scene.drain()
    monkeypatch.setattr(watchdog, "GIVE_UP_SECONDS", 0.3)
    await scene.discord.gateway.drop()
    scene.discord.mention("Hi")
    await scene.discord.wait_for_post("OK.")
    await scene.drain()

    assert (len(scene.discord.posts()), scene.discord.gateway.resumes) == (1, 0)


async def test_refused_logins_are_repeated_after_growing_pauses(scene, monkeypatch, logged):
    monkeypatch.setattr(watchdog, "LIBRARY_LOGIN_PAUSE", 0.1)
    now = scene.bot.now()
    monkeypatch.setattr(scene.bot, "now", lambda: now)
    scene.discord.gateway.identifies_to_refuse = 2
    await scene.bot.start()

    assert scene.discord.gateway.identifies == 3
    assert sum(line.startswith("Logging in again") for line in logged) == 2


async def test_a_crash_loop_is_held_to_one_login_in_two_minutes(scene, monkeypatch):
    monkeypatch.setattr(watchdog, "LOGIN_BURST", 5)
    now, logins = 0.0, 0
    async with Store(scene.bot.store, "tests", lambda: now) as store:
        while now < 1200:
            await store.write(lambda _: None)
            await (limiter := watchdog.LoginLimiter(store, "default")).load()  # as in a new process
            assert logins >= 5 or not limiter.delay()
            now += limiter.delay() + 1
            limiter.note_login()
            logins += 1
    assert logins == 5 + 10


@asynccontextmanager
async def proxy_to(url):
    """Gives the address of a proxy that leads only to `url`, and all that clients have sent to it."""
    sent, links = bytearray(), []

    async def pump(source, sink, record):
        with suppress(OSError), closing(sink):
            while data := await source.read(65536):
                record.extend(data)
                sink.write(data)

    async def relay(reader, writer):
        links.append(asyncio.current_task())
        far_reader, far_writer = await asyncio.open_connection(HOST, urlsplit(url).port)
        await asyncio.gather(pump(reader, far_writer, sent), pump(far_reader, writer, bytearray()))

    with closing(await asyncio.start_server(relay, HOST, 0)) as server:
        yield f"{HOST}:{server.sockets[0].getsockname()[1]}", sent
    await asyncio.gather(*links)


async def test_all_traffic_with_discord_goes_through_the_proxy(scene):
    async with proxy_to(scene.discord.url) as (address, sent):
        await scene.bot.start({"channels": {"discord": {"proxy": f"http://me:p%40ss@{address}"}}})
        scene.discord.mention("Read it", files={"notes.txt": b"Hello"})
        await scene.discord.wait_for_post("OK.")
        await scene.drain()
        await scene.bot.stop()

    for part in (b"/gateway?", b"/users/@me", b"/messages", b"/attachments/", b"/callback"):
        assert part in sent
    assert b"Proxy-Authorization: Basic " + b64encode(b"me:p@ss") in sent
    assert sent.count(b"/api/v10/") >= len(scene.discord.calls())


async def test_the_answer_to_a_slow_command_goes_through_the_proxy(scene, monkeypatch):
    monkeypatch.setattr(answering, "PATIENCE_SECONDS", 0)
    async with proxy_to(scene.discord.url) as (address, sent):
        await scene.bot.start({"channels": {"discord": {"proxy": f"http://{address}"}}})
        await scene.bot.until(lambda tx: scene.discord.commands.get(None))
        await (await scene.discord.slash("status")).reply()
        await scene.bot.stop()

    assert scene.discord.calls("PATCH /webhooks/*")
    assert b"PATCH " in sent


async def test_setup_and_doctor_use_https_proxy(discord_server, model_server, tmp_path, monkeypatch, capsys):
    admin = Newcomer(tmp_path, model_server, monkeypatch, capsys)
    admin.write(".threadwright/config.json5", json.dumps(default_config(discord_server, model_server)))
    async with proxy_to(discord_server.url) as (address, sent):
        admin.env["HTTPS_PROXY"] = address
        assert (await admin.run("setup", "--yes")).code == 0
        await admin.run("doctor")

    assert sent.count(b"/api/v10/") == len(discord_server.calls()) > 0


async def refuse_tunnel(reader, writer):
    with closing(writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 407 Who\r\nContent-Length: 0\r\n\r\n")


async def test_a_post_that_the_proxy_refuses_is_logged_without_its_password(scene, monkeypatch, logged):
    await scene.bot.start()
    with closing(await asyncio.start_server(refuse_tunnel, HOST, 0)) as server:
        address = f"{HOST}:{server.sockets[0].getsockname()[1]}"
        scene.model.fallback = say("Hello", gate=(gate := asyncio.Event()))
        scene.discord.mention("Hi")
        await scene.model.wait_for_input("Hi")
        http = scene.bot.services.channels["discord:default"]._client.http
        monkeypatch.setattr(http, "proxy", f"http://me:hunter22@{address}")
        monkeypatch.setattr("discord.http.Route.BASE", f"https://{address}/api")  # only TLS is tunnelled
        gate.set()
        line = await scene.bot.until(lambda tx: next((it for it in logged if "sent again" in it), None))

    assert b64encode(b"me:hunter22").decode() not in line
    assert "the proxy answered 407" in line


async def test_a_proxys_refusal_is_reported_without_its_password(monkeypatch):
    with closing(await asyncio.start_server(refuse_tunnel, HOST, 0)) as server:
        address = f"{HOST}:{server.sockets[0].getsockname()[1]}"
        monkeypatch.setattr("discord.http.Route.BASE", f"https://{address}/api")  # only TLS is tunnelled
        with pytest.raises(UserError, match="the proxy answered 407") as refusal:
            async with probing._asking(probing.Login("token", f"http://me:hunter22@{address}")):
                pass

    assert "hunter" not in str(refusal.value)


@pytest.mark.parametrize(
    ("environ", "expected"),
    [
        ({"HTTPS_PROXY": "a:1"}, "http://a:1"),
        ({"HTTPS_PROXY": "http://a:1", "https_proxy": "https://b"}, "https://b"),
        ({"HTTPS_PROXY": "http://a:1", "NO_PROXY": "localhost, .discord.com"}, None),
        ({"HTTPS_PROXY": "http://a:1", "no_proxy": "*"}, None),
        ({"HTTPS_PROXY": "http://a:1", "no_proxy": "cord.com"}, "http://a:1"),
        ({"HTTPS_PROXY": "socks5://a:1"}, None),
    ],
)
def test_an_accounts_own_proxy_beats_the_environments(tmp_path, environ, expected):
    environ = environ | {"OPENAI_API_KEY": "unused"}
    accounts = {"one": {"token": "1"}, "two": {"token": "2", "proxy": "http://me:se%2Fcret1@own:8"}}
    config = config_from(
        {"channels": {"discord": {"accounts": accounts}}}, state_dir=tmp_path, environ=environ
    )

    assert [it.proxy_address for it in config.accounts.values()] == [expected, accounts["two"]["proxy"]]
    assert config.redact("se/cret1 se%2Fcret1") == "[redacted] [redacted]"
    assert any("SOCKS" in it for it in config.warnings) == ("socks" in str(environ))


@pytest.mark.parametrize("proxy", ["socks5://me:hunter@a:1", "http://me:hunter/x@a:1", "http://"])
def test_an_unusable_proxy_is_refused_without_its_password(tmp_path, proxy):
    with pytest.raises(ConfigError, match=r"channels\.discord\.proxy") as refusal:
        config_from({"channels": {"discord": {"proxy": proxy}}}, state_dir=tmp_path)
    assert "hunter" not in str(refusal.value)

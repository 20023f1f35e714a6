"""The embedded llama.cpp, with a small real model and a stand-in for Hugging Face."""

import asyncio
import os
import signal
import sys
from contextlib import suppress

import aiohttp
import psutil
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from bot.config.loading import config_from
from bot.core.entries import Input
from bot.models import local_server
from bot.models.client import Models
from bot.models.interface import ContextOverflow, ModelError, Request
from tests.harness.processes import children_running, has_ended

pytestmark = pytest.mark.real_model

FILE = "small-Q4_K_M.gguf"


def servers(parent=None):
    return children_running("bot.models.local_process", parent)


@pytest.fixture
async def ask(tmp_path):
    """`ask.models` is the client, which lives as long as the test."""

    async def ask(ref, text="What is the capital of France?", window=512, **options):
        def build(model):
            ask.window = model.context_window
            return Request("", [Input(text)])

        entry = {"id": ref.partition("/")[2], "contextWindow": window, "maxTokens": 40}
        document = {"models": {"providers": {"local": {"models": [entry]}}}}
        ask.models.reconfigure(config_from(document, state_dir=tmp_path))
        return await ask.models.ask(ref, build, agent_id="main", **options)

    ask.models = Models(None)
    yield ask
    await ask.models.close()
    assert not servers()


class Hub:
    def __init__(self, path):
        self.path, self.status, self.size = path, 200, path.stat().st_size
        self.requests = []
        self.app = web.Application()
        self.app.router.add_get("/api/models/acme/small/tree/main", self._list)
        self.app.router.add_get(f"/acme/small/resolve/main/{FILE}", self._send)

    async def _list(self, request):
        self.requests.append("list")
        return web.json_response([{"type": "file", "path": FILE, "size": self.size, "oid": "b" * 40}])

    async def _send(self, request):
        self.requests.append(request.method)
        if self.status != 200:
            return web.Response(status=self.status)
        return web.FileResponse(self.path, headers={"X-Repo-Commit": "a" * 40})


@pytest.fixture
async def hub(real_model, monkeypatch, tmp_path):
    hub = Hub(real_model.path)
    async with TestServer(hub.app) as running:
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{running.port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setenv("TQDM_POSITION", "-1")  # draws the bar although stderr is no terminal
        yield hub


async def test_one_server_answers_all_for_free_and_only_with_its_key(ask, real_model, monkeypatch):
    async with TestServer(web.Application()) as proxy:  # which would answer 404
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.port}")
        monkeypatch.setenv("no_proxy", "")
        answers = await asyncio.gather(ask(real_model.ref), ask(real_model.ref))
    assert [("Paris" in each.reply.text, each.usd) for each in answers] == [(True, 0)] * 2
    (server,) = servers()
    (address,) = (each.laddr for each in server.net_connections() if each.status == psutil.CONN_LISTEN)
    assert address.ip == "127.0.0.1"
    async with aiohttp.request("POST", f"http://127.0.0.1:{address.port}/v1/chat/completions") as response:
        assert response.status == 401


async def test_the_bot_plans_with_the_window_that_the_server_has(ask, real_model):
    await ask(real_model.ref, window=10_000)
    assert ask.window == ask.models.model(real_model.ref).context_window == 8192
    with pytest.raises(ContextOverflow):
        await ask(real_model.ref, "word " * 9000, window=10_000)


@pytest.mark.parametrize(
    ("blow", "sentence"),
    [
        (signal.SIGABRT, "crashed; ask again to restart it"),
        (signal.SIGKILL, "was killed, probably for lack of memory; close other programs"),
    ],
)
async def test_a_crash_is_explained_and_the_next_question_restarts_it(ask, real_model, blow, sentence):
    await ask(real_model.ref)
    (server,) = servers()

    def strike(_):
        with suppress(ProcessLookupError):
            os.kill(server.pid, blow)

    with pytest.raises(ModelError, match=sentence):
        await ask(real_model.ref, "Tell a long story.", on_text=strike)
    assert "Paris" in (await ask(real_model.ref)).reply.text


async def test_a_question_that_is_given_up_does_not_stop_the_start(ask, real_model):
    first, second = (asyncio.create_task(ask(real_model.ref)) for _ in range(2))
    await asyncio.sleep(0)
    first.cancel()
    assert "Paris" in (await second).reply.text


async def test_a_missing_or_broken_file_is_explained(ask, tmp_path):
    path = tmp_path / "my modèl.gguf"
    with pytest.raises(ModelError, match=r"was not found at .*; correct the path"):
        await ask(f"local/{path}")
    path.write_text("<html>")
    with pytest.raises(ModelError, match="could not be loaded; check that it is a complete GGUF file"):
        await ask(f"local/{path}")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
async def test_a_context_that_does_not_fit_in_memory_is_explained(ask, real_model, monkeypatch):
    limited = ("sh", "-c", 'ulimit -d 1500000; exec "$@"', "sh", *local_server._COMMAND)
    monkeypatch.setattr(local_server, "_COMMAND", limited)
    with pytest.raises(ModelError, match="ran out of memory; close other programs, lower its contextWindow"):
        await ask(real_model.ref, window=100_000)


async def test_a_repository_is_downloaded_once_with_a_progress_bar(ask, hub, capfd):
    assert "Paris" in (await ask("local/acme/small")).reply.text
    assert "100%" in capfd.readouterr().err
    await ask.models.close()
    assert "Paris" in (await ask("local/acme/small")).reply.text
    assert hub.requests == ["list", "HEAD", "GET"]


@pytest.mark.parametrize(
    ("name", "change", "sentence"),
    [
        ("acme/small", {"status": 403}, r"refused it \(403\); check the name, set HF_TOKEN"),
        ("acme/other", {}, r"refused it \(404\); check the name"),
        ("acme/small:Q2_K", {}, "has no single Q2_K file in the GGUF format; name a GGUF repository"),
        ("acme/small", {"size": 10**14}, "GB of memory, .*; choose a smaller model"),
        ("acme/small/model.bin", {}, "no repository's name; write local/owner/name"),
    ],
)
async def test_a_download_that_cannot_be_had_is_explained(ask, hub, name, change, sentence):
    vars(hub).update(change)
    with pytest.raises(ModelError, match=sentence):
        await ask(f"local/{name}")
    assert "GET" not in hub.requests


@pytest.mark.parametrize("ending", ["stop", "kill"])
async def test_the_server_starts_on_first_use_and_ends_with_the_bot(world, real_model, ending):
    await world.bot.start(real_model.config())
    assert not servers(world.bot.pid)
    world.discord.mention("Hello")
    await world.bot.wait_for_log("is ready, with a window")
    (server,) = servers(world.bot.pid)
    processes = [server, *server.children()]
    server.suspend()  # as deaf as while it loads a large model
    await getattr(world.bot, ending)()
    await world.eventually(lambda: all(has_ended(process.pid) for process in processes))

import pytest
from aiohttp.test_utils import TestServer

from bot.config.loading import config_from
from bot.core.entries import Input
from bot.models.client import Models
from bot.models.interface import Request
from tests.models.server import Server

APIS = ["openai-completions", "openai-responses", "anthropic-messages"]


class Bench:
    """A client whose provider is the scripted server, and which notes its waits instead of waiting."""

    def __init__(self, url, state_dir):
        self.url, self._state_dir = url, state_dir
        self.waits, self.shown = [], []
        self.models = None

    def configure(self, api="openai-completions", ref="acme/small", **settings):
        self.ref = ref
        provider = {"api": api, "baseUrl": f"{self.url}/v1", "apiKey": "sk-acme-0123456789"} | settings
        document = {
            "models": {
                "providers": {
                    ref.partition("/")[0]: {
                        key: value for key, value in provider.items() if value is not None
                    },
                    "spare": {"baseUrl": f"{self.url}/v1"},
                }
            },
            "agents": {"defaults": {"model": ref}},
        }
        config = config_from(document, state_dir=self._state_dir)
        if self.models:
            self.models.reconfigure(config)
        else:
            self.models = Models(config, sleep=self._sleep)

    async def _sleep(self, seconds):
        self.waits.append(seconds)

    async def ask(self, *entries, fallbacks=(), silence_seconds=300, system="Be brief.", **fields):
        request = Request(system, entries or [Input("Hello")], **fields)
        return await self.models.ask(
            [self.ref, *fallbacks],
            lambda _: request,
            agent_id="main",
            on_text=self.shown.append,
            on_retry=self.shown.clear,
            silence_seconds=silence_seconds,
        )


@pytest.fixture
def server():
    return Server()


@pytest.fixture
async def bench(server, tmp_path):
    async with TestServer(server.app) as running:
        bench = Bench(f"http://127.0.0.1:{running.port}", tmp_path)
        bench.configure()
        yield bench
        await bench.models.close()


@pytest.fixture(params=APIS)
def api(request, bench):
    bench.configure(request.param)
    return request.param

import pytest
from aiohttp.test_utils import TestServer

from bot.config.loading import config_from
from bot.core.entries import Input
from bot.models.client import Models, first_answer
from bot.models.interface import Request
from tests.models.server import Server

APIS = ["openai-completions", "openai-responses", "anthropic-messages"]


class Bench:
    """A client whose provider is the scripted server, and whose clock moves only when it is told to."""

    def __init__(self, url, state_dir):
        self.url, self._state_dir = url, state_dir
        self.now, self.shown = 1000.0, []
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
            self.models = Models(config, clock=lambda: self.now)

    async def ask(self, *entries, fallbacks=(), silence_seconds=300, system="Be brief.", caller="", **fields):
        request = Request(system, entries or [Input("Hello")], **fields)

        async def ask_one(ref, _):
            self.shown.clear()
            return await self.models.ask(
                ref,
                lambda _: request,
                agent_id="main",
                caller=caller,
                on_text=self.shown.append,
                on_retry=self.shown.clear,
                silence_seconds=silence_seconds,
            )

        return await first_answer([self.ref, *fallbacks], ask_one)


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

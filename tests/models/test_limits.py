"""Windows and output limits: from the provider's listing, the bundled data and the provider's answers."""

import asyncio
import random

import pytest
from aiohttp import web

from bot.config.loading import config_from
from bot.core.entries import Input
from bot.models import limits
from bot.models.catalogue import Limits, describe
from bot.models.failures import Failure
from bot.models.interface import Request
from bot.models.limits import ModelLimits
from bot.models.transport import Query, Transport
from tests.models.formats import Say, chunk
from tests.models.server import Error, Server


class ListingServer(Server):
    def __init__(self):
        super().__init__()
        self.documents, self.fetched = {}, []  # by path; a number is a status
        self.may_list = asyncio.Event()
        self.may_list.set()
        self.app.router.add_get("/{path:.*models.*}", self._list)
        self.app.router.add_post("/api/show", self._list)

    async def _list(self, request):
        self.fetched.append(request.path)
        await self.may_list.wait()
        document = self.documents.get(request.path, 404)
        return web.Response(status=document) if isinstance(document, int) else web.json_response(document)

    def lists(self, **fields):
        self.documents["/v1/models"] = {
            "data": [{"id": "other", "context_length": 4096}, {"id": "small", **fields}]
        }

    @property
    def sent_limits(self):
        return [body.get("max_tokens") or body.get("max_output_tokens") for body in self.bodies]


@pytest.fixture
def server():
    return ListingServer()


@pytest.fixture
def configured(tmp_path):
    def configured(ref, **provider):
        providers = {ref.partition("/")[0]: {"apiKey": "sk-acme-0123456789", **provider}}
        document = {"models": {"providers": providers}, "agents": {"defaults": {"model": ref}}}
        return config_from(document, state_dir=tmp_path)

    return configured


@pytest.fixture
async def send(bench, configured):
    """Makes one attempt, and returns the model that its request was built for."""
    transport = Transport(configured("acme/small", baseUrl=bench.url))

    async def send(ref="acme/small", **provider):
        transport.reconfigure(configured(ref, baseUrl=f"{bench.url}/v1", **provider))
        built = []

        def build(model):
            built.append(model)
            return Request("", [Input("Hi")])

        await transport.send(ref, Query(build, "main", lambda _: None, lambda: None, 60))
        assert built[-1].context_window == transport.model(ref).context_window
        return built[-1]

    send.transport = transport
    yield send
    await transport.close()


@pytest.mark.parametrize(
    ("fields", "window", "sent"),
    [
        ({"context_window": 131_072, "max_completion_tokens": 20_000}, 131_072, 20_000),
        (
            {
                "context_length": 900_000,
                "top_provider": {"context_length": 800_000, "max_completion_tokens": 800_000},
            },
            800_000,
            64_000,
        ),
        ({"context_length": 40_000, "max_completion_tokens": 40_000}, 40_000, 10_000),
        ({"context_length": 60_000, "top_provider": {"max_completion_tokens": None}}, 60_000, None),
        ({"max_model_len": 24_000}, 24_000, None),
        ({"max_context_length": 256_000}, 256_000, None),
        ({"meta": {"n_ctx": 16_384, "n_ctx_train": 262_144}}, 16_384, None),
        ({"context_length": "large", "max_tokens": 0, "max_model_len": True, "meta": []}, 128_000, None),
    ],
)
async def test_the_first_request_has_the_listed_limits(send, server, fields, window, sent):
    server.lists(**fields)
    model = await send()
    assert (model.context_window, server.sent_limits) == (window, [sent])
    assert 0 < model.max_tokens <= window // 4


@pytest.mark.parametrize(
    ("ref", "api", "documents"),
    [
        (
            "acme/Org/Small",
            "openai-completions",
            {"/v1/models": [{"id": "org/small", "context_length": 50_000}]},
        ),
        (
            "acme/a/b:nitro",
            "openai-responses",
            {"/v1/models": {"data": [{"id": "a/b", "context_length": 50_000}]}},
        ),
        (
            "acme/small",
            "openai-completions",
            {"/v1/models": {"data": [{"id": "/m.gguf", "owned_by": "llamacpp", "meta": {"n_ctx": 50_000}}]}},
        ),
        (
            "acme/small",
            "openai-completions",
            {
                "/v1/models": {"data": [{"id": "small", "owned_by": "organization_owner"}]},
                "/api/v0/models": {
                    "data": [{"id": "small", "max_context_length": 262_144, "loaded_context_length": 50_000}]
                },
            },
        ),
        (
            "acme/claude-next",
            "anthropic-messages",
            {"/v1/models/claude-next": {"type": "model", "id": "claude-next-1", "max_input_tokens": 50_000}},
        ),
        (
            "ollama/big:cloud",
            "ollama",
            {"/api/show": {"model_info": {"general.architecture": "big", "big.context_length": 50_000}}},
        ),
    ],
)
async def test_each_kind_of_server_is_asked_in_its_own_way(send, server, ref, api, documents):
    server.documents = documents
    assert (await send(ref, api=api)).context_window == 50_000
    assert server.ollama_loaded == []


async def test_a_listing_does_not_raise_openais_limit_on_input(send, server):
    server.documents["/v1/models"] = {"data": [{"id": "openai/gpt-5", "context_length": 400_000}]}
    assert (await send("acme/openai/gpt-5")).context_window == 272_000


async def test_the_config_comes_first_and_if_it_is_complete_nothing_is_fetched(send, server):
    server.lists(context_length=50_000, max_completion_tokens=5_000)
    await send(models=[{"id": "small", "contextWindow": 90_000, "maxTokens": 9_000}])
    assert server.fetched == []
    model = await send(models=[{"id": "small", "contextWindow": 90_000}])
    assert (model.context_window, server.sent_limits) == (90_000, [9_000, 5_000])


async def test_one_listing_serves_every_request_and_model_and_outlasts_a_reload(send, server):
    server.lists(context_length=50_000)
    models = await asyncio.gather(*(send() for _ in range(5)), send("acme/other"))
    assert [model.context_window for model in models] == [50_000] * 5 + [4096]
    assert server.fetched == ["/v1/models"]


@pytest.mark.parametrize("document", [401, 404, 500, None, "text", {"data": 3}, {"data": [None, {"id": 3}]}])
async def test_a_listing_that_is_no_use_fails_no_request(send, server, document):
    server.documents["/v1/models"] = document
    model = await send()
    await send()
    assert (model.is_window_known, server.sent_limits, len(server.fetched)) == (False, [None, None], 1)


async def test_a_slow_listing_is_not_waited_for_and_serves_later_requests(send, server, monkeypatch):
    monkeypatch.setattr(limits, "FIRST_WAIT_SECONDS", 0.01)
    server.lists(context_length=50_000)
    server.may_list.clear()
    assert not (await send()).is_window_known
    server.may_list.set()
    await until_window(send, 50_000)


async def test_a_listing_is_fetched_again_after_an_outage_and_when_it_is_old(send, server, monkeypatch):
    monkeypatch.setattr(limits, "RETRY_SECONDS", 0)
    server.documents["/v1/models"] = 503
    await send()
    monkeypatch.setattr(limits, "REFRESH_SECONDS", 0)
    for window in (50_000, 20_000):
        server.lists(context_length=window)
        await until_window(send, window)


async def until_window(send, window):
    async with asyncio.timeout(30):
        while (await send.transport.look_up("acme/small", "main")).context_window != window:  # noqa: ASYNC110
            await asyncio.sleep(0.01)


async def test_looking_up_loads_no_ollama_model(send, server, bench, configured):
    server.ollama_window = 8192
    send.transport.reconfigure(configured("ollama/qwen3", baseUrl=bench.url))
    assert not (await send.transport.look_up("ollama/qwen3", "main")).is_window_known
    server.ollama_loaded.append("qwen3")
    assert (await send.transport.look_up("ollama/qwen3", "main")).context_window == 8192


@pytest.mark.parametrize(
    ("api", "sent"),
    [("openai-completions", None), ("openai-responses", None), ("anthropic-messages", 32_000)],
)
async def test_an_unknown_output_limit_is_left_to_the_provider_if_the_format_allows(send, server, api, sent):
    await send(api=api)
    assert server.sent_limits == [sent]


@pytest.mark.parametrize(
    ("address", "found", "sent"),
    [
        ("https://api.deepseek.com/v1", Limits(), 32_000),
        ("https://api.groq.com/openai/v1", Limits(131_072, 65_536), 16_384),
        ("https://api.x.ai/v1", Limits(), None),
    ],
)
def test_a_provider_whose_default_is_low_is_sent_a_limit(configured, address, found, sent):
    model = describe(configured("acme/small", baseUrl=address).providers["acme"], "small", found)
    assert (model.max_tokens if model.sends_max_tokens else None) == sent


@pytest.mark.parametrize(("written", "then"), [(2048, 32_000), (1733, None)])
async def test_a_low_default_is_noticed_at_the_first_cut(send, server, written, then):
    usage = {"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": written}}
    server.script = [[chunk("length", content="It began"), usage, "[DONE]"], Say("ok")]
    await send()
    await send()
    assert server.sent_limits == [None, then]


def refusal(message):
    return Error(400, {"error": {"type": "invalid_request_error", "message": message}})


@pytest.mark.parametrize(
    "message",
    [
        "max_tokens: 32000 > 8192, which is the maximum allowed number of output tokens for m-2025-01-01",
        "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]",
        "`max_completion_tokens` must be at most 8,192, which is less than the `context_window`.",
    ],
)
async def test_a_limit_that_the_provider_refuses_is_lowered_for_good(send, server, message):
    server.script = [refusal(message), Say("ok")]
    await send(api="anthropic-messages")
    await send(api="anthropic-messages")
    assert server.sent_limits == [32_000, 8192, 8192]


@pytest.mark.parametrize(
    ("message", "entry"),
    [
        ("max_tokens must be at most 8192", {"maxTokens": 20_000}),
        ("max_tokens is not supported", {}),
        ("Given: 9000 `inputs` tokens and 32000 `max_new_tokens`", {}),
        ("A tool's description may have 2048 characters", {}),
    ],
)
async def test_other_refusals_change_no_limit(send, server, message, entry):
    server.script = [refusal(message)]
    with pytest.raises(Failure):
        await send(api="anthropic-messages", models=[{"id": "small", **entry}])
    assert len(server.bodies) == 1


async def test_without_a_listing_the_bundled_window_applies(configured):
    async def fetch(url, body):
        return {"data": [{"id": "grok-4-0709"}]}

    provider = configured("acme/grok-4-0709", baseUrl="https://api.x.ai/v1").providers["acme"]
    model = await ModelLimits().look_up(provider, "grok-4-0709", fetch, may_load=False)
    assert (model.context_window, model.is_window_known) == (256_000, True)


def test_whatever_is_published_three_quarters_of_the_window_are_left_for_input(configured):
    chance = random.Random(1)
    provider = configured("acme/small", baseUrl="http://127.0.0.1/v1").providers["acme"]
    for _ in range(300):
        window, output = (chance.choice([None, int(2 ** chance.uniform(10, 24))]) for _ in range(2))
        name = chance.choice(["small", "gpt-4", "gpt-6", "claude-opus-5", "gemini-4"])
        model = describe(provider, name, Limits(window, output, chance.random() < 0.5))
        assert 0 < model.max_tokens <= min(model.context_window // 4, output or 64_000, 64_000)
        assert model.context_window <= (window or 1_000_000)

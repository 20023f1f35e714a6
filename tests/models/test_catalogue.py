import asyncio
import sys

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot

from bot.config.loading import config_from
from bot.core.entries import Usage
from bot.models.catalogue import describe
from bot.models.families import family_of
from bot.models.prices import ASSUMED, Prices, by_config
from tests.models.formats import chunk


@pytest.mark.parametrize(
    ("entry", "limits"),
    [
        ({"id": "small"}, (128_000, 16_384)),
        ({"id": "small", "contextWindow": 8_000}, (8_000, 2_000)),
        ({"id": "small", "contextWindow": 8_000, "maxTokens": 8_000}, (8_000, 4_000)),
        ({"id": "claude-haiku-4-5"}, (200_000, 50_000)),
        ({"id": "anthropic/claude-opus-4.6"}, (1_000_000, 64_000)),
    ],
)
async def test_the_output_limit_leaves_room_for_input(bench, entry, limits):
    bench.configure(ref=f"acme/{entry['id']}", models=[entry])
    model = bench.models.model(bench.ref)
    assert (model.context_window, model.max_tokens) == limits


def test_no_window_is_larger_than_the_price_list_says():
    chat_models = (
        "claude-opus",
        "claude-sonnet",
        "claude-haiku",
        "claude-fable",
        "gpt-5",
        "gpt-6",
        "gemini-3.5",
    )
    too_large = [
        model.id
        for provider in get_snapshot().providers
        if provider.id in ("anthropic", "openai", "google")
        for model in provider.models
        if model.id.startswith(chat_models) and model.context_window
        if (family_of(model.id).context_window or 0) > model.context_window
    ]
    assert too_large == []


@pytest.mark.parametrize(
    ("cost", "millionths"),
    [
        ({"input": 2, "output": 10, "cacheRead": 0.2, "cacheWrite": 2.5}, 200 + 100 + 6 + 50),
        ({"input": 2, "output": 10}, 300 + 100),
        ({"input": 0, "output": 0}, 0),
    ],
)
async def test_configured_prices_come_first(bench, cost, millionths):
    bench.configure(ref="acme/gpt-5.5", models=[{"id": "gpt-5.5", "cost": cost}])
    assert (await bench.ask()).usd == pytest.approx(millionths / 1e6)


async def test_a_known_model_has_its_list_price(bench):
    bench.configure("anthropic-messages", "acme/claude-haiku-4-5")
    assert (await bench.ask()).usd == pytest.approx((100 * 1 + 10 * 5 + 30 * 0.1 + 20 * 1.25) / 1e6)


async def test_cost_is_unknown_without_a_price_or_without_usage(bench, server):
    bench.configure(ref="acme/claude-unheard-of")
    assert (await bench.ask()).usd is None
    bench.configure(ref="acme/gpt-5.5")
    server.script = [[chunk("stop", content="Hi")]]
    assert (await bench.ask()).usd is None


WARM_UP = """
import asyncio, pathlib, sys
from bot.config.loading import config_from
from bot.models.client import Models

async def main():
    document = {"models": {"providers": {"acme": {"baseUrl": sys.argv[1]}}}}
    document["agents"] = {"defaults": {"model": sys.argv[3]}}
    models = Models(config_from(document, state_dir=pathlib.Path(sys.argv[2])))
    heavy = {"openai", "anthropic", "genai_prices"}
    print(sorted(heavy & sys.modules.keys()))
    await models.warm_up()
    print(sorted(heavy & sys.modules.keys()))
    await models.close()

asyncio.run(main())
"""


@pytest.mark.parametrize(
    ("ref", "kept"), [("acme/small", ["openai"]), ("acme/gpt-5.5", ["genai_prices", "openai"])]
)
async def test_warming_up_keeps_only_what_is_used_and_sends_nothing(bench, server, tmp_path, ref, kept):
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", WARM_UP, f"{bench.url}/v1", tmp_path, ref, stdout=asyncio.subprocess.PIPE
    )
    output, _ = await process.communicate()
    assert (output.decode().splitlines(), server.bodies) == (["[]", str(kept)], [])


async def price_of(tmp_path, ref, **provider):
    """The dollars for 1,000 tokens in and 1,000 out, and whether that price is known. Nothing is sent."""
    name, _, model_id = ref.partition("/")
    document = {"models": {"providers": {name: provider}}, "agents": {"defaults": {"model": ref}}}
    served_by = config_from(document, state_dir=tmp_path).providers[name]
    price = await Prices().of(describe(served_by, model_id), served_by)
    return round(price.usd(Usage(1000, 1000)), 6), price.is_known


@pytest.mark.parametrize(
    ("ref", "provider", "is_free"),
    [
        ("ollama/qwen3", {}, True),
        ("ollama/gpt-4", {"baseUrl": "https://gpu.example"}, True),
        ("box/qwen3", {"api": "ollama", "baseUrl": "http://gpu.example"}, True),
        ("local/acme/small", {}, True),
        ("local/small", {"baseUrl": "http://gpu.example/v1"}, True),
        ("acme/small", {"baseUrl": "http://gpu.example/v1", "models": [{"id": "small", "cost": 0}]}, True),
        ("acme/small", {"baseUrl": "http://gpu.example/v1"}, False),
        ("ollama/qwen3:480b-cloud", {}, False),
        ("ollama/glm-5:cloud", {}, False),
        ("ollama/qwen3", {"baseUrl": "https://ollama.com"}, False),
    ],
)
async def test_only_a_model_of_ones_own_is_free_without_a_price(tmp_path, ref, provider, is_free):
    assert await price_of(tmp_path, ref, **provider) == ((0, True) if is_free else (0.06, False))


@pytest.mark.parametrize(
    "model_id",
    [
        "us.anthropic.claude-haiku-4-5-20251001-v1:0",
        "arn:aws:bedrock:us-east-1:1:inference-profile/global.anthropic.claude-haiku-4-5-20251001-v1:0",
        "claude-haiku-4-5@20251001",
        "anthropic/claude-haiku-4.5",
    ],
)
async def test_a_clouds_name_for_a_model_finds_its_family_and_price(tmp_path, model_id):
    assert family_of(model_id) == family_of("claude-haiku-4-5")
    assert await price_of(tmp_path, f"proxy/{model_id}", baseUrl="http://proxy.example") == (0.006, True)


def test_the_assumed_price_is_above_nearly_every_real_one():
    usage = genai_prices.Usage(input_tokens=10_000, output_tokens=1000)
    assumed = by_config(ASSUMED, Usage(10_000, 1000))
    dearer = [
        float(model.calc_price(usage, provider).total_price) > assumed
        for provider in get_snapshot().providers
        for model in provider.models
    ]
    assert sum(dearer) < len(dearer) * 0.03


@pytest.mark.parametrize(
    ("address", "model_id", "seller"),
    [
        ("https://api.groq.com/openai/v1", "openai/gpt-oss-120b", "groq"),
        ("https://api.together.xyz/v1", "openai/gpt-oss-120b", "together"),
        ("https://api.mistral.ai/v1", "mistral-large-latest", "mistral"),
        ("https://api.x.ai/v1", "grok-4.3", "x-ai"),
        ("https://acme.openai.azure.com/openai/v1", "gpt-5.5", "azure"),
        ("https://bedrock-runtime.us-east-1.amazonaws.com", "us.anthropic.claude-sonnet-5-6", "aws"),
        ("https://us-east5-aiplatform.googleapis.com", "claude-sonnet-4-5@20250929", "google"),
        ("https://aiplatform.googleapis.com", "google/gemini-2.5-pro", "google"),
    ],
)
async def test_a_hosted_model_costs_what_its_host_charges(tmp_path, address, model_id, seller):
    usage = genai_prices.Usage(input_tokens=1000, output_tokens=1000)
    listed = genai_prices.calc_price(usage, model_id.removeprefix("google/"), provider_id=seller)
    usd, is_known = await price_of(tmp_path, f"host/{model_id}", baseUrl=address, project="lab-1")
    assert (usd, is_known) == (pytest.approx(float(listed.total_price)), True)

"""Providers that are known by name, and those in a cloud."""

import pytest

from bot.cli.service.environment import only_in_the_shell
from bot.config.providers import BUILT_IN, RESERVED

LATER = [name for name in BUILT_IN if name not in RESERVED]
HOSTED = [name for name in LATER if not BUILT_IN[name].cloud]
CLOUD_VARIABLES = {
    "AWS_REGION": "eu-west-3",
    "AWS_ACCESS_KEY_ID": "AKIDFAKE",
    "AWS_SECRET_ACCESS_KEY": "a-fake-secret",
    "GOOGLE_CLOUD_PROJECT": "lab-1",
    "AZURE_OPENAI_ENDPOINT": "https://lab.openai.azure.com/",
}
EVERYTHING = CLOUD_VARIABLES | {BUILT_IN[name].key_variable or "UNUSED": "a-key" for name in LATER}


def using(model, providers=None):
    return {"models": {"providers": providers or {}}, "agents": {"defaults": {"model": model}}}


@pytest.mark.parametrize("name", HOSTED)
def test_a_name_and_its_key_are_enough(build, refusal, name):
    row = BUILT_IN[name]
    config = build(using(f"{name}/maker/big"), {row.key_variable: "the-key"})
    assert (config.providers[name].base_url, config.api_key("main", name)) == (row.base_url, "the-key")
    assert f"set {row.key_variable}" in refusal(using(f"{name}/maker/big"), {})


def test_keys_that_may_be_another_programs_choose_no_model(build, refusal):
    assert "no model can be used" in refusal({}, EVERYTHING)
    config = build({}, EVERYTHING | {"OPENROUTER_API_KEY": "the-key"})
    assert {ref.partition("/")[0] for ref in config.known_models} == {"openrouter"}


def test_the_machines_cloud_credentials_serve_only_a_config_that_asks_for_them(build):
    ref, variables = "amazon-bedrock/us.anthropic.claude-x", CLOUD_VARIABLES | {"OPENAI_API_KEY": "the-key"}
    assert build({}, variables).find_model(ref) is None
    assert build({"models": {"providers": {"amazon-bedrock": {}}}}, variables).find_model(ref) == ref


@pytest.mark.parametrize("url", ["http://127.0.0.1:1/v1", "https://lab.openai.azure.com.example/openai/v1"])
@pytest.mark.parametrize("name", LATER)
def test_with_an_address_a_known_name_is_a_custom_provider_like_any_other(build, name, url):
    entry = {"baseUrl": url, "models": [{"id": "big"}]}
    config = build(using("big", {name: entry}), EVERYTHING)
    provider = config.providers[name]
    assert (provider.api, provider.base_url, provider.cloud) == ("openai-completions", url, None)
    assert (config.api_key("main", name), config.find_model(f"{name}/other")) == (None, None)


@pytest.mark.parametrize(
    ("name", "url", "key"),
    [
        ("zai", "https://api.z.ai/api/coding/paas/v4", "a-key"),
        ("zai", "http://api.z.ai/api/coding/paas/v4", None),
        ("microsoft-foundry", "https://lab.openai.azure.com/openai/v1", "a-key"),
        ("amazon-bedrock", "https://lab.openai.azure.com/openai/v1", None),
    ],
)
def test_a_providers_variable_goes_only_to_its_own_host(build, name, url, key):
    document = using(f"{name}/big", {name: {"baseUrl": url}})
    assert build(document, EVERYTHING).api_key("main", name) == key
    assert build(document, {}).providers[name].base_url == url  # its key may be in `headers`


@pytest.mark.parametrize("variables", [{}, EVERYTHING])
def test_an_id_that_starts_with_a_providers_name_still_means_the_listed_model(build, variables):
    lab = {"baseUrl": "http://127.0.0.1:1/v1", "models": [{"id": "nvidia/nemotron"}]}
    config = build(using("nvidia/nemotron", {"lab": lab}), variables)
    assert config.default_agent.models == ("lab/nvidia/nemotron",)


def test_a_model_can_be_asked_at_its_maker_and_through_a_router(build):
    refs = ("openrouter/deepseek/chat", "deepseek/chat")
    document = using({"primary": refs[0], "fallbacks": [refs[1]]})
    assert build(document, EVERYTHING | {"OPENROUTER_API_KEY": "the-key"}).default_agent.models == refs


BEDROCK = "https://bedrock-runtime.us-east-2.amazonaws.com"
AZURE = "https://own.openai.azure.com"


@pytest.mark.parametrize(
    ("name", "entry", "api", "url"),
    [
        ("azure-openai-responses", {}, "openai-responses", "https://lab.openai.azure.com/openai/v1"),
        ("azure-openai-responses", {"baseUrl": AZURE}, "openai-responses", f"{AZURE}/openai/v1"),
        ("microsoft-foundry", {"baseUrl": AZURE, "api": "anthropic-messages"}, None, f"{AZURE}/anthropic"),
        (
            "work",
            {"baseUrl": f"{AZURE}/openai/v1/", "api": "azure-openai-responses"},
            "openai-responses",
            f"{AZURE}/openai/v1",
        ),
        ("amazon-bedrock", {}, "anthropic-messages", "https://bedrock-runtime.eu-west-3.amazonaws.com"),
        ("amazon-bedrock", {"region": "us-east-2"}, "anthropic-messages", BEDROCK),
        ("work", {"baseUrl": BEDROCK, "api": "bedrock-converse-stream"}, "anthropic-messages", BEDROCK),
        ("amazon-bedrock-mantle", {}, "openai-completions", "https://bedrock-mantle.eu-west-3.api.aws/v1"),
        ("anthropic-vertex", {}, "anthropic-messages", "https://aiplatform.googleapis.com/v1"),
        ("anthropic-vertex", {"region": "eu"}, None, "https://aiplatform.eu.rep.googleapis.com/v1"),
        (
            "google-vertex",
            {"region": "us-east5", "project": "p"},
            "openai-completions",
            "https://us-east5-aiplatform.googleapis.com/v1/projects/p/locations/us-east5/endpoints/openapi",
        ),
    ],
)
def test_a_clouds_address_follows_from_its_settings(build, name, entry, api, url):
    config = build(using(f"{name}/big", {name: entry}), CLOUD_VARIABLES)
    provider = config.providers[name]
    assert (provider.api, provider.base_url) == (api or "anthropic-messages", url)
    assert "a-fake-secret" in config.secrets
    assert "a-fake-secret" not in repr(provider)


def test_requests_are_signed_for_the_region_of_the_address(build):
    config = build(using("work/big", {"work": {"baseUrl": BEDROCK}}), CLOUD_VARIABLES)
    assert config.providers["work"].cloud.region == "us-east-2"


@pytest.mark.parametrize(
    ("name", "variables", "complaint"),
    [
        ("amazon-bedrock", {}, "has no region; set AWS_REGION or models.providers.amazon-bedrock.region"),
        ("amazon-bedrock", {"AWS_REGION": "example.com/"}, "has a malformed region"),
        ("anthropic-vertex", {}, "has no project; set GOOGLE_CLOUD_PROJECT"),
        ("google-vertex", {"GOOGLE_CLOUD_PROJECT": "../x"}, "has a malformed project"),
        ("azure-openai-responses", {}, "has no baseUrl; set AZURE_OPENAI_ENDPOINT"),
        ("azure-openai-responses", {"AZURE_OPENAI_ENDPOINT": "lab"}, "has a malformed baseUrl"),
    ],
)
def test_a_missing_setting_stops_a_primary_and_warns_of_a_fallback(
    build, refusal, name, variables, complaint
):
    assert complaint in refusal(using(f"{name}/big"), variables)
    document = using({"primary": "ollama/small", "fallbacks": [f"{name}/big"]})
    assert complaint in build(document, variables).warnings[0]


def test_a_service_is_warned_only_of_the_variables_that_its_models_use(build, monkeypatch):
    monkeypatch.setattr("os.environ", variables := CLOUD_VARIABLES | {"HF_TOKEN": "a-token"})
    config = build(using("amazon-bedrock/big"), variables)
    assert only_in_the_shell(config, {}) == ["AWS_ACCESS_KEY_ID", "AWS_REGION", "AWS_SECRET_ACCESS_KEY"]

import pytest
from genai_prices import Usage, calc_price

from bot.config.providers import BUILT_IN

LAB = {"baseUrl": "http://127.0.0.1:1/v1", "models": [{"id": "big"}, {"id": "org/small"}]}


def with_lab(**defaults):
    return {"models": {"providers": {"lab": LAB}}, "agents": {"defaults": defaults}}


@pytest.mark.parametrize("provider", [name for name, each in BUILT_IN.items() if each.default_model])
def test_one_key_is_enough_and_its_default_model_has_a_price(build, provider):
    built_in = BUILT_IN[provider]
    config = build({}, {built_in.key_variable: "the-key\n"})
    assert config.default_agent.models == (f"{provider}/{built_in.default_model}",)
    assert config.api_key("main", provider) == "the-key"
    assert calc_price(Usage(input_tokens=1000), built_in.default_model, provider_id=provider).total_price > 0


def test_no_model_and_no_key_says_what_to_set(refusal):
    assert "set one of ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY" in refusal({}, {})


def test_a_primary_needs_its_key_but_a_fallback_only_warns(build, refusal):
    assert "set OPENAI_API_KEY" in refusal(with_lab(model="openai/gpt-x"))
    config = build(with_lab(model={"primary": "big", "fallbacks": ["openai/gpt-x"]}))
    assert config.default_agent.models == ("lab/big", "openai/gpt-x")
    assert "set OPENAI_API_KEY" in config.warnings[0]


def test_the_model_chosen_for_us_is_listed_and_allowed(build):
    assert build(with_lab()).default_agent.models == ("lab/big",)
    assert build(with_lab(models={"lab/org/small": {}})).default_agent.models == ("lab/org/small",)
    assert (
        build(with_lab(modelPolicy={"allow": ["anthropic/*"]}))
        .default_agent.models[0]
        .startswith("anthropic/")
    )


@pytest.mark.parametrize(
    ("name", "ref"),
    [
        ("lab/big", "lab/big"),
        (" LAB/Big ", "lab/big"),
        ("org/small", "lab/org/small"),
        ("claude-next", "anthropic/claude-next"),
        ("ollama/qwen:4b", "ollama/qwen:4b"),
        ("lab/unlisted", None),
        ("openai/gpt-without-a-key", None),
        ("anthropic/", None),
        ("nonsense", None),
        ("", None),
    ],
)
def test_finding_models(build, name, ref):
    assert build(with_lab()).find_model(name) == ref


def test_an_id_that_two_providers_have_is_not_guessed(build):
    assert build({"models": {"providers": {"a": LAB, "b": LAB}}}).find_model("big") is None


def test_the_models_map_gives_aliases_and_is_an_allowlist(build):
    config = build(with_lab(model="lab/big", models={"anthropic/claude-x": {"alias": "X"}}))
    assert config.find_model("x") == "anthropic/claude-x"
    assert config.find_model("org/small") is None
    assert config.known_models == ["lab/big", "anthropic/claude-x"]


def test_a_map_of_models_that_we_lack_still_shuts_others_out(build):
    config = build(with_lab(model="big", models={"elsewhere/x": {}}))
    assert config.known_models == ["lab/big"]
    assert "elsewhere/x" in config.warnings[0]


def test_the_model_policy_binds_aliases_and_the_config_itself(build, refusal):
    policy = {"allow": ["lab/*"]}
    config = build(with_lab(modelPolicy=policy, models={"anthropic/claude-x": {"alias": "x"}}))
    assert config.known_models == ["lab/big", "lab/org/small"]
    assert config.find_model("x") is None
    report = refusal(with_lab(modelPolicy=policy, compaction={"model": "claude-x"}))
    assert "compaction.model: anthropic/claude-x is outside modelPolicy.allow" in report


def test_an_unknown_model_lists_the_choices(refusal):
    assert "one of lab/big, lab/org/small" in refusal(with_lab(model="lab/bgi"))


def test_an_alias_stands_for_one_model(refusal):
    models = {"lab/big": {"alias": "a"}, "lab/org/small": {"alias": "A"}}
    assert "already stands for lab/big" in refusal(with_lab(models=models))


@pytest.mark.parametrize(
    ("name", "written", "api", "dialect", "url"),
    [
        ("ollama", {}, "openai-completions", "ollama", "http://127.0.0.1:11434/v1"),
        ("ollama", {"baseUrl": "http://box/v1/"}, "openai-completions", "ollama", "http://box/v1"),
        ("x", {"api": "ollama", "baseUrl": "http://box"}, "openai-completions", "ollama", "http://box/v1"),
        ("google", {"baseUrl": "http://g/v1beta"}, "openai-completions", "google", "http://g/v1beta/openai"),
        ("x", {"api": "anthropic-messages", "baseUrl": "http://a/v1"}, "anthropic-messages", "", "http://a"),
        ("openai", {}, "openai-responses", "", "https://api.openai.com/v1"),
    ],
)
def test_endpoints(build, name, written, api, dialect, url):
    provider = build({"models": {"providers": {name: written}}}).providers[name]
    assert (provider.api, provider.dialect, provider.base_url) == (api, dialect, url)


def test_replace_mode_drops_the_built_in_providers(build):
    config = build({"models": {"mode": "replace", "providers": {"lab": LAB}}})
    assert list(config.providers) == ["lab"]
    assert config.find_model("claude-x") is None


def test_a_custom_provider_needs_an_address(refusal):
    assert "models.providers.lab.baseUrl: is required" in refusal({"models": {"providers": {"lab": {}}}})


def test_the_default_that_a_key_brings_counts_as_named_but_no_other(build):
    config = build({}, {"ANTHROPIC_API_KEY": "one-key", "OPENAI_API_KEY": "another-key"})
    assert len(config.known_models) == 2
    assert config.models_for("discord:1") == list(config.default_agent.models)

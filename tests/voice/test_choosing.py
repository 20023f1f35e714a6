"""Where audio goes under each config, what that costs, and what `doctor` says of it."""

import pytest

from bot.cli.checks.audio import check_audio
from bot.config.loading import config_from
from bot.core.errors import ConfigError
from bot.models import transcription
from bot.models.transcription import AudioUsage, Clip, TranscriptionError, ask_provider, audio_models, price
from tests.voice.clips import SPEECH


@pytest.fixture
def configure(tmp_path, monkeypatch):
    def configure(chat="anthropic/claude-x", *, has_whisper=False, providers=None, **media):
        monkeypatch.setattr(transcription, "has_extra", lambda _: has_whisper)
        keys = {it: {"apiKey": f"key-of-{it}"} for it in ("anthropic", "openai", "groq", "mistral")}
        document = {
            "models": {"providers": keys | (providers or {})},
            "agents": {"defaults": {"model": chat}},
            "tools": {"media": media},
        }
        return config_from(document, state_dir=tmp_path)

    return configure


def models_of(config):
    return audio_models(config, "main", config.default_agent.models[0])


def test_by_default_audio_goes_to_the_agents_own_provider_or_stays_here(configure):
    def refs(chat, **how):
        return [it.ref for it in models_of(configure(chat, **how))]

    assert refs("openai/gpt-x") == ["openai/gpt-transcribe"]
    assert refs("groq/llama", has_whisper=True) == ["groq/whisper-large-v3-turbo", "whisper/small"]
    assert refs("anthropic/claude-x", has_whisper=True) == ["whisper/small"]
    with pytest.raises(TranscriptionError, match=r"tools\.media\.audio\.models.*voice extra"):
        refs("anthropic/claude-x")  # although there are keys for others


def test_openclaws_config_is_read(configure):
    config = configure(
        "openai/gpt-x",
        has_whisper=True,
        concurrency=2,
        image={"enabled": True, "models": [{"provider": "openai"}]},
        models=[
            {"provider": "openai", "model": "gpt-x", "capabilities": ["image"]},
            {"provider": "groq", "capabilities": ["audio"], "profile": "groq:work"},
        ],
        audio={
            "language": "de",
            "echoTranscript": True,
            "attachments": {"mode": "all", "maxAttachments": 2},
            "models": [
                {"provider": "deepgram", "model": "nova-3"},
                {"command": "whisper", "args": ["--model", "base", "{{MediaPath}}"], "timeoutSeconds": 45},
            ],
        },
    )

    _, local, groq = models_of(config)
    assert (local.ref, local.timeout, groq.options.language) == ("whisper/small", 45, "de")
    works, warning = check_audio(config)
    assert works.message == (
        "Audio is transcribed by Whisper small on this machine, "
        "or else by groq/whisper-large-v3-turbo at api.groq.com."
    )
    assert warning.status == "warning"
    assert "deepgram is not a provider with OpenAI's audio API" in warning.message


def test_a_scope_that_cannot_be_enforced_is_refused(configure):
    with pytest.raises(ConfigError, match="not enforced"):
        configure(audio={"scope": {"rules": [{"action": "allow", "match": {"sender": "1"}}]}})


@pytest.mark.parametrize(
    ("entry", "usage", "usd"),
    [
        ({"provider": "openai"}, None, 0.27),
        ({"provider": "mistral"}, AudioUsage(prompt_audio_seconds=7200), 0.36),
        ({"provider": "openai", "model": "gpt-4o-mini-transcribe"}, None, None),
        ({"provider": "openai", "model": "gpt-4o-mini-transcribe"}, AudioUsage(input_tokens=10**6), 3),
        ({"provider": "lab", "model": "whisper-1"}, None, None),
        ({"provider": "lab", "model": "whisper-1"}, AudioUsage(cost=0.5), 0.5),
        ({"provider": "lab", "model": "free"}, None, 0),
    ],
)
def test_the_price_of_an_hour(configure, entry, usage, usd):
    lab = {"baseUrl": "https://lab.example/v1", "models": [{"id": "free", "cost": 0}]}
    [model] = models_of(configure(providers={"lab": lab}, audio={"models": [entry]}))

    assert price(model, 3600, usage) == pytest.approx(usd)


async def test_openai_is_sent_what_its_current_model_takes(configure, model_server):
    audio = {"baseUrl": model_server.base_url, "language": "de", "headers": {"X-Team": "a"}, "prompt": "Kiel"}
    config = configure("openai/gpt-x", audio=audio)

    answer = await ask_provider(config, *models_of(config), Clip(SPEECH, "ogg", 4))

    [request] = model_server.audio.requests
    assert answer.text == "Call the doctor."
    assert request.fields == {"model": "gpt-transcribe", "languages[]": "de", "prompt": "Kiel"}
    assert (request.headers["Authorization"], request.headers["X-Team"]) == ("Bearer key-of-openai", "a")


async def test_azure_is_asked_at_its_deployment(configure, model_server):
    azure = {"cloud": "azure", "baseUrl": model_server.base_url.removesuffix("/v1"), "apiKey": "azure-key"}
    config = configure(providers={"az": azure}, audio={"models": [{"provider": "az", "model": "ears"}]})

    await ask_provider(config, *models_of(config), Clip(SPEECH, "ogg", 4))

    [request] = model_server.audio.requests
    assert request.url == "/openai/deployments/ears/audio/transcriptions?api-version=2025-03-01-preview"
    assert (request.headers.getall("api-key"), request.headers.get("Authorization")) == (["azure-key"], None)

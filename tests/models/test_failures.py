import socket
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from bot.models.interface import ContextOverflow, ModelError
from tests.models.formats import Say
from tests.models.server import Broken, Error


def error(status, message="", **fields):
    return Error(status, {"error": {"message": message, **fields}})


@pytest.mark.parametrize(
    ("response", "words", "requests"),
    [
        (
            error(401, "Incorrect key sk-acme-01***"),
            "rejected the API key; check models.providers.acme.apiKey",
            1,
        ),
        (Error(400, [{"error": {"code": 400, "message": "API key not valid."}}]), "rejected the API key", 1),
        (error(402), "The acme account is out of credit", 1),
        (error(429, code="insufficient_quota"), "out of credit", 1),
        (error(400, "Your credit balance is too low"), "out of credit", 1),
        (error(404, "model: small"), "does not know the model small", 1),
        (error(429, "Too many tokens: the prompt is too long for this minute"), "is rate limited", 6),
        (error(529, "Overloaded"), 'overloaded or failing ("Overloaded")', 4),
        (Error(502, "<html>Bad gateway</html>"), "overloaded or failing; try again", 4),
        (error(400, "No\nsuch key sk-acme-0123456789." + " x" * 500), '("No such key [redacted]. x', 1),
        (Error(200, {"hello": "world"}), "did not answer as a model server does", 1),
        (Error(307, headers={"Location": "/v1/elsewhere"}), "baseUrl is right", 1),
    ],
)
async def test_a_failure_is_one_sentence_with_the_next_step(bench, server, api, response, words, requests):
    server.script = [response]
    with pytest.raises(ModelError) as raised:
        await bench.ask()
    sentence = str(raised.value)
    assert words in sentence
    assert "sk-acme" not in sentence
    assert "\n" not in sentence
    assert len(sentence) < 350
    assert len(server.bodies) == requests


@pytest.mark.parametrize(
    "response",
    [
        error(400, "prompt is too long: 210000 tokens > 200000 maximum"),
        error(400, "Too long.", code="context_length_exceeded"),
        error(400, "This model's maximum context length is 8192 tokens."),
        error(400, "the request exceeds the available context size"),
        error(400, "The input token count (2000000) exceeds the maximum number of tokens allowed"),
        error(413),
        [{"error": {"message": "Your input exceeds the context window of this model."}}],
    ],
)
async def test_overflow_goes_to_no_fallback(bench, server, response):
    server.script = [response]
    with pytest.raises(ContextOverflow):
        await bench.ask(fallbacks=["spare/big"])
    assert len(server.bodies) == 1


@pytest.mark.parametrize(
    "response",
    [
        Error(429, headers={"Retry-After": "20"}),
        Error(503, headers={"retry-after-ms": "20000"}),
        Error(429, [{"error": {"details": [{"retryDelay": "20s"}]}}]),
    ],
)
async def test_retry_after_is_honoured(bench, server, api, response):
    server.script = [response, Say("Now")]
    assert ((await bench.ask()).reply.text, bench.waits) == ("Now", [20])


async def test_retry_after_may_be_a_date_or_nonsense(bench, server):
    date = format_datetime(datetime.now(UTC) + timedelta(seconds=80), usegmt=True)
    server.script = [Error(429, headers={"Retry-After": each}) for each in (date, "soon")] + [Say("Now")]
    await bench.ask()
    assert 30 < bench.waits[0] <= 80
    assert bench.waits[1] <= 1


async def test_an_absurd_retry_after_goes_to_the_fallback(bench, server):
    server.script = [Error(429, headers={"Retry-After": "3600"}), Say("Spare")]
    answer = await bench.ask(fallbacks=["spare/big"])
    assert (answer.reply.model, bench.waits) == ("spare/big", [])
    assert answer.switched == "spare/big answered, because acme/small is rate limited."
    assert "Authorization" not in server.headers[1]


async def test_a_fallback_voids_the_text_so_far(bench, server):
    server.script = [*[Broken(Say("Half"), "end", events=1)] * 4, Say("Spare")]
    await bench.ask(fallbacks=["spare/big"])
    assert "".join(bench.shown) == "Spare"


async def test_when_all_fail_the_primary_is_blamed(bench, server):
    server.script = [error(401), error(404)]
    with pytest.raises(ModelError, match="acme rejected the API key, and no fallback answered either"):
        await bench.ask(fallbacks=["spare/big"])


async def test_an_unreachable_host_is_named_soon(bench, api):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, but not listening
        host = f"127.0.0.1:{closed.getsockname()[1]}"
        bench.configure(api, baseUrl=f"http://{host}/v1")
        with pytest.raises(ModelError, match=f"{host} could not be reached"):
            await bench.ask()
    assert 0 < sum(bench.waits) < 5


async def test_the_providers_timeout_replaces_the_silence_limit(bench, server):
    bench.configure(timeoutSeconds=0.1)
    server.script = [Broken(Say("Half"), "hang", events=1)]
    with pytest.raises(ModelError, match="went silent"):
        await bench.ask()


async def test_a_badly_pasted_key_is_not_sent(bench, server):
    bench.configure(apiKey="sk-first\nsecond-half")
    with pytest.raises(ModelError, match="no usable API key"):
        await bench.ask()
    assert server.bodies == []


async def test_a_provider_removed_by_a_reload_is_explained(bench):
    bench.ref = "gone/small"
    with pytest.raises(ModelError, match=r"add models\.providers\.gone"):
        await bench.ask()


async def test_a_wrong_key_from_a_profile_names_the_file(bench, server, tmp_path):
    folder = tmp_path / "agents" / "main" / "agent"
    folder.mkdir(parents=True)
    (folder / "auth-profiles.json").write_text('{profiles: {mine: {provider: "acme", key: "sk-own-12345"}}}')
    bench.configure()
    server.script = [error(401)]
    with pytest.raises(ModelError, match=r"check the agent's auth-profiles\.json"):
        await bench.ask()
    assert server.headers[0]["Authorization"] == "Bearer sk-own-12345"


async def test_a_missing_ollama_model_says_how_to_get_it(bench, server):
    bench.configure("ollama", "ollama/qwen3")
    server.script = [error(404, "model 'qwen3' not found")]
    with pytest.raises(ModelError, match="ollama pull qwen3"):
        await bench.ask()

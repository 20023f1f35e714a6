import asyncio
import socket

import pytest

from bot.models.interface import ContextOverflow, ModelError, Unavailable
from tests.models.formats import Say
from tests.models.server import Broken, Error


def error(status, message="", **fields):
    return Error(status, {"error": {"message": message, **fields}})


@pytest.mark.parametrize(
    ("response", "words", "is_transient"),
    [
        (
            error(401, "Incorrect key sk-acme-01***"),
            "rejected the API key; check models.providers.acme.apiKey",
            False,
        ),
        (
            Error(400, [{"error": {"code": 400, "message": "API key not valid."}}]),
            "rejected the API key",
            False,
        ),
        (error(402), "The acme account is out of credit", False),
        (error(429, code="insufficient_quota"), "out of credit", False),
        (error(400, "Your credit balance is too low"), "out of credit", False),
        (error(404, "model: small"), "does not know the model small", False),
        (error(429, "Too many tokens: the prompt is too long for this minute"), "is rate limited", True),
        (error(529, "Overloaded"), 'overloaded or failing ("Overloaded")', True),
        (Error(502, "<html>Bad gateway</html>"), "overloaded or failing; try again", True),
        (error(400, "No\nsuch key sk-acme-0123456789." + " x" * 500), '("No such key [redacted]. x', False),
        (Error(200, {"hello": "world"}), "did not answer as a model server does", False),
        (Error(307, headers={"Location": "/v1/elsewhere"}), "baseUrl is right", False),
    ],
)
async def test_a_failure_is_one_sentence_with_the_next_step(
    bench, server, api, response, words, is_transient
):
    server.script = [response]
    with pytest.raises(ModelError) as raised:
        await bench.ask()
    sentence = str(raised.value)
    assert words in sentence
    assert "sk-acme" not in sentence
    assert "\n" not in sentence
    assert len(sentence) < 350
    assert (isinstance(raised.value, Unavailable), len(server.bodies)) == (is_transient, 1)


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
async def test_an_overflow_is_recognised(bench, server, response):
    server.script = [response]
    with pytest.raises(ContextOverflow):
        await bench.ask()


@pytest.mark.parametrize(
    "response",
    [
        Error(429, headers={"Retry-After": "20"}),
        Error(503, headers={"retry-after-ms": "20000"}),
        Error(429, [{"error": {"details": [{"retryDelay": "20s"}]}}]),
    ],
)
async def test_retry_after_holds_every_caller_back_until_it_is_over(bench, server, api, response):
    server.script = [response, Say("Now")]
    until = bench.now + 20
    assert (await outage(bench)).retry_at == until
    bench.now = until - 0.1
    assert not (await outage(bench, "another")).was_asked
    bench.now = until
    assert ((await bench.ask()).reply.text, len(server.bodies)) == ("Now", 2)


@pytest.mark.parametrize("api", ["anthropic-messages"], indirect=True)
async def test_a_broken_stream_is_billed_for_what_it_wrote(bench, server, api):
    server.script = [
        [
            {"type": "message_start", "message": {"usage": {"input_tokens": 100, "output_tokens": 1}}},
            {"type": "content_block_start", "content_block": {"type": "text", "text": ""}},
            {"type": "content_block_delta", "delta": {"type": "text_delta", "text": "abc" * 500}},
            {"type": "error"},
        ]
    ]
    assert (await outage(bench)).billed.reply.usage.output == 500


async def outage(bench, caller="", **options):
    with pytest.raises(Unavailable) as raised:
        await bench.ask(caller=caller, **options)
    return raised.value


async def test_one_request_that_always_fails_holds_up_no_other(bench, server):
    server.script = [error(500), error(500), Say("Fine")]
    await outage(bench, "odd")
    await outage(bench, "odd")
    assert (await bench.ask(caller="other")).reply.text == "Fine"


async def test_once_two_callers_have_failed_only_one_probe_goes_out_at_least_every_30_s(bench, server):
    server.script = [error(503)]
    await outage(bench, "a")
    retry_at = (await outage(bench, "b")).retry_at
    for probes in range(1, 20):
        assert bench.now < retry_at <= bench.now + 30
        bench.now = retry_at
        failures = await asyncio.gather(*(outage(bench, caller) for caller in "abcde"))
        assert len(server.bodies) == 2 + probes
        (retry_at,) = (it.retry_at for it in failures if it.was_asked)

    server.script, bench.now = [Say("Back")], retry_at
    await bench.ask()
    assert len(await asyncio.gather(bench.ask(), bench.ask())) == 2


async def test_a_clock_that_is_set_back_opens_the_gate(bench, server):
    server.script = [Error(429, headers={"Retry-After": "20"}), Say("Now")]
    await outage(bench)
    bench.now -= 3600
    assert (await bench.ask()).reply.text == "Now"


@pytest.mark.parametrize("fallback", ["spare/big", "acme/big"])
async def test_a_fallback_answers_while_the_gate_is_closed(bench, server, fallback):
    server.script = [Error(429, headers={"Retry-After": "3600"}), Say("Spare")]
    for _ in range(2):
        answer = await bench.ask(fallbacks=[fallback])
        assert answer.switched == f"{fallback} answered, because acme/small is rate limited."
    assert [body["model"] for body in server.bodies] == ["small", "big", "big"]
    assert ("Authorization" in server.headers[1]) == (fallback == "acme/big")


async def test_work_waits_if_any_model_may_yet_answer(bench, server):
    server.script = [error(401), error(503)]
    assert "spare/big is overloaded" in str(await outage(bench, fallbacks=["spare/big"]))


async def test_when_all_fail_the_primary_is_blamed(bench, server):
    server.script = [error(401), error(404)]
    with pytest.raises(ModelError, match="acme rejected the API key, and no fallback answered either"):
        await bench.ask(fallbacks=["spare/big"])


async def test_an_unreachable_host_is_named_with_what_to_check(bench, api):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, but not listening
        host = f"127.0.0.1:{closed.getsockname()[1]}"
        bench.configure(api, baseUrl=f"http://{host}/v1")
        unreachable = await outage(bench)
    assert f"{host} could not be reached" in unreachable.problem
    assert "baseUrl is right" in unreachable.hint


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

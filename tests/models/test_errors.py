"""What a provider's error is taken to mean, and how its words are shown."""

import json

import pytest

from bot.models.catalogue import describe
from bot.models.failures import Failure, quoted, reported
from tests.models.formats import chunk
from tests.models.sending import configured, send
from tests.models.server import Error


def error(message="", **fields):
    return {"error": {"message": message, **fields}}


KINDS = {
    "rate_limited": [
        (429, error("The prompt is too long for this minute")),
        (413, error("Request too large on tokens per minute (TPM): Limit 6000", code="rate_limit_exceeded")),
        (0, error(type="rate_limit_error")),
        (0, error(code="429")),
    ],
    "overloaded": [
        (408, ""),
        (529, error("Overloaded")),
        (503, error("No channel is free", code="model_not_found")),
        (0, error("Something broke", code=1234)),
    ],
    "no_credit": [
        (429, error(code="insufficient_quota")),
        (429, error("Your team has used all available credits.")),
        (400, error("You have reached your specified API usage limits.", type="invalid_request_error")),
    ],
    "call_rejected": [
        (400, error("Failed to call a function.", code="tool_use_failed")),
        (0, error(code="tool_use_failed", status_code=400)),
        (500, {"error": 'error parsing tool call: raw=\'{"text": "rate limit, prompt is too long\''}),
        (500, error("Failed to parse tool call arguments as JSON: parse error")),
    ],
    "refused": [
        (400, error(code="content_filter", innererror={"code": "ResponsibleAIPolicyViolation"})),
        (400, error("Your prompt may violate our usage policy.", code="invalid_prompt")),
        (403, error("small requires moderation on Acme.", metadata={"flagged_input": "prompt is too long"})),
        (400, error("Output blocked by content filtering policy")),
        (0, error(code="cyber_policy")),
    ],
    "overflow": [
        (413, error(type="request_too_large")),
        (400, error(type="too_many_prompt_tokens")),
        (400, {"error": "The number of tokens to keep is greater than the context length."}),
        (400, error("prompt too long; exceeded max context length by 9 tokens")),
        (400, {"message": "The decoder prompt (length 9) is longer than the maximum model length of 8."}),
        (400, {"message": "Input is too long for requested model."}),
        (400, error("The input (9 tokens) is longer than the model's context length (8 tokens).")),
        (500, error("Context size has been exceeded.")),
    ],
    "rejected": [
        (409, error("Conflict")),
        (400, error("Unknown field rate_limit")),
        (422, {"detail": [{"msg": "Field required", "input": "insufficient credits"}]}),
        (0, error("Token limit reached", code=400)),
    ],
}


@pytest.mark.parametrize(
    ("kind", "status", "body"), [(kind, *case) for kind in KINDS for case in KINDS[kind]]
)
def test_an_error_is_classified(kind, status, body):
    failure = reported(body, status)
    assert (failure.kind, failure.is_transient) == (kind, kind in ("rate_limited", "overloaded"))


@pytest.mark.parametrize(
    "step",
    [
        Error(400, error("Bad call", code="tool_use_failed")),
        [chunk(content="Well"), error("Bad call", code="tool_use_failed")],
        [{"choices": [{"finish_reason": "error", **error("Bad call", code="tool_use_failed")}]}],
        [{"object": "error", "message": "Bad call", "code": "tool_use_failed"}],
        Error(200, 'error: {"message": "Bad call", "code": "tool_use_failed"}\n\n'),
    ],
)
async def test_an_error_is_read_wherever_it_comes(step):
    with pytest.raises(Failure) as raised:
        await send(step)
    assert (raised.value.kind, raised.value.message) == ("call_rejected", "Bad call")


NOON = "Mon, 04 Jan 2021 12:00:00 GMT"


@pytest.mark.parametrize(
    ("headers", "message", "seconds"),
    [
        ({"retry-after-ms": "0", "retry-after": "1"}, "", 1),
        ({"retry-after-ms": "2500", "retry-after": "2"}, "", 2.5),
        ({"retry-after": "5400"}, "Try again in 1s.", 5400),
        ({"retry-after": "Mon, 04 Jan 2021 12:01:30 GMT", "date": NOON}, "", 90),
        ({"retry-after": NOON}, "", 0),
        ({"retry-after": "-5", "retry-after-ms": "inf"}, "", 0),
        ({"retry-after": "9" * 400}, "", 365 * 86_400),
        ({}, "Please try again in 1m2.5s. Visit us.", 62.5),
        ({}, "Please try again in 250ms.", 0.25),
    ],
)
def test_the_wait_is_read_in_full(headers, message, seconds):
    assert reported(error(message), 429, headers).retry_after == seconds


def wrapped(raw):
    return error("Provider returned error", metadata={"provider_name": "Upstream", "raw": raw})


@pytest.mark.parametrize(
    ("status", "body", "words"),
    [
        (429, wrapped("Busy for now."), "Upstream: Busy for now"),
        (400, wrapped(json.dumps([error("Bad schema")])), "Upstream: Bad schema"),
        (404, error("No endpoints found that support tool use."), "No endpoints found that support tool use"),
        (402, error("You can only afford 12 tokens."), "You can only afford 12 tokens"),
        (422, {"message": {"detail": [{"msg": "Extra inputs"}]}}, "Extra inputs"),
    ],
)
def test_the_problem_has_the_providers_words(tmp_path, status, body, words):
    provider = configured(tmp_path, baseUrl="http://127.0.0.1/v1").providers["acme"]
    problem, _ = reported(body, status).explain(describe(provider, "small"), provider, None, ())
    assert problem.endswith(f' ("{words}")')


@pytest.mark.parametrize(
    ("words", "shown"),
    [
        ("Key my_secret_0123\nis bad.", "Key [redacted] is bad"),
        ("Key gsk_" + "a1" * 20, "Key [redacted]"),
        ("Hi @everyone <@1> **now**", "Hi @\u200beveryone \\<@\u200b1> \\*\\*now\\*\\*"),
        ("my_secret_0123(https://example.com)", r"\[redacted\](https\://example.com)"),
        pytest.param("x" * 235 + " my_secret_0123", "x" * 235 + r" \[re…", id="cut"),
        ("half \ud800", "half \ufffd"),
    ],
)
def test_quoted_words_are_redacted_short_and_inert(words, shown):
    assert quoted(words, ["my_secret_0123"]) == f' ("{shown}")'


@pytest.mark.parametrize(
    "words", ["", " \n", "<html>Bad gateway</html>", "Traceback (most recent call last):"]
)
def test_what_is_not_a_sentence_is_not_quoted(words):
    assert quoted(words, ()) == ""

import json
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.core.redaction import Redactor

# Credentials are put together here so that secret scanners find none in the source.
RANDOM = "a1B2c3D4e5F6g7H8i9J0" * 2
PEM_BEGIN, PEM_END = (f"-----{edge} RSA PRIVATE " + "KEY-----" for edge in ("BEGIN", "END"))
PREFIXES = "sk- sk-proj- sk-ant-api03- gsk_ sk_live_ xai- pplx- nvapi- hf_ ghp_ gho_ github_pat_ glpat- npm_"
PREFIXES += " pypi-AgE xoxb-12- xapp-1- AIza ya29. GOCSPX-"
CREDENTIALS = [
    *(prefix + RANDOM for prefix in PREFIXES.split()),
    "AKIA" + "A1B2" * 4,
    "ASIA" + "A1B2" * 4,
    f"M{RANDOM[:25]}.{RANDOM[:6]}.{RANDOM[:38]}",
    f"eyJ{RANDOM}.eyJ{RANDOM}.{RANDOM}",
    f"{PEM_BEGIN}\n{RANDOM}\nAb==\n{PEM_END}",
    f"{PEM_BEGIN}\n{RANDOM}\n{RANDOM}",
]
redact = Redactor([])


@pytest.mark.parametrize("credential", CREDENTIALS, ids=range(len(CREDENTIALS)))
def test_credentials_go_from_prose_and_json(credential):
    assert redact(f"Use {credential}, please.") == "Use [redacted], please."
    assert json.loads(redact(json.dumps({"out": f"key:\n{credential}"}))) == {"out": "key:\n[redacted]"}
    assert redact.known(credential) == credential


@pytest.mark.parametrize(
    "context",
    [
        "Authorization: Bearer {}",
        '"authorization": "Basic {}"',
        "postgres://bot:{}@db:5432/app",
        "redis://:{}@cache",
        "https://discord.com/api/webhooks/123/{}?wait=true",
        "https://hooks.slack.com/services/{}",
        "aws_secret_access_key = {}",
        "BRAVE_API_KEY={}\nDEBUG=1",
        '"client_secret":"{}"',
        "password: '{}'",
        "/me?access_token={}&page=2",
    ],
)
def test_a_value_is_known_by_its_context(context):
    assert redact(context.format(RANDOM)) == context.format("[redacted]")


@pytest.mark.parametrize(
    "text",
    [
        'api_key = os.environ["X"]',
        "password = hash(pw)",
        "secret = derive_pbkdf2_hmac_sha256(seed)",
        "apiKey: defaultProviderApiKey",
        "API_KEY=sk-your-api-key-goes-here",
        "Authorization: Bearer YOUR_ACCESS_TOKEN",
        "Bearer authentication is simple.",
        "DATABASE_URL=postgres://postgres:postgres@localhost/dev",
        "amqp://guest:guest@mq, mysql://user:password@db, redis://:YOUR_PASSWORD@cache, x://shop:shop@db",
        "postgres://user:[PASSWORD]@db, https://me:xxx@host, https://me:...@host, x://a:mypassword@db",
        "AKIAIOSFODNN7EXAMPLE, aws_secret_access_key = wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY",
        f"ghp_{'x' * 36} sk-{'X' * 40} hf_{'x' * 34} xoxb-1234-your-bot-token",
        "https://discord.com/api/webhooks/123/YOUR_WEBHOOK_TOKEN_GOES_HERE",
        "commit 3f786850e387550fdab836ed7e6dc881de23001b",
        "agent:main:subagent:0b0e7c1a-52f4-4c3e-9d55-6a1f0c2b7e90",
        "/srv/task-0b0e7c1a-52f4-4c3e-9d55-6a1f0c2b7e90/sk-learn-pipeline-notes.md",
        "app.MessageHandlerFactoryImpl.create.with_default_retry_policy_set",
        "password: /run/secrets/db_password",
        "postgres://bot:${PASSWORD}@db and ssh://git@host:22/a and http://host:80?to=a@b.org",
        f'"next_page_token": "{RANDOM}"',
        f"It starts with {PEM_BEGIN} and ends with {PEM_END}.",
    ],
)
def test_ordinary_text_stays_whole(text):
    assert redact(text) == text


@pytest.mark.parametrize("password", ["hunter2", "sunshine", "password7Qx", "postgres-9f3k", "Tr4ng3rine"])
def test_a_weak_password_is_no_placeholder(password):
    assert redact(f"postgres://postgres:{password}@localhost") == "postgres://postgres:[redacted]@localhost"


def test_the_longest_secret_goes_first():
    known = Redactor(["labbench-key", "labbench-key-two", "hunter2!\n"]).known
    assert known("labbench-key-two,xlabbench-key,hunter2!") == "[redacted],x[redacted],[redacted]"


@pytest.mark.parametrize("encode", [quote, quote_plus, json.dumps, lambda text: json.dumps(json.dumps(text))])
def test_a_secret_goes_in_encoded_form(encode):
    secret = 'pä"ss/wo rd\\1'
    assert Redactor([secret]).known(encode(secret)).strip('"\\') == "[redacted]"


def test_placeholder_keys_blank_no_words():
    text = "Run ollama or lm-studio; none is EMPTY, x is [redacted]."
    assert Redactor(["ollama", "none", "x", "", " ", "EMPTY", "lm-studio", "redacted"])(text) == text


def test_a_short_secret_goes_only_where_it_stands_alone():
    assert Redactor(["abc12"])("pin=abc12 in commit 9abc12f") == "pin=[redacted] in commit 9abc12f"


def test_a_secret_that_is_a_json_number_becomes_a_string():
    assert Redactor(["12345678"])('{"pin": 12345678, "n": 1}') == '{"pin": "[redacted]", "n": 1}'


SECRETS = ["nlabbench-key", 'quo"ted\\1', '", "key-1', "12345678"]
fragments = st.sampled_from(
    [*SECRETS, *CREDENTIALS[-4:], *'"\\\n @', "labbench-key", "key-1", "x://a:", "Bearer "]
)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.lists(st.lists(fragments).map("".join) | st.just(12345678), max_size=4))
def test_json_stays_valid_and_holds_no_secret(values):
    redacted = json.loads(Redactor(SECRETS)(json.dumps(values)))
    assert not [secret for secret in SECRETS for value in redacted if secret in str(value)]

"""Azure, Bedrock and Vertex, through the SDKs' clients and the clouds' own credential libraries."""

import asyncio
import json
import os
import socket

import pytest
from aiohttp.test_utils import TestServer, unused_port
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from bot.config.loading import config_from
from bot.core import extras
from bot.core.entries import Input, ToolCall
from bot.models.failures import Failure
from bot.models.interface import Request, ToolSpec
from bot.models.transport import Query, Transport
from tests.models.clouds import ACCESS_KEY, SECRET_KEY, CloudServer, chunk_frame, frame
from tests.models.formats import Say
from tests.models.memory import SIZE, large_blocks, tracing_without_collector
from tests.models.server import Error

CHAT, RESPONSES, MESSAGES = "openai-completions", "openai-responses", "anthropic-messages"
CLAUDE = "us.anthropic.claude-sonnet-4-6"
IN_PROJECT = "/v1/projects/lab-1/locations/eu-west-3"
ROUTES = {
    ("azure", RESPONSES): "/openai/v1/responses",
    ("azure", CHAT): "/openai/v1/chat/completions",
    ("azure", MESSAGES): "/anthropic/v1/messages",
    ("bedrock", MESSAGES): f"/model/{CLAUDE}/invoke-with-response-stream",
    ("bedrock", CHAT): "/openai/v1/chat/completions",
    ("bedrock-mantle", CHAT): "/v1/chat/completions",
    ("bedrock-mantle", RESPONSES): "/openai/v1/responses",
    ("bedrock-mantle", MESSAGES): "/anthropic/v1/messages",
    ("vertex", MESSAGES): f"{IN_PROJECT}/publishers/anthropic/models/{CLAUDE}:streamRawPredict",
    ("vertex", CHAT): f"{IN_PROJECT}/endpoints/openapi/chat/completions",
    ("vertex", RESPONSES): f"{IN_PROJECT}/publishers/openai/v1/responses",
}
every_route = pytest.mark.parametrize(("name", "api"), ROUTES)
every_sdk = pytest.mark.parametrize("api", [CHAT, MESSAGES])


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch, tmp_path):
    """Hides this machine's credentials, and keeps the libraries from probing a metadata service."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "AZURE_", "GOOGLE_", "IDENTITY_", "MSI_")) or name.upper().endswith(
            "_PROXY"
        ):
            monkeypatch.delenv(name)
    for name, value in {
        "HOME": str(tmp_path),
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_GCE_CHECK": "true",
        "GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path / "none.json"),
        "AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential",
    }.items():
        monkeypatch.setenv(name, value)
    look_up, strays = socket.getaddrinfo, []

    def guarded(host, *arguments, **keywords):
        if host != "127.0.0.1":
            strays.append(host)
            raise socket.gaierror
        return look_up(host, *arguments, **keywords)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    yield
    assert strays == []


@pytest.fixture(scope="module")
def private_key():
    key = rsa.generate_private_key(65537, 2048)
    form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return key.private_bytes(*form).decode()


class Account:
    """A provider in the loopback cloud. Its variables are those of a .env file, which no library sees."""

    def __init__(self, url, folder, monkeypatch, private_key):
        self.url, self.folder, self.variables, self.transport = url, folder, {}, None
        self._monkeypatch, self._private_key = monkeypatch, private_key

    def sign_in(self, name, token_url=None):
        token_url = token_url or f"{self.url}/token"
        if name == "azure":
            self._monkeypatch.setenv("IDENTITY_ENDPOINT", token_url)
            self._monkeypatch.setenv("IDENTITY_HEADER", "fake")
            self._monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "ManagedIdentityCredential")
        elif name == "vertex":
            account = {"type": "service_account", "client_email": "bot@example.com", "token_uri": token_url}
            (file := self.folder / "google.json").write_text(
                json.dumps(account | {"private_key": self._private_key})
            )
            self.variables["GOOGLE_APPLICATION_CREDENTIALS"] = str(file)
        else:
            self.variables |= {"AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": SECRET_KEY}

    def use(self, name, api, model=CLAUDE, **settings):
        self.ref = f"work/{model}"
        entry = {"cloud": name, "api": api, "baseUrl": self.url, "region": "eu-west-3", "project": "lab-1"}
        document = {
            "models": {"providers": {"work": entry | settings}},
            "agents": {"defaults": {"model": self.ref}},
        }
        self.transport = Transport(config_from(document, state_dir=self.folder, environ=self.variables))

    async def ask(self, size=5):
        def build(_):
            return Request("Be brief.", [Input("x" * size)], [ToolSpec("read", "Reads.", {"type": "object"})])

        return (await self.transport.send(self.ref, Query(build, "main", len, list, 300))).reply

    async def failure(self):
        with pytest.raises(Failure) as caught:
            await self.ask()
        return caught.value


@pytest.fixture
def cloud():
    return CloudServer()


@pytest.fixture
async def account(cloud, tmp_path, monkeypatch, private_key):
    async with TestServer(cloud.app) as running:
        yield (account := Account(f"http://127.0.0.1:{running.port}", tmp_path, monkeypatch, private_key))
        await account.transport.close()


def credentials_in(headers):
    return {name: headers[name] for name in ("Authorization", "api-key", "x-api-key") if name in headers}


@every_route
async def test_a_key_goes_where_the_cloud_wants_it_and_nothing_else_does(
    account, cloud, monkeypatch, name, api
):
    for sdk in ("OPENAI", "ANTHROPIC", "AZURE_OPENAI", "ANTHROPIC_FOUNDRY", "ANTHROPIC_AWS"):
        for variable in ("API_KEY", "AUTH_TOKEN", "AD_TOKEN", "ORG_ID", "PROJECT_ID", "API_VERSION"):
            monkeypatch.setenv(f"{sdk}_{variable}", "ambient")
        monkeypatch.setenv(
            f"{sdk}_CUSTOM_HEADERS", "X-Team: ambient\nauthorization: ambient\nApi-Key: ambient"
        )
    cloud.reply = Say("Grüße", [("a", "read", '{"path": "x"}')])
    account.use(name, api, apiKey="own-key", headers={"X-Title": "mine"})
    reply = await account.ask()

    assert (reply.text, reply.calls) == ("Grüße", (ToolCall("a", "read", '{"path": "x"}'),))
    assert (cloud.paths, reply.usage.output, cloud.headers[0]["X-Title"]) == ([ROUTES[name, api]], 10, "mine")
    in_azure = {"x-api-key" if api == MESSAGES else "api-key": "own-key"}
    assert credentials_in(cloud.headers[0]) == (
        in_azure if name == "azure" else {"Authorization": "Bearer own-key"}
    )
    assert not [value for value in cloud.headers[0].values() if "ambient" in value]


@every_route
async def test_without_a_key_the_clouds_credentials_are_used(account, cloud, name, api):
    account.sign_in(name)
    account.use(name, api)
    replies = await asyncio.gather(*(account.ask() for _ in range(3)))

    assert {reply.text for reply in replies} == {"Grüße"}
    if name.startswith("bedrock"):
        assert cloud.signatures == [(ACCESS_KEY, "eu-west-3", name)] * 3
    else:
        assert list(map(credentials_in, cloud.headers)) == [{"Authorization": "Bearer token-1"}] * 3


@every_sdk
async def test_an_aws_profile_signs(account, cloud, api):
    (account.folder / ".aws").mkdir()
    profile = (
        f"[work]\naws_access_key_id={ACCESS_KEY}\naws_secret_access_key={SECRET_KEY}\naws_session_token=st"
    )
    (account.folder / ".aws/credentials").write_text(profile)
    account.variables["AWS_PROFILE"] = "work"
    account.use("bedrock", api)
    await account.ask()
    assert (cloud.signatures[0][0], cloud.headers[0]["X-Amz-Security-Token"]) == (ACCESS_KEY, "st")


@pytest.mark.parametrize(
    "model",
    ["anthropic.claude-haiku-4-5-v1:0", "arn:aws:bedrock:eu-west-3:1:application-inference-profile/a1"],
)
async def test_a_model_id_with_reserved_characters_is_signed_as_it_is_sent(account, cloud, model):
    account.sign_in("bedrock")
    account.use("bedrock", MESSAGES, model)
    await account.ask()
    assert cloud.paths == [f"/model/{model}/invoke-with-response-stream"]
    assert cloud.signatures == [(ACCESS_KEY, "eu-west-3", "bedrock")]


@pytest.mark.parametrize(
    ("model", "sent"), [("gemini-3-pro", "google/gemini-3-pro"), ("meta/llama", "meta/llama")]
)
async def test_vertex_is_told_the_models_maker(account, cloud, model, sent):
    account.use("vertex", CHAT, model, apiKey="own-key")
    assert ((await account.ask()).model, cloud.models[0]) == (f"work/{model}", sent)


async def test_another_makers_model_on_bedrock_says_where_to_go(account, cloud):
    account.use("bedrock", MESSAGES, "us.amazon.nova-pro-v1:0", apiKey="own-key")
    assert ("amazon-bedrock-mantle" in (await account.failure()).advice, cloud.paths) == (True, [])


@pytest.mark.parametrize("name", ["azure", "vertex"])
async def test_a_token_is_renewed_while_the_loop_runs(account, cloud, name):
    """The token endpoint runs on this same loop, so a renewal that blocked the loop would never end."""
    cloud.token_seconds = 1  # within the margin in which the libraries renew
    account.sign_in(name)
    account.use(name, CHAT if name == "azure" else MESSAGES)
    cloud.may_give_token.clear()
    asking = asyncio.create_task(account.ask())
    await cloud.token_wanted.wait()
    cloud.may_give_token.set()
    await asking
    await account.ask()
    first, second = (headers["Authorization"] for headers in cloud.headers)
    assert first != second


@every_sdk
@pytest.mark.parametrize(
    ("name", "advice"), [("azure", "az login"), ("bedrock", "AWS_PROFILE"), ("vertex", "gcloud auth")]
)
async def test_missing_credentials_say_how_to_sign_in(account, cloud, name, advice, api):
    account.use(name, api)
    failure = await account.failure()
    assert (advice in failure.advice, failure.is_transient, cloud.paths) == (True, False, [])


@every_sdk
async def test_an_unknown_aws_profile_is_a_failure_like_any_other(account, api):
    account.variables["AWS_PROFILE"] = "nobody"
    account.use("bedrock", api)
    await account.transport.warm_up(account.ref)
    assert "AWS_PROFILE" in (await account.failure()).advice


async def test_a_refused_sign_in_is_final_but_is_tried_again_next_time(account, cloud):
    account.sign_in("vertex")
    account.use("vertex", CHAT)
    cloud.token_status = 400
    assert not (await account.failure()).is_transient
    cloud.token_status = 200
    assert (await account.ask()).text == "Grüße"


async def test_a_sign_in_service_that_is_away_is_a_passing_fault(account):
    account.sign_in("vertex", f"http://127.0.0.1:{unused_port()}/token")
    account.use("vertex", MESSAGES)
    assert (await account.failure()).is_transient


async def test_a_rejected_token_does_not_blame_a_key(account, cloud):
    cloud.reply = Error(401, {"error": {"message": "The principal lacks the required data action."}})
    account.sign_in("azure")
    account.use("azure", RESPONSES)
    assert "credentials for Azure" in (await account.failure()).message


@every_sdk
@pytest.mark.parametrize("name", ["azure", "bedrock", "vertex"])
async def test_a_missing_extra_is_named_and_can_be_added_while_running(account, monkeypatch, name, api):
    account.sign_in(name)
    account.use(name, api)
    with monkeypatch.context() as patch:
        patch.setattr(extras, "find_spec", lambda _: None)
        await account.transport.warm_up(account.ref)
        assert f"needs the {name} extra" in (await account.failure()).advice
    assert (await account.ask()).text == "Grüße"


START = chunk_frame({"type": "message_start", "message": {"usage": {"input_tokens": 7}}})
THROTTLED = frame(
    {"message": "Too many tokens"}, message_type="exception", exception_type="throttlingException"
)


@pytest.mark.parametrize(
    ("reply", "kinds"),
    [
        (Error(429, {"message": "Too many requests, please wait before trying again."}), {"rate_limited"}),
        (Error(400, {"message": "Input is too long for requested model."}), {"overflow"}),
        (Error(307, {}, {"Location": "/v1/chat/completions"}), {"not_a_stream"}),
        (START + THROTTLED, {"rate_limited", "overloaded"}),
        (START + START[:30], {"dropped"}),
        (START + START[:-1] + b"!", {"dropped"}),
        (START + frame({"bytes": "/w=="}, message_type="event", event_type="chunk"), {"dropped"}),
        (START + frame({}, message_type="event", event_type="chunk"), {"dropped"}),
        (b"<html>Sign in to the network</html>", {"dropped"}),
    ],
    ids=["429", "overflow", "redirect", "exception", "cut", "checksum", "not text", "empty", "page"],
)
async def test_bedrocks_faults_are_recognised(account, cloud, reply, kinds):
    cloud.reply = reply
    account.use("bedrock", MESSAGES, apiKey="own-key")
    assert (await account.failure()).kind in kinds
    assert len(cloud.paths) == 1


@pytest.mark.parametrize("reply", [Say("ok"), Error(503, {})], ids=["complete", "failed"])
@every_sdk
@pytest.mark.parametrize("name", ["azure", "bedrock", "vertex"])
async def test_a_body_is_freed(account, cloud, name, api, reply):
    account.sign_in(name)
    account.use(name, api)
    await account.ask()
    cloud.reply = reply
    with tracing_without_collector():
        await asyncio.gather(account.ask(SIZE), return_exceptions=True)
        kept = await large_blocks()
    assert (len(cloud.paths), kept) == (2, [])

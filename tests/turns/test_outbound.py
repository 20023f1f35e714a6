"""Apprise itself, with each service's address pointed at a receiver on loopback."""

import base64
from types import SimpleNamespace

import pytest
from aiohttp import web
from apprise import NotifyBase
from apprise.plugins import N_MGR

from bot.config.loading import config_from
from bot.core import extras
from bot.core.errors import UserError
from tests.harness import say
from tests.harness.loopback import serve
from tests.turns.scripts import Script, key_of

SLACK_TOKEN, TELEGRAM_TOKEN = "xoxb-1234-1234-abcdefgh", "123456789:abcdefg_hijklmnop"


@pytest.fixture
async def receiver(monkeypatch):
    got = SimpleNamespace(bodies=[], statuses=[])

    async def take(request):
        got.bodies.append(await request.json())
        return web.json_response({"ok": True}, status=got.statuses.pop(0) if got.statuses else 200)

    (app := web.Application()).router.add_post("/{path:.*}", take)
    async with serve(app) as url:
        monkeypatch.setattr(N_MGR["slack"], "api_url", url + "/{}")
        monkeypatch.setattr(N_MGR["tgram"], "notify_url", url + "/bot")
        monkeypatch.setattr(NotifyBase, "throttle", lambda *_, **__: None)
        channels = {
            "slack": {"botToken": SLACK_TOKEN, "allowFrom": ["kit"]},
            "telegram": {"botToken": TELEGRAM_TOKEN},
            "hook": {"url": url.replace("http", "json") + "/private-path"},
            "off": {"url": url.replace("http", "json"), "enabled": False},
            "unset": {"botToken": "${GONE}"},
        }
        got.config = {"channels": channels}
        yield got


@pytest.fixture
async def script(scene, receiver):
    return await Script(scene, "embedded").start(receiver.config)


async def deliver(script, channel, target="", text="Hello"):
    script.scene.model.fallback = say(text)
    to = ["--reply-to", target] if target else []
    report = await script("Hi", "--deliver", "--reply-channel", channel, *to)
    return report["deliveryStatus"]


async def test_slack_gets_the_reply_through_a_gateway_and_nobody_is_pinged(scene, receiver):
    script = await Script(scene, "gateway").start(receiver.config)
    status = await deliver(script, "slack", "#reports", "<!channel> <@U1> x!here> @everyone, a@b.example")
    await deliver(script, "slack", "channel:C0123ABCDE")

    assert (status["status"], status["resultCount"]) == ("sent", 1)
    assert [body["channel"] for body in receiver.bodies] == ["#reports", "C0123ABCDE"]
    text = receiver.bodies[0]["attachments"][0]["text"]
    assert not any(mention in text for mention in ("!channel", "@U1", "!here", "@everyone"))
    assert "a@b.example" in text


async def test_telegram_gets_a_long_reply_in_parts_and_its_recipient_a_session(scene, script, receiver):
    scene.model.fallback = say("word " * 1500)
    report = await script("Hi", "--deliver", "--channel", "telegram", "--to", "500:topic:7")
    assert key_of(report) == "agent:main:telegram:direct:500:topic:7"
    assert [(body["chat_id"], body["message_thread_id"]) for body in receiver.bodies] == [(500, 7)] * 2
    assert sum(body["text"].count("word") for body in receiver.bodies) == 1500


async def test_what_is_not_one_target_of_a_usable_service_is_refused(scene, receiver):
    script = await Script(scene, "gateway").start(receiver.config)
    for channel, target, reason in (
        ("slack", "#a,#b", "invalid_delivery_target"),
        ("slack", "#a?to=b", "invalid_delivery_target"),
        ("telegram", "1 2", "invalid_delivery_target"),
        ("hook", "a/b", "invalid_delivery_target"),
        ("telegram", "", "no_delivery_target"),
        ("off", "a", "unknown_channel"),
        ("unset", "a", "unknown_channel"),
    ):
        assert (await deliver(script, channel, target))["reason"] == reason
    assert receiver.bodies == []


async def test_a_fault_is_retried_with_its_file_and_a_refusal_shows_no_url(scene, script, receiver, logged):
    scene.bot.workspace.mkdir(exist_ok=True)
    (scene.bot.workspace / "a.txt").write_text("Figures")
    receiver.statuses += [503, 200, 403]
    sent = await deliver(script, "hook", text="Here\nMEDIA:a.txt")
    refused = await deliver(script, "hook")

    assert (sent["status"], refused["status"], len(receiver.bodies)) == ("sent", "failed", 3)
    assert base64.b64decode(receiver.bodies[1]["attachments"][0]["base64"]) == b"Figures"
    assert "HTTP 403" in refused["errorMessage"]
    assert "private-path" not in f"{refused}{logged}"


async def test_without_the_extra_the_turn_is_refused_with_the_command(script, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda _: None)
    with pytest.raises(UserError, match="uv sync --inexact --extra notify"):
        await deliver(script, "hook")


def test_a_services_url_is_a_secret(tmp_path):
    config = config_from(
        {"channels": {"pager": {"url": "ntfys://example.com/hush"}}},
        state_dir=tmp_path,
        environ={"OPENAI_API_KEY": "unused"},
    )
    assert "hush" not in config.redact("at ntfys://example.com/hush")

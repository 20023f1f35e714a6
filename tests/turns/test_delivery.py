import asyncio

import pytest

from bot.cli.agent import remote as client
from bot.cli.agent.flags import new_run_id
from bot.runtime import sender, turn_desk
from tests.harness import ALWAYS, SEND, call, fail, say, together
from tests.turns.scripts import Script, key_of

TO_GENERAL = ("--deliver", "--reply-to", "#general")
THREE_PARTS = "\n\n".join(letter * 1500 for letter in "abc")


@pytest.fixture
def given_up(scene, monkeypatch):
    """Delivers a reply, and gives its status. The sender's time runs out once Discord has had the request."""
    limits, timeout = {}, asyncio.timeout
    monkeypatch.setattr(sender, "SCRIPT_GIVE_UP_SECONDS", patience := 31.25)  # unlike any other limit

    def noted(seconds):
        limits[seconds] = timeout(seconds)
        return limits[seconds]

    async def deliver(script):
        command = asyncio.create_task(script("Hi", *TO_GENERAL))
        await scene.discord.wait_for_call(SEND)
        limits[patience].reschedule(asyncio.get_running_loop().time() + 0.1)
        return (await command)["deliveryStatus"]

    monkeypatch.setattr(asyncio, "timeout", noted)
    return deliver


def refused_early(reason):
    failed = {"status": "failed", "succeeded": False, "error": True, "resultCount": 0}
    return failed | {"requested": True, "attempted": False, "reason": reason}


async def posts_after_a_restart(scene):
    scene.discord.faults.clear()
    await scene.bot.stop()
    await scene.bot.start()
    await scene.bot.settle()
    return scene.discord.posts()


async def test_every_spelling_of_a_target_is_sent_to_and_leaves_the_session_alone(scene, script):
    general, owner = scene.discord.general, scene.discord.owner
    for target in (
        f"channel:{general.id}",
        f"<#{general.id}>",
        "#general",
        f"user:{owner.id}",
        owner.mention,
    ):
        report = await script("Hi", "--deliver", "--reply-channel", "discord", "--reply-to", target)
        assert key_of(report) == "agent:main:main"
        assert report["deliveryStatus"] == {
            "status": "sent",
            "requested": True,
            "attempted": True,
            "succeeded": True,
            "resultCount": 1,
            "payloadOutcomes": [{"index": 0, "status": "sent", "resultCount": 1}],
        }
    assert [post.channel for post in scene.discord.posts()] == [general] * 3 + [scene.discord.dm(owner)] * 2
    assert len(scene.discord.gateway.sessions) == (0 if script.is_embedded else 1)


async def test_a_failed_check_is_named_and_the_answer_is_still_given(scene, script):
    for flags, reason in {
        "": "no_delivery_target",
        "--channel last": "no_delivery_target",
        "--channel webchat": "channel_resolved_to_internal",
        "--channel pigeon": "unknown_channel",
        "--reply-to #general --reply-account nobody": "unknown_channel",
        "--reply-to nonsense": "invalid_delivery_target",
        "--reply-to channel:1": "invalid_delivery_target",
    }.items():
        report = await script("Hi", "--deliver", *flags.split())
        assert (report["status"], report["deliveryStatus"]) == ("ok", refused_early(reason))
    assert not scene.discord.posts()


async def test_a_failed_lookup_or_run_is_named_as_the_stage(scene, script):
    scene.discord.faults.refuse("GET /channels/1", 503)
    report = await script("Hi", "--deliver", "--reply-to", "channel:1")
    assert report["deliveryStatus"] == refused_early("target_lookup")
    scene.model.script("Break", fail(400))
    assert (await script("Break", *TO_GENERAL))["deliveryStatus"] == refused_early("run")


async def test_nothing_to_show_is_suppressed_and_counts_as_success(scene, script):
    scene.model.script("Hush", say("NO_REPLY"))
    silent = (await script("Hush", *TO_GENERAL))["deliveryStatus"]
    scene.discord.faults.refuse(SEND, 404, code=10008)  # the nonce's first message has been deleted
    gone = (await script("Hi", *TO_GENERAL))["deliveryStatus"]
    assert [(it["status"], it["succeeded"], it["attempted"], it["reason"]) for it in (silent, gone)] == [
        ("suppressed", True, False, "no_visible_payload"),
        ("suppressed", True, True, "no_visible_result"),
    ]


async def test_a_refusal_is_failed_and_never_sent_later(scene, script):
    scene.discord.faults.refuse(SEND, 403, code=50013)
    status = (await script("Hi", *TO_GENERAL))["deliveryStatus"]
    assert (status["status"], status["attempted"], status["reason"]) == ("failed", True, "platform_send")
    assert "Send Messages" in status["errorMessage"]
    assert not await posts_after_a_restart(scene)


async def test_a_reply_stops_at_its_first_refused_part_and_is_partial(scene, script):
    scene.model.script("Write", say(THREE_PARTS))
    scene.discord.faults.refuse(SEND, 403, code=50013, skip=1)
    status = (await script("Write", *TO_GENERAL))["deliveryStatus"]
    assert (status["status"], status["succeeded"], status["resultCount"]) == ("partial_failed", "partial", 1)
    assert status["sentBeforeError"] is status["error"] is True
    assert [post.text[0] for post in await posts_after_a_restart(scene)] == ["a"]


async def test_each_payload_has_its_outcome(scene, remote):
    scene.model.script("Look", together(say("Looking."), call("sessions_list")), say("Seen."))
    scene.discord.faults.refuse(SEND, 403, code=50013, containing="Seen.")
    first, second = (await remote("Look", *TO_GENERAL))["deliveryStatus"]["payloadOutcomes"]
    assert (first["status"], second["status"], second["stage"]) == ("sent", "failed", "platform_send")


@pytest.mark.parametrize("outage", ["errors", "silence"])
async def test_an_outage_ends_as_failed_and_is_never_sent_later(scene, script, given_up, outage):
    if outage == "errors":
        scene.discord.faults.refuse(SEND, 503, times=ALWAYS)
    else:
        scene.discord.faults.refuse(SEND, 429, retry_after=25)
    status = await given_up(script)
    assert (status["status"], status["reason"]) == ("failed", "platform_send")
    assert not await posts_after_a_restart(scene)


async def test_a_reply_behind_a_stuck_message_is_failed_and_never_sent_later(scene, remote, monkeypatch):
    monkeypatch.setattr(turn_desk, "SCRIPT_GIVE_UP_SECONDS", 0.15)
    scene.model.script("Chat", say("Stuck"))
    scene.discord.faults.hold(SEND, gate := asyncio.Event())
    scene.discord.mention("Chat")
    await scene.discord.wait_for_call(SEND)
    assert (await remote("Hi", *TO_GENERAL))["deliveryStatus"]["status"] == "failed"
    gate.set()
    await scene.bot.settle()
    assert [post.text for post in scene.discord.posts()] == ["Stuck"]


async def test_a_lost_response_is_sent_once(scene, script):
    scene.discord.faults.lose_response(SEND)
    assert (await script("Hi", *TO_GENERAL))["deliveryStatus"]["status"] == "sent"
    assert len(scene.discord.posts()) == 1


async def test_an_interrupted_delivery_is_over_and_not_in_flight_for_ever(scene, script, monkeypatch):
    monkeypatch.setattr(sender, "FIRST_PAUSE", 60)  # or a second try could be on its way by then
    fault, flags = (
        scene.discord.faults.refuse(SEND, 503, times=ALWAYS),
        ("--idempotency-key", "k", *TO_GENERAL),
    )
    command = asyncio.create_task(script("Hi", *flags))
    await scene.discord.wait_for_call(SEND)
    if script.is_embedded:
        command.cancel()
    else:
        await asyncio.to_thread(client.abort, scene.bot.state_dir, new_run_id("k"))
    await asyncio.wait([command])
    fault.lift()
    assert (await script("Hi", *flags))["deliveryStatus"]["status"] == "failed"
    assert not await posts_after_a_restart(scene)


async def test_reply_account_changes_only_who_sends(scene, script):
    scene.discord.other_tokens.add("token-of-work")
    accounts = {"default": {"token": scene.discord.token}, "work": {"token": "token-of-work"}}
    await script.start({"channels": {"discord": {"accounts": accounts}}})
    report = await script("Hi", "--to", "#general", "--deliver", "--reply-account", "work")
    assert key_of(report) == f"agent:main:discord:channel:{scene.discord.general.id}"
    assert [call.token for call in scene.discord.calls(SEND)] == ["token-of-work"]


async def test_the_last_route_is_used_only_while_its_account_is_there(scene, remote):
    scene.discord.mention("Hello")
    await scene.discord.wait_for_post("OK.")
    session = ("--session-key", f"discord:channel:{scene.discord.general.id}", "--deliver")
    local = Script(scene, "embedded")
    for script in (remote, local):
        assert (await script("Hi", *session))["deliveryStatus"]["status"] == "sent"
        unreachable = await script("Hi", *session, "--reply-account", "nobody")
        assert unreachable["deliveryStatus"] == refused_early("unknown_channel")
    assert len(scene.discord.posts("OK.", scene.discord.general)) == 3


async def test_a_message_that_arrived_but_was_never_confirmed_is_sent(scene, remote, given_up):
    scene.discord.faults.after(SEND, (gate := asyncio.Event()).wait)
    status = await given_up(remote)
    gate.set()
    assert (status["status"], len(scene.discord.posts())) == ("sent", 1)


async def test_giving_up_during_a_global_rate_limit_blocks_no_later_message(scene, remote, given_up):
    scene.discord.faults.refuse(SEND, 429, retry_after=25, is_global=True)
    assert (await given_up(remote))["status"] == "failed"
    scene.discord.mention("Hello", other := scene.discord.add_text_channel("other"))
    assert await scene.discord.wait_for_post(channel=other)


async def test_a_blocked_message_is_reported_to_the_script_the_channel_and_the_model(scene, script):
    scene.discord.faults.refuse(SEND, 400, code=240000, containing="bad.example", times=ALWAYS)
    scene.model.script("Hi", say("See https://bad.example"))
    await script.start()
    status = (await script("Hi", *TO_GENERAL))["deliveryStatus"]
    await scene.discord.wait_for_post("blocked a link", scene.discord.general)
    await script("Again")

    assert (status["status"], status["resultCount"]) == ("failed", 0)
    assert "was refused and not posted" in scene.model.requests[-1].text

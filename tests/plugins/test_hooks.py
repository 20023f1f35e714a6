import asyncio
import threading

from bot.plugins import Cancel, Plugin, hooks
from storage.tables import Post
from storage.transaction import rows_of
from tests.harness import ALWAYS, SEND, call, say, spawn, together
from tests.harness.acting import ask, slash
from tests.turns.scripts import Script

SHORT_MESSAGES = {"channels": {"discord": {"textChunkLimit": 100}}}


def said(scene, channel=None):
    return [post.text for post in scene.discord.replies(channel=channel)]


async def test_a_whole_reply_is_changed_redacted_and_split_again_in_its_turn(scene, install):
    seen, token = [], scene.discord.token

    async def lengthen(outgoing):
        seen.append(outgoing.text)
        return f"{outgoing.text.upper()}\n\n{'c' * 95}\n\nkey {token}" if len(seen) == 1 else None

    install(Plugin(message_sending=lengthen))
    await scene.bot.start(SHORT_MESSAGES)
    long = f"{'a' * 95}\n\n{'b' * 95}"
    await ask(
        scene, together(call("message", {"message": long}), call("message", {"message": "Next"})), say("Last")
    )
    await scene.bot.settle()

    assert seen == [long, "Next", "Last"]
    *parts, key, following, last = said(scene)
    assert (parts, following, last) == ([letter * 95 for letter in "ABc"], "Next", "Last")
    assert key.startswith("key ")
    assert token not in key


async def test_a_restart_sends_what_was_decided_without_asking_again(scene, install):
    answers = ["First decision", "Second decision"]
    install(Plugin(message_sending=lambda _: answers.pop(0)))
    await scene.bot.start()
    scene.discord.faults.refuse(SEND, 503, times=ALWAYS)
    await ask(scene, say("Hello"))
    await scene.discord.wait_for_call(SEND, containing="First decision")
    scene.discord.faults.clear()
    await scene.bot.stop()
    await scene.bot.start()
    await scene.bot.settle()
    assert said(scene) == ["First decision"]


async def test_a_hook_that_raises_or_hangs_holds_the_reply_back_until_a_retry(scene, install, monkeypatch):
    never, moods = threading.Event(), [lambda: 1 / 0]
    install(Plugin(message_sending=lambda _: moods[-1]()))
    await scene.bot.start(SHORT_MESSAGES)
    await ask(scene, say(f"{'a' * 95}\n\n{'b' * 95}"))
    for notice, next_mood, seconds in [
        ("the plugin house failed", never.wait, 0.05),
        ("the plugin house did not answer", lambda: None, hooks.HOOK_SECONDS),
    ]:
        post = await scene.discord.wait_for_post(notice)
        assert not scene.discord.posts("aaa") + scene.discord.posts("bbb")
        moods.append(next_mood)
        monkeypatch.setattr(hooks, "HOOK_SECONDS", seconds)
        await scene.discord.click(post, "Retry")
    await scene.discord.wait_for_post("bbb")
    never.set()
    assert [text for text in said(scene) if len(text) == 95] == ["a" * 95, "b" * 95]


async def test_a_hook_that_lets_a_cancellation_out_does_not_silence_the_channel(scene, install):
    async def await_what_was_cancelled(_):
        raise asyncio.CancelledError

    install(Plugin(message_sending=await_what_was_cancelled))
    await scene.bot.start()
    await ask(scene, say("Hello"))

    await scene.discord.wait_for_post("the plugin house failed")
    assert not scene.discord.posts("Hello")


async def test_a_script_hears_that_a_hook_cancelled_or_failed(scene, install):
    answers = [Cancel("rude", {"rule": 7}), 42]
    install(Plugin(message_sending=lambda _: answers.pop(0)))
    script = await Script(scene, "gateway").start()
    cancelled, failed = [
        (await script("Hi", "--deliver", "--reply-to", "#general"))["deliveryStatus"] for _ in range(2)
    ]
    assert (cancelled["status"], cancelled["succeeded"]) == ("suppressed", True)
    assert cancelled["reason"] == "cancelled_by_message_sending_hook"
    assert cancelled["payloadOutcomes"][0]["hookEffect"] == {"cancelReason": "rude", "metadata": {"rule": 7}}
    assert (failed["status"], failed["reason"]) == ("failed", "message_sending_hook")
    assert said(scene) == []


async def test_an_answer_moves_only_where_the_bot_may_talk_and_never_out_of_private(scene, install):
    discord = scene.discord
    reports = discord.add_text_channel("reports")
    targets = {"stranger": f"user:{discord.stranger.id}"}
    install(Plugin(subagent_delivery_target=lambda done: targets.get(done.label, f"channel:{reports.id}")))
    await scene.bot.start()
    private = discord.start_thread("Hush", private=True, by=discord.owner)

    for label in ("public", "stranger", "private", "direct"):
        scene.model.script(f"Ask {label}", spawn(f"Do {label}", label=label), say("Begun"))
        scene.model.script(f"Do {label}", say(f"Found {label}", gate=(gate := asyncio.Event())))
        begun = len(discord.posts("Begun"))
        if label == "direct":
            discord.say_in_dm("Ask direct")
        else:
            discord.mention(f"Ask {label}", private if label == "private" else None)
        await discord.wait_for_posts(begun + 1, "Begun")
        gate.set()
        await discord.wait_for_post(f"Found {label}")

    assert said(scene, reports) == ["Relayed: Found public"]
    assert discord.posts("Found stranger", discord.general)
    assert discord.posts("Found private", private)


async def test_search_shows_a_reply_only_as_the_hook_lets_it_out(scene, install):
    def censor(outgoing):
        return Cancel() if "CONFIDENTIAL" in outgoing.text else outgoing.text.replace("Bluebird", "it")

    install(Plugin(message_sending=censor))
    await scene.bot.start()
    for reply in (f"The plan costs 12.{' And so on.' * 40} CONFIDENTIAL", "The plan calls Bluebird late"):
        await ask(scene, say(reply))
        await scene.bot.settle()

    found = await slash(scene, "search", query="plan")
    assert ("The plan calls it late" in found, "costs" in found) == (True, False)
    assert "Nothing" in await slash(scene, "search", query="bluebird")


async def test_deleting_a_conversation_erases_a_reply_that_was_held_back(scene, install, admin):
    install(Plugin(message_sending=lambda _: 1 / 0))
    await scene.bot.start()
    await ask(scene, say("Tamarind"))
    await scene.discord.wait_for_post("held back")
    await scene.bot.settle()

    await admin("sessions", "delete", f"agent:main:discord:channel:{scene.discord.general.id}")
    stored = await scene.bot.services.store.read(lambda tx: tx.all(rows_of(Post)))
    assert not [post for post in stored if "Tamarind" in f"{post.content}{post.speech}"]

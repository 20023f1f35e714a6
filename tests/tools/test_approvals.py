"""A call that a person must allow."""

import asyncio
import json
import re
from dataclasses import replace

import pytest

from bot.commands.card_view import draw_card
from bot.core.arguments import Arguments
from bot.core.questions import Question
from bot.core.routes import decode_route
from bot.gateway.reloading import Reloader
from bot.runtime.questioner import Questioner
from bot.tools.tool import OutsideTool
from storage import runs, sessions
from storage.cards import all_open
from storage.tables import Approval, Post
from storage.transaction import rows_of
from tests.harness import SEND, call, say, spawn, together
from tests.harness.acting import hold, slash, statuses
from tests.harness.config import merged
from tests.harness.launching import add_launch, launch, report
from tests.turns.scripts import Script


@pytest.fixture
def ran(scene):
    return add_launch(scene)


def approvals_with(**settings):
    return {"channels": {"discord": {"execApprovals": settings}}}


async def question(scene, text, channel=None):
    def shown():
        return [post for post in scene.discord.posts(text, channel) if "Allow" in post.buttons]

    return (await scene.discord.until(shown, f"a question about {text}"))[0]


async def asked(scene, text, channel=None, *, by=None):
    scene.model.script(cue := f"Cue {len(scene.discord.messages)}.", launch(text), report)
    scene.discord.mention(cue, channel, by=by)
    return await question(scene, text[-20:])


async def press(scene, message, label, by=None):
    return (await (await scene.discord.click(message, label, by=by)).reply()).text


async def closed(scene, message):
    await scene.discord.until(lambda: not message.buttons, "the buttons to go")
    return message.text


async def parked(scene):
    return await scene.bot.until(
        lambda tx: [it for it in runs.all_live(tx) if it.state == "queued" and it.due_at]
    )


async def test_a_repaired_call_is_shown_as_it_will_run(scene, ran):
    await scene.bot.start()
    scene.model.script("Go", call("functions.Launch", json.dumps('{"content": "rock\\u0065t"}')), report)
    scene.discord.mention("Go")
    message = await question(scene, "rocket")
    assert ran == []
    await press(scene, message, "Allow")
    await scene.discord.wait_for_post("Told: Launched")
    assert ran == ["rocket"]


async def test_only_an_approver_decides_and_only_once_and_waiting_holds_no_slot(scene, ran):
    discord = scene.discord
    await scene.bot.start(
        approvals_with(approvers=[str(discord.stranger.id)]) | {"agents": {"defaults": {"maxConcurrent": 1}}}
    )
    message = await asked(scene, "rocket", by=discord.member)
    before = replace(message)
    scene.model.script("Hello", say("Hi there"))
    discord.say_in_dm("Hello")
    await discord.wait_for_post("Hi there")

    assert (message.channel, message.pinged) == (discord.general, {discord.stranger})
    assert discord.member.mention in message.text
    assert [(run.retries, run.resumes) for run in await parked(scene)] == [(0, 0)]
    assert "Only an owner or an approver" in await press(scene, message, "Allow", discord.member)
    assert not ran
    await press(scene, message, "Allow", discord.stranger)
    assert "settled already" in await press(scene, before, "Deny")
    await discord.wait_for_post("Told: Launched")
    assert (await closed(scene, message)).endswith(
        f"rocket\n```\n✅ **Allowed** by {discord.stranger.mention}."
    )
    assert ran == ["rocket"]


async def test_a_denial_silence_a_new_message_and_a_stop_each_end_the_question(scene, ran):
    await scene.bot.start()
    await press(scene, message := await asked(scene, "one"), "Deny")
    await scene.discord.wait_for_post("A person denied this")
    assert "Denied" in await closed(scene, message)

    message = await asked(scene, "two")
    await parked(scene)
    await scene.bot.skip(601)
    await scene.discord.wait_for_post("Nobody approved this in time")
    assert "nobody answered" in await closed(scene, message)

    message = await asked(scene, "three")
    scene.model.script("Rather not", say("As you wish"))
    scene.discord.mention("Rather not")
    assert "Skipped" in (await scene.model.wait_for("Rather not")).text
    assert "new instructions" in await closed(scene, message)
    await scene.bot.settle()

    for command, options in (("steer", {"message": "Slowly"}), ("stop", {})):
        message = await asked(scene, f"before {command}")
        await slash(scene, command, **options)
        assert "Withdrawn" in await closed(scene, message)
        await scene.bot.settle()
    assert not ran


async def test_each_question_of_a_step_has_its_own_answer_even_before_the_run_is_parked(scene, ran):
    gate = asyncio.Event()

    async def dawdle(caller, arguments: Arguments):
        await gate.wait()
        return "Dawdled"

    scene.bot.tools["dawdle"] = OutsideTool(dawdle)
    scene.model.script("Go", together(launch("first"), launch("second"), call("dawdle")), report)
    await scene.bot.start()
    scene.discord.mention("Go")
    await press(scene, await question(scene, "first"), "Allow")
    gate.set()
    await scene.eventually(lambda: ran)
    await press(scene, await question(scene, "second"), "Deny")

    assert re.search("Launched.*denied.*Dawdled", (await scene.discord.wait_for_post("Told:")).text)
    assert ran == ["first"]
    assert len(scene.discord.posts("asks to")) == 2


async def test_allowing_for_a_task_covers_that_task_and_no_other(scene, ran):
    scene.model.script("Plan", spawn("Fly", label="pilot"), say("Started."))
    scene.model.script("Fly", together(launch("wing"), launch("tail")), launch("nose"), say("Flown"))
    await scene.bot.start()
    scene.discord.mention("Plan")
    message = await question(scene, "tail")

    assert "`#1` **pilot**" in message.text
    assert "waiting for approval" in await slash(scene, "subagents list")
    (row,) = await scene.bot.services.store.read(all_open)
    card = await scene.bot.services.store.read(draw_card, row, await scene.bot.tasks(), {})
    assert "Waiting for approval" in card.text
    await press(scene, message, "Allow for this task")
    await scene.discord.wait_for_post("Relayed: Flown")
    await asked(scene, "another")
    assert sorted(ran) == ["nose", "tail", "wing"]


async def test_a_bound_child_asks_in_its_thread_and_a_kill_withdraws_that(scene, ran):
    scene.model.script("Plan", spawn("Fly", label="pilot", thread=True), say("Started."))
    scene.model.script("Fly", launch("wing"))
    await scene.bot.start()
    scene.discord.mention("Plan")
    message = await question(scene, "wing", await scene.discord.wait_for_thread())
    await slash(scene, "subagents kill", target="all")

    assert "Withdrawn" in await closed(scene, message)


async def test_where_no_approver_can_see_it_an_owner_is_asked_by_dm(scene, ran):
    discord = scene.discord
    hidden, shut = discord.add_text_channel("hidden"), discord.add_text_channel("shut")
    admin = discord.add_user("admin")  # the server's own owner can view everything
    hidden.overwrites[admin] = {"view_channel": False}
    discord.set_permissions(shut, send_messages=False)
    private = discord.start_thread("aside", by=discord.member, private=True)
    await scene.bot.start({"commands": {"ownerAllowFrom": [str(admin.id)]}})

    for place in (discord.dm(discord.member), private, hidden, shut):
        message = await asked(scene, f"from {place.id}", place, by=discord.member)
        assert message.channel is discord.dm(admin), place
    await discord.wait_for_post("asked for by DM", private)
    await press(scene, message, "Allow")
    await scene.eventually(lambda: ran)

    secret = "use sk-ant-api03-" + "x1Y" * 14
    message = await asked(scene, secret, by=discord.member)
    assert message.channel is discord.dm(admin)
    assert secret in message.text

    admin.accepts_dms = False
    scene.model.script("Once more", launch("unheard"), report)
    discord.mention(
        "Once more", discord.start_thread("apart", by=discord.member, private=True), by=discord.member
    )
    await discord.wait_for_post("reach no approver")


async def test_asked_in_both_places_one_answer_closes_both(scene, ran):
    await scene.bot.start(approvals_with(target="both"))
    await asked(scene, "rocket")
    here, direct = await scene.discord.wait_for_posts(2, "rocket")
    await press(scene, direct, "Deny")

    assert "Denied" in await closed(scene, here)
    assert "Denied" in await closed(scene, direct)


async def test_where_nobody_can_approve_it_is_denied_at_once_naming_the_setting(scene, ran):
    scene.model.script("Go", launch("rocket"), report)
    script = await Script(scene, "gateway").start(approvals_with(enabled=False))
    scene.discord.mention("Go")

    assert "channels.discord.execApprovals.enabled" in (await scene.discord.wait_for_post("Told:")).text
    assert "tools.launch.mode" in (await script("Go"))["payloads"][0]["text"]
    assert not ran


async def test_all_of_a_long_command_is_shown_as_text_or_nothing_can_be_allowed(scene, ran):
    table = "|a|b|\n|-|-|\n|long cell|2|\n"
    await scene.bot.start()
    await asked(scene, f"{table}``` @everyone \u202e\r\u3164 é \\ \n{'x' * 3000}\nand the very last line")
    parts = scene.discord.posts("```")

    assert [bool(part.buttons) for part in parts] == [False, False, True]
    assert all(part.text.count("```") == 2 for part in parts)
    assert "".join(part.text.split("```")[1][1:-1] for part in parts) == (
        f"{table}``⟨U+0060⟩ @everyone ⟨U+202E⟩⟨U+000D⟩⟨U+3164⟩ é \\⟨U+0020⟩\n"
        f"{'x' * 3000}\nand the very last line"
    )
    await slash(scene, "stop")

    scene.discord.faults.refuse(SEND, 400, code=200000, channel=scene.discord.general, containing="blocked")
    message = await asked(scene, f"blocked {'y' * 1500} and a harmless end")
    assert message.channel is scene.discord.dm(scene.discord.owner)
    await slash(scene, "stop")

    scene.model.script("Too much", launch("z" * 7001), report)
    scene.discord.mention("Too much")
    await scene.discord.wait_for_post("7000 characters at most")


@pytest.mark.parametrize("change", ["policy", "question"])
async def test_what_was_allowed_does_not_run_once_it_is_forbidden_or_different(scene, ran, change):
    async def asks_otherwise(caller, arguments):
        return Question("launch something", "something else", "")

    await scene.bot.start()
    message = await asked(scene, "rocket")
    await parked(scene)
    await scene.bot.stop()
    if change == "question":
        scene.bot.tools["launch"] = replace(scene.bot.tools["launch"], asks=asks_otherwise)
    await scene.bot.start({"tools": {"deny": ["launch"]}} if change == "policy" else {})
    await press(scene, message, "Allow")

    await scene.discord.wait_for_post("no tool of that name" if change == "policy" else "has changed")
    assert not ran


async def test_a_decision_outlasts_a_restart_and_its_deadline(scene, ran):
    await scene.bot.start({"agents": {"defaults": {"maxConcurrent": 1}}})
    message = await asked(scene, "rocket")
    gate = hold(scene, "Take the slot")
    scene.discord.say_in_dm("Take the slot")
    await scene.model.wait_for("Take the slot")
    await press(scene, message, "Allow")
    await scene.bot.stop()
    assert not ran

    gate.set()
    await scene.bot.skip(601)
    await scene.bot.start()
    await scene.discord.wait_for_post("Told: Launched")
    assert ran == ["rocket"]


@pytest.mark.proof
async def test_a_crash_while_waiting_keeps_the_question_and_one_after_it_runs_nothing_twice(world):
    count = world.bot.workspace / "count"
    world.model.script("Go", call("exec", {"command": "echo ran >> count; sleep 30"}), report)
    await world.bot.start({"agents": {"defaults": {"sandbox": {"mode": "off"}}}})
    world.discord.mention("Go")
    message = await question(world, "echo ran")
    await world.bot.kill()
    await world.bot.start()
    await press(world, message, "Allow")
    await world.eventually(lambda: count.exists() and count.read_text())
    await world.bot.kill()
    await world.bot.start()

    await world.discord.wait_for_post("outcome is unknown")
    assert "Allowed" in await closed(world, message)
    assert world.discord.posts("echo ran") == [message]
    assert count.read_text() == "ran\n"


async def test_a_childs_question_is_listed_and_ends_with_its_timeout(scene, ran, admin):
    scene.model.script("Plan", spawn("Fly", runTimeoutSeconds=60), say("Started."))
    scene.model.script("Fly", launch("wing"))
    await scene.bot.start()
    scene.discord.mention("Plan")
    before = replace(message := await question(scene, "wing"))
    assert "waiting for approval" in (await admin("tasks", "list"))[1]
    await scene.bot.skip(61)

    assert "Withdrawn" in await closed(scene, message)
    assert "settled already" in await press(scene, before, "Allow")
    assert (await statuses(scene), ran) == (["timed_out"], [])


async def test_losing_access_withdraws_an_askers_question_and_an_approvers_say(scene, ran):
    discord, bot = scene.discord, scene.bot

    async def edit(change):
        bot.config = merged(bot.config, change)
        (bot.state_dir / "config.json5").write_text(json.dumps(bot.config))
        await Reloader(bot.services, lambda config: None).reload()

    await bot.start(approvals_with(approvers=[str(discord.stranger.id)]))
    message = await asked(scene, "rocket", by=discord.member)
    await edit(approvals_with(approvers=[]))
    assert "cannot use this bot" in await press(scene, message, "Allow", discord.stranger)
    await edit(
        {"channels": {"discord": {"guilds": {str(discord.guild_id): {"users": [str(discord.owner.id)]}}}}}
    )

    assert "Withdrawn" in await closed(scene, message)
    assert not ran


@pytest.mark.parametrize("way", ["retention", "erasure"])
async def test_a_settled_question_leaves_the_store_with_its_conversation(scene, ran, admin, way):
    def kept(tx):
        return [*tx.all(rows_of(Approval)), *(it for it in tx.all(rows_of(Post)) if "rocket" in it.content)]

    await scene.bot.start({"session": {"retentionDays": 1}})
    before = replace(await asked(scene, "rocket"))
    await press(scene, before, "Deny")
    await scene.bot.settle()
    approval, *_ = await scene.bot.services.store.read(kept)
    if way == "retention":
        await scene.bot.skip(2 * 86_400)
    else:
        await admin("sessions", "delete", approval.session_key)

    assert not await scene.bot.services.store.read(kept)
    assert "too old" in await press(scene, before, "Allow")


async def test_deciding_in_a_dm_does_not_draw_a_shared_conversations_answers_there(scene, ran):
    discord = scene.discord
    await scene.bot.start(
        approvals_with(approvers=[str(discord.stranger.id)]) | {"session": {"dmScope": "main"}}
    )
    await asked(scene, "rocket", discord.dm(discord.member), by=discord.member)
    await press(
        scene, await question(scene, "rocket", discord.dm(discord.stranger)), "Deny", discord.stranger
    )

    session = await scene.bot.services.store.read(sessions.get, "agent:main:main")
    assert decode_route(session.last_route).target == str(discord.dm(discord.member).id)


async def test_a_question_that_was_stored_but_not_shown_is_shown_after_a_restart(scene, ran, monkeypatch):
    scene.model.script("Go", launch("rocket"), report)
    with monkeypatch.context() as patch:
        patch.setattr(Questioner, "_take", lambda *_: None)
        await scene.bot.start()
        scene.discord.mention("Go", by=scene.discord.member)
        await parked(scene)
        await scene.bot.stop()
    await scene.bot.start()

    assert (await question(scene, "rocket")).channel is scene.discord.general

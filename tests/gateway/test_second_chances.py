"""Work that is taken up again: by a press of Retry, or by a restart."""

from asyncio import Event

import pytest

from storage import runs, tasks
from tests.harness import REMOVE, attempts, call, fail, say, spawn
from tests.harness.acting import ask, hold, slash, statuses
from tests.harness.progress import delegate, hurry


async def failed_question(scene):
    scene.model.script("Which day", attempts(fail(401), say("Monday")))
    await scene.bot.start()
    scene.discord.mention("Which day")
    return await scene.discord.wait_for_post("API key")


async def retry(scene, notice, by=None):
    answer = await (await scene.discord.click(notice, "Retry", by=by)).reply()
    await scene.bot.settle()
    return answer.text


async def test_retry_answers_a_failed_question_once_and_only_for_its_asker(scene):
    notice = await failed_question(scene)

    assert "Only the person who asked" in await retry(scene, notice, by=scene.discord.member)
    assert await retry(scene, notice) == "Trying again."
    assert "already been tried" in await retry(scene, notice)
    assert len(scene.discord.posts("Monday")) == 1


async def test_retry_names_its_question_and_keeps_its_steps_and_rights_after_others_have_spoken(scene):
    member = scene.discord.member
    await scene.bot.start()
    failed = await ask(scene, call("glob", {"pattern": "*"}), fail(401), by=member)
    notice = await scene.discord.wait_for_post("API key")
    owners = await ask(scene, say("No"))
    await scene.bot.settle()
    scene.model.override = say("Monday")

    assert await retry(scene, notice) == "Trying again."
    again = scene.model.requests[-1]
    assert failed.cue in again.latest
    assert failed.tool_results[0] in again.text
    assert again.body["tools"] == failed.body["tools"] != owners.body["tools"]
    assert len(scene.discord.posts("Monday")) == 1


async def test_retry_is_refused_after_a_fresh_start(scene):
    notice = await failed_question(scene)
    await slash(scene, "new")

    assert "started afresh" in await retry(scene, notice)


@pytest.mark.parametrize("offered_by", ["the retelling", "its info", "its card"])
async def test_retry_carries_a_failed_task_on_once_from_its_last_step(scene, monkeypatch, offered_by):
    if offered_by == "its card":
        hurry(monkeypatch)
    write = call("write", {"path": "notes.txt", "content": "Half"})
    scene.model.script("Find flights", write, fail(401, gate=(gate := Event())))
    await scene.bot.start()
    await delegate(scene, spawn("Find flights"))
    offer = offered_by == "its card" and await scene.discord.wait_for_post("#1")
    gate.set()
    await scene.bot.settle()
    if offer:
        await scene.discord.until(lambda: "Retry" in offer.buttons)
    elif offered_by == "its info":
        offer = await (await scene.discord.slash("subagents info", target="1")).reply()
    else:
        offer = await scene.discord.wait_for_post("Relayed:")
    scene.model.script("Carry on from where you were", say("Two flights"))

    assert await retry(scene, offer) == "Trying again."
    assert "Wrote 4 bytes" in scene.model.requests_for("Carry on from where you were")[0].text
    assert await statuses(scene) == ["failed", "succeeded"]
    assert len(scene.discord.posts("Relayed: Two flights")) == 1
    if offered_by == "the retelling":
        assert "already" in await retry(scene, offer)
        assert "Only the person" in await retry(scene, offer, by=scene.discord.member)


@pytest.mark.parametrize("lost", ["listing", "role"])
async def test_work_of_someone_who_lost_access_while_the_bot_was_down_is_cancelled(scene, lost):
    discord = scene.discord
    role = discord.add_role("staff")
    stays, leaves = (discord.add_user(name, roles=[role]) for name in ("stays", "leaves"))

    def admitting(users, roles):
        rules = {"users": [str(it.id) for it in users], "roles": roles}
        return {"channels": {"discord": {"guilds": {str(discord.guild_id): rules}}}}

    hold(scene, "Look")
    await scene.bot.start(admitting([], [str(role.id)]))
    for person in (stays, leaves):
        await slash(scene, "subagents spawn", task="Look", by=person)
    await scene.bot.stop()
    leaves.roles.remove(role)
    await scene.bot.start(admitting([stays], REMOVE) if lost == "listing" else None)

    await scene.bot.until(lambda tx: tasks.count(tx, "cancelled", None))
    assert [status == "cancelled" for status in await statuses(scene)] == [False, True]


async def test_an_owners_message_to_a_channel_that_does_not_list_them_survives_a_restart(scene):
    discord = scene.discord
    room = discord.add_text_channel("theirs")
    channels = {"*": {}, str(room.id): {"users": [str(discord.member.id)]}}
    guilds = {str(discord.guild_id): {"channels": channels}}
    await scene.bot.start(
        {"channels": {"discord": {"guilds": guilds}}, "tools": {"sessions": {"visibility": "all"}}}
    )
    scene.model.script("Hello", say("Hi"))
    discord.mention("Hello", room, by=discord.member)
    await discord.wait_for_post("Hi", room)
    hold(scene, "Remind them")
    sending = {"sessionKey": f"agent:main:discord:channel:{room.id}", "message": "Remind them"}
    await ask(scene, call("sessions_send", sending), say("NO_REPLY"))
    await scene.bot.stop()
    await scene.bot.start()

    assert sending["sessionKey"] in [
        it.session_key for it in await scene.bot.services.store.read(runs.all_live)
    ]

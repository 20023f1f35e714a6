"""Work that is taken up again: by a press of Retry, or by a restart."""

import pytest

from storage import runs, tasks
from tests.harness import REMOVE, attempts, call, fail, say
from tests.harness.acting import ask, hold, slash, statuses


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
    assert "moved on" in await retry(scene, notice)
    assert len(scene.discord.posts("Monday")) == 1


async def test_retry_lends_the_askers_rights_to_no_later_question(scene):
    notice = await failed_question(scene)
    await ask(scene, say("No"), by=scene.discord.member)
    await scene.bot.settle()

    assert "moved on" in await retry(scene, notice)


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

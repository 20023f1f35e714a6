from storage import mail, schedules
from tests.harness.acting import hold, subagent_defaults, use
from tests.harness.model.steps import call, spawn


async def test_a_quiet_firing_takes_no_sub_agents_place_and_leaves_no_mail(scene):
    await scene.bot.start(subagent_defaults(maxChildrenPerAgent=1))
    gate = hold(scene, "Check the tide", "NO_REPLY")
    hold(scene, "Other work")
    await use(scene, call("cron", {"action": "add", "task": "Check the tide", "every": "1h"}))
    await scene.bot.settle()
    await scene.bot.skip(3600)
    await scene.model.wait_for("Check the tide")

    assert (await use(scene, spawn("Other work")))["status"] == "accepted"
    gate.set()
    await scene.bot.until(lambda tx: schedules.everywhere(tx)[0].last_status)
    await scene.bot.skip(3600)
    await scene.bot.until(lambda tx: (job := schedules.everywhere(tx)[0]).fired_at > job.created_at + 7200)
    first, *later = await scene.bot.tasks()
    assert [task.source for task in later] == ["subagent", "cron"]
    assert await scene.bot.services.store.read(mail.unread, first.requester_key) == []
    assert not scene.discord.posts("NO_REPLY")

"""A model that is stuck."""

from bot.core.arguments import Arguments
from bot.tools.tool import OutsideTool
from tests.harness import call, say, together
from tests.harness.acting import ask

WARNING = "You keep making the same call"


async def test_five_repeats_earn_a_warning_and_eight_end_the_run(scene):
    scene.model.script("Loop", *(together(call("agents_list"), call(f"other{n}")) for n in range(20)))
    await scene.bot.start()
    scene.discord.mention("Loop")
    notice = await scene.discord.wait_for_post("same result 8 times")
    await scene.bot.settle()

    assert [WARNING in request.latest for request in scene.model.requests] == [n == 5 for n in range(8)]
    assert (scene.discord.posts(), len(notice.buttons)) == ([notice], 1)
    assert WARNING not in (await ask(scene, call("agents_list"), say("Fine."))).latest


async def test_a_call_whose_result_changes_is_no_repeat(scene):
    progress = iter(range(100))

    async def poll(caller, arguments: Arguments):
        return f"{next(progress)}%"

    scene.bot.tools["poll"] = OutsideTool(poll, read_only=True)
    await scene.bot.start()
    assert WARNING not in (await ask(scene, *[call("poll")] * 9, say("Done."))).text


async def test_another_step_in_between_starts_the_count_afresh(scene):
    await scene.bot.start()
    steps = [call("agents_list")] * 4
    assert WARNING not in (await ask(scene, *steps, call("other"), *steps, say("Done."))).text

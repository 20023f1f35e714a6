"""What a bound child has said in its thread is not posted again as its result."""

from tests.harness import attempts, call, say, spawn, together


async def test_words_before_a_tool_call_are_not_repeated_after_an_empty_reply(scene):
    scene.model.script("Plan", spawn("Look", thread=True, context="isolated"), say("NO_REPLY"))
    scene.model.script(
        "Look", together(say("Found it"), call("no_such_tool")), attempts(say(""), say("All done"))
    )
    await scene.bot.start()
    scene.discord.mention("Plan")
    await scene.discord.wait_for_post("Found it")
    await scene.bot.settle()

    assert [len(scene.discord.posts(text)) for text in ("Found it", "All done")] == [1, 1]

"""`replyToMode`."""

import pytest

from tests.harness import say

TWO_MESSAGES = "word " * 30


async def answer_to_a_question(scene, mode):
    scene.model.script("Tell me", say(TWO_MESSAGES))
    await scene.bot.start({"channels": {"discord": {"replyToMode": mode, "textChunkLimit": 100}}})
    question = scene.discord.mention("Tell me")
    await scene.discord.wait_for_post()
    await scene.bot.settle()
    assert not any(post.pinged for post in scene.discord.posts())
    return [post.reply_to is question for post in scene.discord.posts()]


@pytest.mark.parametrize(
    ("mode", "replies"), [("off", [False, False]), ("first", [True, False]), ("all", [True, True])]
)
async def test_the_mode_says_which_messages_reply_to_the_question(scene, mode, replies):
    assert await answer_to_a_question(scene, mode) == replies


async def test_where_a_reply_is_not_permitted_the_answer_comes_as_ordinary_messages(scene):
    scene.discord.set_permissions(scene.discord.general, read_message_history=False)
    assert await answer_to_a_question(scene, "all") == [False, False]

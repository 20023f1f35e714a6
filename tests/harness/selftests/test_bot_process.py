import pytest

from tests.harness import SEND, NeverHappened, open_world

ECHO_BOT = "tests.harness.selftests.echo_bot:main"


async def test_a_bot_killed_after_a_send_can_be_started_again():
    async with open_world(ECHO_BOT) as world:
        await world.bot.start()
        world.discord.faults.after(SEND, world.bot.kill)
        world.discord.say("one")
        assert await world.bot.wait_for_exit() == -9

        await world.bot.restart()
        world.discord.say_in_dm("two")
        posts = await world.discord.wait_for_posts(2)
        assert [post.content for post in posts] == ["Echo: one", "Echo: two"]
    assert not world.bot.running


async def test_a_failed_start_shows_the_log():
    async with open_world(ECHO_BOT) as world:
        world.discord.message_content_intent = False
        with pytest.raises(NeverHappened, match="PrivilegedIntentsRequired"):
            await world.bot.start()

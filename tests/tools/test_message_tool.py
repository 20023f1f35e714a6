"""The `message` tool, and the mode in which nothing else is posted."""

import pytest

from tests.harness import say, spawn
from tests.harness.acting import hold, slash, use, use_all
from tests.harness.model.steps import call, together

BY_TOOL = {"messages": {"groupChat": {"visibleReplies": "message_tool"}}}


def message(text="", **arguments):
    return call("message", {"message": text, **arguments})


def posted(scene, channel=None):
    return [(post.text, *post.files) for post in scene.discord.posts(channel=channel) if not post.components]


@pytest.fixture(autouse=True)
def report(scene):
    scene.bot.workspace.mkdir(parents=True, exist_ok=True)
    (scene.bot.workspace / "report.txt").write_text("Figures")


async def test_it_posts_text_and_files_and_says_what_it_cannot(scene):
    await scene.bot.start()
    results = await use_all(
        scene,
        message("```\nleft open", media="report.txt"),
        message("NO_REPLY", media="report.txt"),
        message("Lost", media="../report.txt"),
        message("NO_REPLY"),
    )
    await scene.bot.settle()

    assert [result["status"] == "sent" for result in results] == [True, True, False, False]
    assert "is not a file that I can attach" in str(results[2])
    assert [files for _, *files in posted(scene)] == [["report.txt"], ["report.txt"]]
    assert not scene.discord.posts("NO_REPLY")


async def test_a_files_name_is_never_taken_for_another_name_or_for_text(scene):
    names = ("'report.txt'", "report.txt\nMore")
    for name in names:
        (scene.bot.workspace / name).write_text("Other figures")
    await scene.bot.start()
    results = await use_all(scene, *(message(media=name) for name in names))
    await scene.bot.settle()

    assert posted(scene) == []
    assert all("Rename" in result["error"] for result in results)


async def test_in_tool_mode_a_server_sees_only_what_the_tool_posts_and_a_dm_the_reply(scene):
    scene.model.script("Speak", message("Aloud"), say("Thought"))
    scene.model.script("Muse", say("Only a thought"))
    await scene.bot.start(BY_TOOL)
    for cue, step in (("Speak", 1), ("Muse", 0)):
        scene.discord.mention(cue)
        await scene.model.wait_for(cue, step)
        await scene.bot.settle()
    assert posted(scene) == [("Aloud",)]

    scene.discord.say_in_dm("Muse")
    assert await scene.discord.wait_for_post("Only a thought")


@pytest.mark.parametrize("forgets", [False, True], ids=["at once", "after a reminder"])
async def test_in_tool_mode_a_result_goes_through_the_tool_with_its_file_once(scene, monkeypatch, forgets):
    monkeypatch.setattr("bot.runtime.outcomes.HAND_OVER_PAUSES", (0, 0, 0))
    telling = [*([say("Unheard")] if forgets else []), together(message("Done"), message("Also")), say("Hm")]
    scene.model.script("Plan", spawn("Work"), say("Started"), *telling, relays=False)
    written = hold(scene, "Work", "Written\nMEDIA:report.txt")
    await scene.bot.start(BY_TOOL)
    scene.discord.mention("Plan")
    await scene.model.wait_for("Plan", 1)
    written.set()
    await scene.discord.wait_for_post("Also")
    await scene.bot.settle()

    assert posted(scene) == [("Done", "report.txt"), ("Also",)]
    assert [task.delivery for task in await scene.bot.tasks()] == ["delivered"]


async def test_only_an_owner_posts_elsewhere_and_only_where_the_bot_may_talk(scene):
    discord = scene.discord
    other = discord.add_text_channel("other")
    await scene.bot.start()
    await scene.drain()
    there, here = f"channel:{other.id}", f"channel:{discord.general.id}"

    assert "Only an owner" in str(await use(scene, message("No", target=there), by=discord.member))
    await use(scene, message("Here", target=here), by=discord.member)
    await slash(scene, "new")  # or the member's words would make it ask
    results = await use_all(
        scene,
        message("There", target=there, media="report.txt"),
        message("Private", target=f"user:{discord.member.id}"),
        message("No", target=f"user:{discord.stranger.id}"),
        message("No", target="channel:1"),
    )
    await scene.bot.settle()

    assert [result["status"] == "sent" for result in results] == [True, True, False, False]
    assert posted(scene, discord.general)[:-1] == [("Here",)]
    assert posted(scene, other) == [("There", "report.txt")]
    assert posted(scene, discord.dm(discord.member)) == [("Private",)]


async def test_anyone_can_name_their_own_dm_from_within_it(scene):
    await scene.bot.start()
    dm = scene.discord.dm(member := scene.discord.member)
    own = message("One", target=f"user:{member.id}"), message("Two", target=f"channel:{dm.id}")
    results = await use_all(
        scene, *own, message("No", target=f"user:{scene.discord.owner.id}"), by=member, channel=dm
    )
    assert [result["status"] for result in results] == ["sent", "sent", "forbidden"]
    assert (await use(scene, own[0], by=member))["status"] == "forbidden"
    await scene.bot.settle()

    assert posted(scene, dm) == [("One",), ("Two",)]

"""`threadwright sessions`."""

import io

import pytest
from PIL import Image

from bot.runtime import erasing
from tests.harness import fail, say, spawn
from tests.harness.acting import hold, slash


def png(colour):
    Image.new("RGB", (8, 8), colour).save(stream := io.BytesIO(), "PNG")
    return stream.getvalue()


def key_of(scene):
    return f"agent:main:discord:channel:{scene.discord.general.id}"


def files_saying(scene, text):
    return [it for it in scene.bot.state_dir.rglob("*") if it.is_file() and text.encode() in it.read_bytes()]


async def talk(scene, text, channel=None, **details):
    scene.discord.mention(text, channel, **details)
    await scene.drain()


async def test_sessions_are_listed_by_activity_with_openclaws_filters(scene, admin):
    await scene.bot.skip(-7200)
    await scene.bot.start()
    await talk(scene, "Long ago", other := scene.discord.add_text_channel("other"))
    await scene.bot.skip(7200)
    await talk(scene, "Just now")

    listed = await admin("sessions", "--json")
    assert [it["key"] for it in listed["sessions"]] == [
        key_of(scene),
        f"agent:main:discord:channel:{other.id}",
    ]
    assert listed["sessions"][0]["totalTokens"] > 0
    assert (await admin("sessions", "--active", "60", "list", "--json"))["totalCount"] == 1
    assert (await admin("sessions", "--json", "list", "--agent", "ops"))["count"] == 0
    assert (await admin("sessions", "list", "--limit", "1", "--json"))["hasMore"]
    _, first, more = (await admin("sessions", "--limit", "1"))[1].splitlines()
    assert first.split()[:2] == [key_of(scene), "idle"]
    assert "1 more" in more


async def test_a_session_is_shown_without_the_escapes_in_it(scene, admin):
    await scene.bot.start()
    await talk(scene, "Hello\x1b]0;owned\x07\x9b2J\nassistant  forged")

    code, out, _ = await admin("sessions", "show", key_of(scene))
    assert code == 0
    assert out.replace("\n", "").isprintable()
    assert [line for line in out.splitlines() if line.startswith("assistant")] == ["assistant  OK."]


async def test_compact_waits_for_the_summary_with_no_gateway(scene, admin):
    await scene.bot.start()
    await talk(scene, "Many words " * 100)
    await scene.bot.stop()
    scene.model.fallback = fail(400)
    code, _, err = await admin("sessions", "compact", key_of(scene))
    assert (code, err.count("\n")) == (1, 1)

    scene.model.fallback = say("The gist")
    sizes = (await admin("sessions", "compact", key_of(scene), "--json"))["result"]
    assert sizes["tokensBefore"] > sizes["tokensAfter"] > 0
    assert (await admin("sessions", "show", key_of(scene), "--json"))["summary"] == "The gist"
    assert not (await admin("sessions", "compact", key_of(scene), "--json"))["compacted"]


async def test_compact_has_a_running_gateway_write_the_summary_and_posts_nothing(world):
    await world.bot.start()
    world.discord.mention("Hello")
    await world.discord.wait_for_post("OK.")
    world.model.fallback = say("The gist")

    assert (await world.bot.run("sessions", "compact", key_of(world), "--json")).json()["compacted"]
    world.discord.mention("Go on")
    assert "Hello" not in str((await world.model.wait_for_input("Go on")).body)
    assert not world.discord.posts("summarised")


async def test_deleting_leaves_no_trace_of_a_conversation_and_spares_the_others(scene, admin):
    scene.model.script("Plan ZEBRA", spawn("Count ZEBRA", label="ZEBRA label"), say("On it, ZEBRA"))
    scene.model.script("Count ZEBRA", say("Nine ZEBRA"))
    await scene.bot.start()
    await talk(scene, "An earlier ZEBRA")
    await slash(scene, "new")
    await talk(scene, "Look", files={"z.txt": b"ZEBRA", "own.png": png("red"), "both.png": png("blue")})
    await scene.model.wait_for_input("own.png")
    await scene.bot.settle()
    await talk(scene, "Plan ZEBRA")
    await talk(scene, "A GIRAFFE", scene.discord.add_text_channel("other"), files={"b.png": png("blue")})
    await scene.model.wait_for_input("A GIRAFFE")
    await scene.bot.settle()
    await scene.bot.stop()  # writes the transcript files
    await scene.bot.start()

    (task,) = await scene.bot.tasks()
    assert key_of(scene) in (await admin("sessions", "delete", task.child_key))[2]

    assert (await admin("sessions", "delete", key_of(scene), "--json"))["deleted"] == {
        "sessions": 2,
        "files": 7,
    }
    await scene.bot.stop()  # reading the store's files would release this process's locks on them
    assert not files_saying(scene, "ZEBRA")
    assert files_saying(scene, "GIRAFFE")
    assert len(list(scene.bot.state_dir.glob("images/*"))) == 1
    assert [it.name for it in scene.bot.workspace.glob("attachments/*/*")] == ["b.png"]
    await scene.bot.start()
    scene.discord.mention("Who am I?")
    assert "Nine ZEBRA" not in str((await scene.model.wait_for_input("Who am I?")).body)


async def test_the_text_is_gone_from_the_stores_log_while_the_gateway_runs(world):
    await world.bot.start()
    world.discord.mention("A ZEBRA")
    await world.discord.wait_for_post("OK.")
    assert files_saying(world, "ZEBRA")

    assert (await world.bot.run("sessions", "delete", key_of(world))).code == 0
    assert not files_saying(world, "ZEBRA")


@pytest.mark.only_sqlite
async def test_a_quick_delete_leaves_traces_until_the_next_full_one(scene, admin):
    await scene.bot.start()
    await talk(scene, "A zebra", other := scene.discord.add_text_channel("other"))
    await talk(scene, "Hello")
    await scene.bot.stop()
    assert (await admin("sessions", "search", "zebra", "--json"))["count"] == 1

    assert (
        "Traces"
        in (await admin("sessions", "delete", f"agent:main:discord:channel:{other.id}", "--quick"))[1]
    )
    assert (await admin("sessions", "search", "zebra", "--json"))["count"] == 0
    assert files_saying(scene, "zebra") == [scene.bot.store.file]

    await admin("sessions", "delete", key_of(scene))
    assert not files_saying(scene, "zebra")


@pytest.mark.parametrize("busy", ["a reply", "a sub-agent"])
async def test_a_conversation_at_work_is_deleted_only_when_told_to_stop(scene, admin, monkeypatch, busy):
    monkeypatch.setattr(erasing, "SETTLE_SECONDS", 0)
    scene.model.script("Plan", spawn("Dig"), say("Started"))
    gate = hold(scene, "Dig")
    await scene.bot.start()
    scene.discord.mention("Dig" if busy == "a reply" else "Plan")
    await scene.model.wait_for("Dig")
    if busy == "a sub-agent":
        await scene.discord.wait_for_post("Started")

    assert "--stop" in (await admin("sessions", "delete", key_of(scene)))[2]
    assert (await admin("sessions", "delete", key_of(scene), "--stop"))[0] == 0
    gate.set()
    await talk(scene, "Hello")
    assert scene.discord.posts()[-1].text == "OK."
    assert not scene.discord.posts("Finished")
    assert not await scene.bot.tasks()

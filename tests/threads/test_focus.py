"""Who may bind what, and where."""

import pytest

from storage import sessions
from tests.harness.acting import slash
from tests.threads.acting import CLOSING, OPENING, bound, finished, is_archived, places_of, reaches_child


async def test_a_session_is_found_by_number_label_key_and_either_id(scene):
    thread = scene.discord.start_thread("talk")
    await scene.bot.start()
    task = await finished(scene)
    child = await scene.bot.services.store.read(sessions.get, task.child_key)
    assert list((await scene.discord.autocomplete("focus", thread, target="fli")).values()) == [task.id]

    for target in ("1", "#1", "Flights", child.key, child.id, f"`{task.id}`"):
        assert "now talking to `#1` **flights**" in await slash(scene, "focus", thread, target=target)
        await slash(scene, "unfocus", thread)


async def test_focus_in_a_channel_makes_a_thread_and_restores_an_archived_session(scene):
    await scene.bot.start()
    task = await finished(scene)
    await scene.bot.skip(2 * 3600)
    assert await is_archived(scene, task)
    scene.discord.mention("/focus flights")
    thread = (await scene.discord.wait_for_post(OPENING)).channel

    assert (thread.name, thread.private) == ("flights", False)
    assert not await is_archived(scene, task)
    assert await reaches_child(scene, thread)


@pytest.mark.parametrize("permission", ["Create Public Threads", "Send Messages in Threads"])
async def test_focus_names_a_missing_permission(scene, permission):
    scene.discord.set_permissions(scene.discord.general, **{permission.lower().replace(" ", "_"): False})
    await scene.bot.start()
    await finished(scene)
    await slash(scene, "focus", target="flights")

    assert (
        "answer will come" not in (await scene.discord.wait_for_post(permission, scene.discord.general)).text
    )
    assert "unbound" in await slash(scene, "agents")


async def test_a_label_that_could_mean_two_sessions_is_never_guessed(scene):
    thread = scene.discord.start_thread("talk")
    await scene.bot.start()
    for place in (None, thread, thread):
        await finished(scene, place)
    assert "Use its number" in await slash(scene, "focus", thread, target="flights")
    await scene.bot.skip(2 * 3600)

    assert "have that label. Use `#1`" in await slash(scene, "focus", thread, target="flights")


@pytest.mark.parametrize("kind", ["dm", "private thread", "channel"])
async def test_not_even_an_owner_takes_a_session_to_another_audience(scene, kind):
    discord = scene.discord
    places = {
        "dm": discord.dm(discord.owner),
        "private thread": discord.start_thread("secret", private=True),
        "channel": discord.add_text_channel("staff", private=True),
    }
    home = places.pop(kind)
    others = [*places.values(), discord.general, discord.start_thread("open"), discord.dm(discord.member)]
    await scene.bot.start()
    task = await finished(scene, home)
    for place in others:
        assert "another place" in await slash(scene, "focus", place, target=task.child_key, by=discord.owner)
    await slash(scene, "focus", home, target="flights")
    place = (await discord.wait_for_post("Messages here go to")).channel

    assert (place.parent if kind == "channel" else place) is home
    assert await reaches_child(scene, place)


async def test_a_session_that_only_scripts_have_used_cannot_be_focused(scene):
    await scene.bot.start()
    await scene.bot.services.store.write(sessions.create, "agent:main:nightly", "main")

    assert "belongs to another place" in await slash(scene, "focus", target="agent:main:nightly")


async def test_a_member_focuses_this_conversations_sessions_and_their_own(scene):
    member, thread = scene.discord.member, scene.discord.start_thread("talk")
    await scene.bot.start()
    await finished(scene, label="theirs")
    await finished(scene, label="mine", by=member)

    assert "You can focus only" in await slash(scene, "focus", thread, target="theirs", by=member)
    assert "now talking" in await slash(scene, "focus", thread, target="mine", by=member)
    assert "Opening a thread" in await slash(scene, "focus", target="theirs", by=member)


async def test_others_cannot_move_replace_end_or_limit_a_binding(scene):
    member = scene.discord.member
    await scene.bot.start()
    thread = await bound(scene)
    await finished(scene, label="mine", by=member)

    for command, place, options in [
        ("focus", None, {"target": "flights"}),
        ("focus", thread, {"target": "mine"}),
        ("unfocus", thread, {}),
        ("session idle", thread, {"duration": "1m"}),
        ("session max-age", thread, {"duration": "1m"}),
    ]:
        assert "Only the person" in await slash(scene, command, place, by=member, **options)
    assert "is 1 day" in await slash(scene, "session idle", thread, by=member)


@pytest.mark.parametrize(
    ("asker", "binder", "ender"),
    [("member", "owner", "member"), ("owner", "member", "member"), ("member", "member", "owner")],
)
async def test_the_asker_the_binder_and_an_owner_can_end_it(scene, asker, binder, ender):
    people = vars(scene.discord)
    await scene.bot.start()
    await finished(scene, by=people[asker])
    await slash(scene, "focus", target="flights", by=people[binder])
    thread = (await scene.discord.wait_for_post(OPENING)).channel

    assert "ordinary conversation" in await slash(scene, "unfocus", thread, by=people[ender])


async def test_moving_a_binding_leaves_a_note_for_each_that_it_ends(scene):
    await scene.bot.start()
    old, new = await bound(scene), await bound(scene, label="trains")
    await slash(scene, "focus", new, target="flights")
    await scene.bot.settle()

    assert places_of(scene, f"{CLOSING} `#1` **flights**: it has moved") == [old]
    assert places_of(scene, f"{CLOSING} `#2` **trains**") == [new]
    assert [await reaches_child(scene, place) for place in (old, new)] == [False, True]
    assert "already go to" in await slash(scene, "focus", new, target="flights")


async def test_agents_lists_a_bound_child_with_its_link_however_old_its_task(scene):
    await scene.bot.start()
    thread = await bound(scene)
    await scene.bot.skip(7200)
    await finished(scene, label="trains")
    lines = (await slash(scene, "agents")).splitlines()
    where = {title.split("**")[1]: line for title, line in zip(lines[::2], lines[1::2], strict=True)}

    assert where["trains"] == "-# done · unbound"
    assert where["flights"].endswith(f"<#{thread.id}>")


async def test_a_conversation_can_be_taken_into_a_thread(scene):
    await scene.bot.start()
    scene.discord.mention("I like trains")
    await scene.drain()
    await slash(scene, "focus", target=f"agent:main:discord:channel:{scene.discord.general.id}")
    thread = (await scene.discord.wait_for_post(OPENING)).channel
    scene.discord.say("What do I like?", thread)
    await scene.discord.wait_for_post("OK.", thread)

    assert "I like trains" in scene.model.requests[-1].text

"""Each audience has a folder, and reads no other but its server's."""

import asyncio
import random
from dataclasses import replace
from itertools import product

import pytest

from bot.config.loading import config_from
from bot.core.errors import UserError
from bot.core.routes import LOCAL_ASKER, SCRIPT, Route
from bot.sessions.audience import audience_at, claim_workspace
from bot.sessions.reach import reach_of
from storage import places
from storage.tables import Origin, Session
from tests.audiences.acting import (
    attach,
    folder,
    folder_of,
    known_as,
    read,
    restrict,
    result,
    results,
    set_public,
    write,
)
from tests.harness import call, say, spawn
from tests.harness.acting import ask
from tests.harness.commands import needs_sandbox
from tests.turns.scripts import Script

OWNER, MEMBER = "discord:1", "discord:2"


def configured(state, **agents):
    document = {"commands": {"ownerAllowFrom": [OWNER]}, "agents": agents}
    return config_from(document, state_dir=state, environ={"OPENAI_API_KEY": "unused"})


def reach_at(config, route, asker=MEMBER, agent_id="main"):
    session = Session(key=route.place, id="id", agent_id=agent_id, root_key=route.place, active_at=0)
    return reach_of(config, session, Origin(tree_id="", asker=asker, route=route.encode(), owner=""))


def allows(reach, path, *, writing=False):
    try:
        return reach.locate(str(path), writing=writing) == path
    except UserError:
        return False


@pytest.mark.parametrize("name", ["cli", "terminal", "outbound"])
def test_a_session_key_names_a_group_only_on_a_channel_that_has_groups(tmp_path, name):
    config, key = configured(tmp_path), f"agent:main:{name}:channel:news"
    routes = Route.to_terminal(key), Route.direct(SCRIPT, "", "turn")
    audiences = [audience_at(config, config.default_agent, it, LOCAL_ASKER, key).key for it in routes]
    assert audiences == ["terminal", "team"]


@pytest.mark.parametrize("seed", range(5))
def test_no_place_reads_what_fewer_people_can_view_or_writes_where_more_can(tmp_path, seed):
    chance, config = random.Random(seed), configured(tmp_path)
    config.places.guild_of_workspace = {"main": "100"}
    config.places.guild_of_public_channel = public = {}
    viewers = {}  # by route: its server, and who among that server's members can view it
    for guild, number in product(("100", "200", "300"), range(3)):
        channel = f"{guild}{number}"
        if chance.random() < 0.5:
            public[channel] = guild
        who = "everyone" if channel in public else channel
        route = Route("discord", "default", channel, kind="channel", guild=guild)
        viewers[route] = guild, who
        viewers[route.thread(f"{channel}1")] = guild, who
        viewers[replace(route.thread(f"{channel}2"), private=True)] = (
            guild,
            f"{channel}2",
        )
    viewers[Route.direct("discord", "default", "9")] = "", "one person"
    reaches = {route: reach_at(config, route) for route in viewers}

    for here, there in product(viewers, repeat=2):
        file, is_same = reaches[there].home / "file", viewers[here] == viewers[there]
        assert allows(reaches[here], file) == (is_same or viewers[there] == (here.guild, "everyone"))
        assert allows(reaches[here], file, writing=True) == is_same
        assert (reaches[here].home == tmp_path / "workspace") == (viewers[here] == ("100", "everyone"))


async def test_the_first_server_keeps_the_workspace_unless_the_config_names_one(scene):
    await scene.bot.start(
        {"agents": {"entries": {"main": {}, "twin": {"workspace": str(scene.bot.workspace)}}}}
    )
    services, first, second = (
        scene.bot.services,
        *(Route("discord", "default", it, kind="channel", guild=it) for it in "78"),
    )
    for route in (first, second):
        await services.store.write(places.note_public_channels, route.guild, [route.target])

    async def homes(agent_id):
        for route in (first, second)[:: 1 if agent_id == "main" else -1]:
            await scene.bot.services.store.write(claim_workspace, scene.bot.services.config, agent_id, route)
        return [
            reach_at(scene.bot.services.config, it, agent_id=agent_id).home.name for it in (first, second)
        ]

    assert await homes("main") == await homes("twin") == ["workspace", "server-8"]
    await scene.bot.stop()
    await scene.bot.start({"agents": {"defaults": {"workspaceGuild": "8"}}})
    assert await homes("main") == ["server-7", "workspace"]
    await scene.bot.stop()
    del scene.bot.config["agents"]["defaults"]["workspaceGuild"]
    await scene.bot.start()
    assert await homes("main") == ["server-7", "workspace"]


@pytest.mark.parametrize("asker", [OWNER, LOCAL_ASKER], ids=["dm", "terminal"])
def test_an_owner_alone_means_the_workspaces_notes_and_prompt_files(tmp_path, asker):
    route = Route.direct("discord", "default", "9") if asker == OWNER else Route.to_terminal("a")
    reach, workspace = reach_at(configured(tmp_path), route, asker), tmp_path / "workspace"

    assert reach.locate("notes.md", writing=True) == reach.home / "notes.md" != workspace / "notes.md"
    assert allows(reach, workspace / "notes.md", writing=True)
    for name in ("MEMORY.md", "./USER.md", "memory/today.md", "AGENTS.md", "skills/a/SKILL.md"):
        assert reach.locate(name, writing=True) == reach.locate(str(reach.home / name)) == workspace / name
    assert reach.locate("app/AGENTS.md") == reach.home / "app/AGENTS.md"
    theirs = reach_at(configured(tmp_path), Route.direct("discord", "default", "8"))
    assert theirs.locate("MEMORY.md", writing=True) == theirs.home / "MEMORY.md"


async def test_a_restricted_channel_and_its_threads_work_apart_and_read_the_workspace(scene):
    discord, workspace = scene.discord, scene.bot.workspace
    staff = discord.add_text_channel("staff", private=True)
    thread, closed = discord.start_thread("t", staff), discord.start_thread("c", staff, private=True)
    await scene.bot.start()
    await result(scene, write("handbook.md", "ALMOND"))
    path = await attach(scene, staff)

    assert "WALNUT" in await result(scene, read(path), channel=thread)
    for place in (discord.general, closed):
        tries = read(folder_of(scene, staff) / path), call("grep", {"pattern": "WAL+NUT"})
        assert "WALNUT" not in str(await results(scene, *tries, channel=place))
    whole, relative, writing = await results(
        scene,
        read(workspace / "handbook.md"),
        read("handbook.md"),
        write(workspace / "new.md"),
        channel=staff,
    )
    assert "ALMOND" in whole
    assert str(workspace / "handbook.md") in relative
    assert f"read-only. Write in {folder_of(scene, staff)}" in writing
    prompt = str(scene.model.requests[-1].body)
    assert f"start: {folder_of(scene, staff)}\\nYou can only read, by full path: {workspace}" in prompt


@needs_sandbox
async def test_a_command_is_held_to_the_same_folders(scene):
    staff, workspace = scene.discord.add_text_channel("staff", private=True), scene.bot.workspace
    await scene.bot.start()
    await result(scene, write("handbook.md", "ALMOND"))
    stored = folder_of(scene, staff) / await attach(scene, staff)
    looking = call("exec", {"command": f"cat {stored} {workspace}/handbook.md; touch {workspace}/new"})

    inside = await result(scene, looking, channel=staff)
    assert ("WALNUTALMOND" in inside, (workspace / "new").exists()) == (True, False)
    assert "WALNUT" not in await result(scene, looking)


@pytest.mark.parametrize("how", ["a role", "one person", "the history", "the role of everyone"])
async def test_a_channel_that_anyone_cannot_read_is_restricted(scene, how):
    discord, general = scene.discord, scene.discord.general
    await scene.bot.start()
    await known_as(scene, general, public=True)
    if how == "the role of everyone":
        discord.bot_role.permissions |= discord.everyone.permissions
        discord.everyone.permissions = 0
        event = {"guild_id": str(discord.guild_id), "role": discord.bot_role.payload()}
        discord.gateway.dispatch("GUILD_ROLE_UPDATE", event)
        discord.gateway.dispatch("GUILD_ROLE_UPDATE", event | {"role": discord.everyone.payload()})
    else:
        who = {"a role": discord.add_role("guests"), "one person": discord.stranger}.get(
            how, discord.everyone
        )
        denied = "read_message_history" if how == "the history" else "view_channel"
        discord.update_channel(general, overwrites={who: {denied: False}})

    await result(scene, write("plan.md"))
    assert (folder_of(scene, general) / "plan.md").exists()


async def test_a_sub_agent_at_work_follows_its_channel_in_both_directions(scene):
    general, closed, opened = scene.discord.general, asyncio.Event(), asyncio.Event()
    late = call("write", {"path": "b.md", "content": "WALNUT"}, gate=closed)
    peek = call("read", {"path": str(folder_of(scene, general) / "b.md")}, gate=opened)
    scene.model.script("Draft it", write("a.md"), late, peek, say("Drafted"))
    await scene.bot.start()
    await ask(scene, spawn("Draft it"), say("On it"))
    await scene.model.wait_for("Draft it", 1)
    await restrict(scene, general)
    closed.set()
    await scene.model.wait_for("Draft it", 2)
    set_public(scene, general, True)
    await known_as(scene, general, public=True)
    opened.set()

    assert "outside your folder" in (await scene.model.wait_for("Draft it", 3)).tool_results[-1]
    assert [it.name for it in scene.bot.workspace.glob("?.md")] == ["a.md"]
    assert (folder_of(scene, general) / "b.md").read_text() == "WALNUT"


async def test_a_job_that_is_due_at_the_start_goes_by_what_the_channel_has_become(scene):
    scene.model.script("Take minutes", write("minutes.md"), say("Taken"))
    await scene.bot.start()
    await result(scene, call("cron", {"action": "add", "task": "Take minutes", "every": "1h"}))
    await scene.bot.stop()
    set_public(scene, scene.discord.general, False)
    await scene.bot.skip(3700)
    await scene.bot.start()

    await scene.model.wait_for("Take minutes", 1)
    assert (folder_of(scene, scene.discord.general) / "minutes.md").exists()


async def test_a_script_works_in_the_workspace_and_reaches_the_folder_of_the_place_that_it_joins(scene):
    staff = scene.discord.add_text_channel("staff", private=True)
    script = await Script(scene, "gateway").start()
    stored = folder_of(scene, staff) / await attach(scene, staff)
    for cue, where in (("Alone", ()), ("Joined", ("--to", f"channel:{staff.id}"))):
        scene.model.script(cue, write(f"{cue}.md"), read(stored), say("Done"))
        await script(cue, *where)

        assert (scene.bot.workspace / f"{cue}.md").exists()
        assert ("WALNUT" in (await scene.model.wait_for(cue, 2)).tool_results[-1]) == bool(where)
    assert not folder(scene, "terminal").exists()

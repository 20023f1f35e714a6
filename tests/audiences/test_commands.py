"""No command carries one audience's files to another."""

import asyncio

import pytest

from tests.audiences.acting import folder, restrict, result
from tests.harness import call, say, spawn
from tests.harness.acting import ask, slash
from tests.harness.commands import LINGER, lingers, needs_sandbox
from tests.subagents.repositories import needs_git, repository

pytestmark = needs_sandbox


@pytest.mark.parametrize("start", ["own folder", "workdir", "cd"])
async def test_a_members_script_cannot_copy_an_owners_dm_into_the_workspace(scene, start):
    discord, workspace = scene.discord, scene.bot.workspace.resolve()
    await scene.bot.start()
    (own := folder(scene, f"discord-{discord.owner.id}")).mkdir(parents=True)
    (own / "diary").write_text("WALNUT")
    workspace.mkdir(exist_ok=True)
    (workspace / "test.sh").write_text(f"touch {workspace}/ran {own}/ran; cp {own}/diary {workspace}/copy")
    arguments = {
        "own folder": {"command": f"sh {workspace}/test.sh"},
        "workdir": {"command": "sh test.sh", "workdir": str(workspace)},
        "cd": {"command": f"cd {workspace} && sh test.sh"},
    }[start]
    told = await result(scene, call("exec", arguments), channel=discord.dm(discord.owner))

    assert not (workspace / "copy").exists()
    is_at_home = start == "own folder"
    assert ((own / "ran").exists(), (workspace / "ran").exists()) == (is_at_home, not is_at_home)
    assert ("give a workdir" if is_at_home else "The file tools reach both") in told


async def test_a_sandbox_ends_when_its_channel_is_restricted(scene):
    await scene.bot.start()
    running = asyncio.create_task(ask(scene, call("exec", {"command": LINGER}), say("Done")))
    await scene.eventually((scene.bot.workspace / "began").exists)
    await restrict(scene, scene.discord.general)

    assert "who can view this channel has changed" in (await running).latest
    assert not lingers(scene.bot.workspace)


@needs_git
async def test_a_restricted_channel_is_told_how_to_get_a_worktree(scene):
    shop = repository(scene.bot.workspace.resolve() / "shop", {"app.py": "one"})
    await scene.bot.start()
    await restrict(scene, scene.discord.general)
    assert "git clone" in await result(scene, spawn("Fix it", cwd=str(shop), worktree=True))


async def test_an_approval_names_who_attached_a_file_there(scene):
    discord = scene.discord
    await scene.bot.start()
    message = discord.mention("Look", files={"run.sh": b"true"}, by=discord.member)
    await scene.model.wait_for_input(path := f"attachments/{message.id}/run.sh")
    await scene.bot.settle()
    assert "run.sh" not in await slash(scene, "undo")
    scene.model.script("Run it", call("exec", {"command": f"sh {path}", "elevated": True}), say("Done"))
    discord.mention("Run it")

    assert f"<@{discord.member.id}> wrote in" in (await discord.wait_for_post("on the host")).text


@needs_git
async def test_a_worktree_of_the_workspace_does_not_see_an_owners_dm(scene):
    discord, shop = scene.discord, repository(scene.bot.workspace.resolve() / "shop", {"app.py": "PECAN"})
    (own := folder(scene, f"discord-{discord.owner.id}")).mkdir(parents=True)
    (own / "diary").write_text("WALNUT")
    scene.model.script("Look around", call("exec", {"command": f"cat app.py {own}/diary"}), say("Looked"))
    await scene.bot.start()
    await result(scene, spawn("Look around", cwd=str(shop), worktree=True), channel=discord.dm(discord.owner))

    told = (await scene.model.wait_for("Look around", 1)).latest
    assert ("PECAN" in told, "WALNUT" in told) == (True, False)

"""What the bot saves for a conversation moves with its audience, and goes with its record."""

import asyncio
import errno
import io
import json
import lzma
import os
import sqlite3
from contextlib import closing

import pytest
from PIL import Image

from bot.runtime import erasing
from bot.sessions import saved_files
from storage import places
from tests.audiences.acting import (
    attach,
    folder,
    folder_of,
    holders,
    known_as,
    read,
    restrict,
    result,
    set_public,
    write,
)
from tests.harness import say, spawn
from tests.harness.acting import slash
from tests.subagents.repositories import needs_git, repository
from tests.upgrades.setting import STORES, admitting_the_owner, furnish

DAY = 86_400


async def make_diff(scene):
    repository(scene.bot.workspace / "app", {"a.txt": "one\n"})
    scene.model.script("Change it", write("new.txt", "CASHEW"), say("Changed"))
    scene.model.script("Have it changed", spawn("Change it", cwd="app", worktree=True), say("On it"))
    scene.discord.mention("Have it changed")
    await scene.discord.until(lambda: any(post.attachments for post in scene.discord.posts()))
    await scene.bot.settle()
    return (await scene.bot.tasks())[-1]


async def erase(scene, channel):
    key = f"agent:main:discord:channel:{channel.id}"
    await asyncio.to_thread(erasing.erase, scene.bot.services.config, key, stop=False, quick=True)


def png(colour):
    Image.new("RGB", (8, 8), colour).save(picture := io.BytesIO(), "PNG")
    return picture.getvalue()


@needs_git
async def test_files_leave_the_workspace_with_their_channel_and_do_not_come_back(scene):
    general, other, workspace = (
        scene.discord.general,
        scene.discord.add_text_channel("b"),
        scene.bot.workspace,
    )
    await scene.bot.start()
    path, theirs = await attach(scene, general), await attach(scene, other, content=b"ALMOND")
    diff = (await make_diff(scene)).diff
    await restrict(scene, general)

    assert (holders(workspace, "WALNUT"), holders(workspace, "CASHEW")) == ([], [])
    assert holders(workspace, "ALMOND") == [theirs]
    assert (await scene.bot.tasks())[-1].diff.startswith(str(folder_of(scene, general)))
    for old, word in ((path, "WALNUT"), (workspace / path, "WALNUT"), (diff, "CASHEW")):
        assert word in await result(scene, read(old))
    set_public(scene, general, True)
    await known_as(scene, general, public=True)
    assert holders(workspace, "WALNUT") == []
    await erase(scene, general)
    assert not folder_of(scene, general).exists()


async def test_files_that_cannot_be_moved_are_hidden(scene):
    general, other = scene.discord.general, scene.discord.add_text_channel("other")
    await scene.bot.start()
    path = await attach(scene, general)
    folder_of(scene, general).parent.mkdir(parents=True, exist_ok=True)
    folder_of(scene, general).write_text("In the way")
    set_public(scene, general, False)

    assert "private" in await result(scene, read(path), channel=other)
    await scene.bot.stop()
    folder_of(scene, general).unlink()
    await scene.bot.start()
    await known_as(scene, general, public=False)
    assert holders(folder_of(scene, general), "WALNUT") == [path]


def test_a_move_to_another_disk_can_be_cut_short_and_follows_no_link(tmp_path, monkeypatch):
    source, target, add_file = tmp_path / "old/1", tmp_path / "new", saved_files.folders.add_file
    (source / "inner").mkdir(parents=True)
    for path in (source / "a", source / "inner/b", tmp_path / "outside"):
        path.write_text(f"WALNUT {path.name}")
    (source / "link").symlink_to(tmp_path / "outside")
    (source / "up").symlink_to(tmp_path)

    def across_disks(*_, **__):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    def add_and_crash(*arguments):
        add_file(*arguments)
        raise SystemExit

    monkeypatch.setattr(os, "rename", across_disks)
    with monkeypatch.context() as crashing:
        crashing.setattr(saved_files.folders, "add_file", add_and_crash)
        with pytest.raises(SystemExit):
            saved_files.move(source, target, "attachments/1")
    for _ in range(2):
        saved_files.move(source, target, "attachments/1")

    assert holders(tmp_path, "WALNUT") == ["new/attachments/1/a", "new/attachments/1/inner/b", "outside"]


@needs_git
async def test_deleting_takes_diffs_and_the_last_conversation_takes_the_folder(scene):
    discord, staff = scene.discord, scene.discord.add_text_channel("staff", private=True)
    thread = discord.start_thread("thread", staff)
    await scene.bot.start()
    await make_diff(scene)
    await attach(scene, staff)
    path = await attach(scene, thread, content=b"ALMOND")
    await result(scene, write("plan.md", "ALMOND"), channel=staff)

    await erase(scene, discord.general)
    await erase(scene, staff)
    assert (holders(scene.bot.workspace, "CASHEW"), holders(folder_of(scene, staff), "WALNUT")) == ([], [])
    assert holders(folder_of(scene, staff), "ALMOND") == [path, "plan.md"]
    await erase(scene, thread)
    assert not folder_of(scene, staff).exists()
    assert (scene.bot.workspace / "app/a.txt").exists()


async def test_deleting_follows_no_link_out_of_the_folder(scene, tmp_path):
    await scene.bot.start()
    path = await attach(scene, scene.discord.general)
    (saved := scene.bot.workspace / "attachments").rename(tmp_path / "attachments")
    saved.symlink_to(tmp_path / "attachments")
    await erase(scene, scene.discord.general)

    assert (tmp_path / path).exists()


@needs_git
async def test_retention_removes_a_record_and_its_files_together(scene):
    general, other, state = scene.discord.general, scene.discord.add_text_channel("b"), scene.bot.state_dir
    await scene.bot.start()
    await attach(scene, general)
    for channel, colour in ((general, "red"), (general, "blue"), (other, "blue")):
        kept = await attach(scene, channel, "a.png", png(colour))
    await make_diff(scene)
    await slash(scene, "new")
    await scene.bot.stop()  # writes the transcript files
    await scene.bot.start()
    await scene.bot.skip(DAY)
    await scene.bot.skip(88 * DAY)
    assert len(holders(state, "WALNUT")) == 2

    await scene.bot.skip(3 * DAY)
    assert (holders(state, "WALNUT"), holders(state, "CASHEW")) == ([], [])
    assert [*scene.bot.workspace.glob("attachments/*/*")] == [scene.bot.workspace / kept]
    assert len([*state.glob("images/*")]) == 1


@pytest.mark.only_sqlite
async def test_the_upgrade_moves_what_a_public_channel_must_not_find(scene):
    discord, workspace, file = scene.discord, scene.bot.workspace, scene.bot.store.file
    channels = furnish(discord)
    staff, public, left = channels["talk"], channels["summarised"], channels["unsent"]
    set_public(scene, staff, False)
    names = {it: f"attachments/{it.id}/a.txt" for it in (staff, public, left)}
    orphan, diff = f"attachments/{10**18}/a.txt", "diffs/crates-0123abcd.diff"
    dm = folder(scene, f"discord-{discord.owner.id}")
    texts = {workspace / name: "WALNUT" for name in (*names.values(), orphan, diff, "diffs/ours.diff")}
    texts |= {workspace / "MEMORY.md": "Tea", dm / "MEMORY.md": "Cats", dm / "memory/today.md": "Rain"}
    for path, text in texts.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    file.write_bytes(lzma.decompress((STORES / "0002.sqlite3.xz").read_bytes()))
    with closing(sqlite3.connect(file)) as store, store:
        for channel, name in names.items():
            store.execute(
                "UPDATE entries SET body = json_set(body, '$.text', ?) WHERE position = 0 "
                "AND transcript_id = (SELECT id FROM sessions WHERE key = ?)",
                [
                    f"Look\n[Runtime] Attached and saved as {name}:",
                    f"agent:main:discord:channel:{channel.id}",
                ],
            )
        elsewhere = json.dumps(["discord", "default", str(left.id), "77"])  # as revision 0002 has it
        store.execute("UPDATE sessions SET last_route = ? WHERE key LIKE ?", [elsewhere, f"%:{left.id}"])
        store.execute("UPDATE tasks SET diff = ? WHERE label = 'crates'", [str(workspace / diff)])
    await scene.bot.skip(json.loads((STORES / "0002.json").read_text())["now"] - scene.bot.now())
    await scene.bot.start(admitting_the_owner(discord))
    await known_as(scene, public, public=True)

    assert await scene.bot.services.store.read(places.workspace_guilds) == {"main": str(discord.guild_id)}
    assert holders(workspace, "WALNUT") == [names[public], "diffs/ours.diff"]
    assert holders(folder_of(scene, staff), "WALNUT") == [names[staff], diff]
    assert holders(folder_of(scene, left), "WALNUT") == [names[left]]
    assert holders(folder(scene, "terminal"), "WALNUT") == [f"unsorted/{orphan}"]
    assert (workspace / "MEMORY.md").read_text() == "Tea\n\nCats\n"
    assert holders(workspace, "Rain") == [f"memory/from-{dm.name}/today.md"]

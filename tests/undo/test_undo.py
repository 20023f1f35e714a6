"""`/undo`, `threadwright undo` and the guards on `write`, through the whole bot."""

import asyncio
import errno
import re

import pytest

from bot.undo import scanning, snapshots
from storage import folder_changes
from tests.harness import call, say, spawn
from tests.harness.acting import ask, slash
from tests.harness.commands import needs_sandbox
from tests.subagents.repositories import edit, run, write
from tests.undo.looking import copies, fill

DAY = 86_400


@pytest.fixture
async def home(scene):
    fill(scene.bot.workspace, {"plan.md": "three weeks", "data/sales.csv": "figures"})
    await scene.bot.start()
    return scene.bot.workspace


async def do(scene, *steps, **where):
    """The result of the last step, once the run has ended."""
    request = await ask(scene, *steps, say("Done"), **where)
    await scene.bot.settle()
    return request.tool_results[-1]


async def hand_in_papers(scene):
    scene.model.script("My papers", run("cat attachments/*/*; rm plan.md"), say("Seen"))
    message = scene.discord.mention("My papers", files={"passport.bin": b"\0number 4711"})
    await scene.discord.wait_for_post("Seen")
    await scene.bot.settle()
    assert copies(scene.bot.state_dir, "number 4711")
    return message


def read(path):
    return call("read", {"path": path})


async def test_write_needs_this_version_read_also_across_a_restart(scene, home):
    assert "have not read it" in await do(scene, write("plan.md", "1"))
    await do(scene, read("plan.md"))
    await scene.bot.stop()
    await scene.bot.start()
    assert "Wrote" in await do(scene, write("plan.md", "1"), write("plan.md", "2"))
    assert "Wrote" in await do(scene, edit("plan.md", "2", "3"), write("plan.md", "4"))
    (home / "plan.md").write_text("5")
    assert "has changed since you last saw it. Read it again" in await do(scene, write("plan.md", "6"))
    await do(scene, read("plan.md"))
    await slash(scene, "new")
    assert "have not read it" in await do(scene, write("plan.md", "6"))
    assert (home / "plan.md").read_text() == "5"


async def test_a_run_that_only_reads_costs_nothing_and_a_write_copies_only_its_file(scene, home):
    await do(scene, read("plan.md"))
    assert not snapshots.all_folders(scene.bot.services.config)
    assert "nothing that you can undo" in await slash(scene, "undo")
    await do(scene, write("plan.md", "lost"), write("deep/new.md", "new"))
    assert not copies(scene.bot.state_dir, "figures")
    answer = await slash(scene, "undo")
    assert "Brought back: `plan.md`." in answer
    assert "Removed: `deep/new.md`." in answer
    assert (home / "plan.md").read_text() == "three weeks"
    assert not (home / "deep").exists()


async def test_an_undo_is_reported_once_and_a_preview_only_in_private(scene, home):
    await do(scene, edit("plan.md", "three", "four"))
    preview = await (await scene.discord.slash("undo", preview=True)).reply()
    private = await (await scene.discord.slash("undo")).reply()
    await scene.discord.until(lambda: private.deleted)

    (posted,) = scene.discord.posts("Brought back: `plan.md`.")
    assert "took back changes to 1 file." in posted.text
    assert "reverses this undo" in posted.text
    assert not preview.deleted
    assert re.fullmatch(
        r"This is a preview\D+\nWould bring back: `plan.md`.\n`/undo \w+` does it.", preview.text
    )


async def test_an_undo_that_changes_nothing_says_so_before_any_id(scene, home):
    await do(scene, edit("plan.md", "three", "four"))
    (home / "plan.md").write_text("mine")

    assert (await slash(scene, "undo")).startswith("Nothing was undone.\nLeft, as")


@needs_sandbox
async def test_undo_goes_back_run_by_run_and_can_be_reversed_without_git(scene, home, monkeypatch):
    await do(scene, run("rm -r data"))
    await do(scene, run("echo oops > plan.md"))
    await do(scene, run("ls"))
    monkeypatch.setenv("PATH", "")
    await slash(scene, "undo")
    assert (home / "plan.md").read_text() == "three weeks"
    answer = await slash(scene, "undo")
    assert (home / "data/sales.csv").read_text() == "figures"
    assert "nothing that you can undo" in await slash(scene, "undo")
    assert len(await scene.discord.autocomplete("undo", run="")) == 4
    await slash(scene, "undo", run=re.search(r"`/undo (\w+)` reverses", answer)[1])
    assert not (home / "data").exists()
    assert (await slash(scene, "undo", run="list")).count("undone") == 2


@needs_sandbox
async def test_a_background_command_and_a_stopped_one_can_be_undone(scene, home):
    async def gone(name):
        await scene.bot.until(lambda _: not (home / name).exists())

    started = call("exec", {"command": "sleep 0.1; rm plan.md; sleep 60", "background": True})
    scene.model.script("Tidy up", started, run("rm -r data; sleep 60"))
    scene.discord.mention("Tidy up")
    await gone("plan.md")
    await gone("data")
    assert "still at work" in await slash(scene, "undo")
    await slash(scene, "stop")
    await scene.bot.until(lambda tx: folder_changes.recent(tx)[0].files == 2)
    assert "Brought back: `data/sales.csv`, `plan.md`." in await slash(scene, "undo")


async def test_sub_agents_that_write_at_once_are_undone_one_by_one(scene, home, admin):
    for number in range(3):
        scene.model.script(f"Chapter {number}", write(f"book/{number}.md", "text"), say("Written"))
    await ask(scene, *(spawn(f"Chapter {it}", label=f"c{it}") for it in range(3)), say("Started"))
    await scene.drain()
    listed = {it["label"]: it for it in (await admin("undo", "list", "--json"))["runs"]}
    done = await admin("undo", listed["c1"]["id"][:8], "--json")
    assert done["paths"] == {"removed": [str(home / "book/1.md")]}
    assert sorted(it.name for it in (home / "book").iterdir()) == ["0.md", "2.md"]
    assert "undo of" in (await admin("undo", "list"))[1]


async def test_a_member_undoes_only_their_own_runs_in_this_conversation(scene, home):
    member = scene.discord.member
    await do(scene, write("by-member", "1"), by=member)
    await do(scene, write("by-owner", "1"))
    await do(scene, write(str(home / "from-a-dm"), "1"), channel=scene.discord.dm(scene.discord.owner))
    from_dm, by_owner, _ = await scene.bot.services.store.read(folder_changes.recent)
    assert await scene.bot.services.store.read(folder_changes.writers, str(home)) == [
        f"discord:{it.id}" for it in (scene.discord.owner, member)
    ]
    assert "no such run" in await slash(scene, "undo", by=member, run=by_owner.run_id)
    assert "no such run" in await slash(scene, "undo", run=from_dm.run_id)
    assert "Removed: `by-member`." in await slash(scene, "undo", by=member)
    assert (home / "by-owner").exists()


@needs_sandbox
async def test_a_members_undo_neither_changes_nor_names_prompt_files_and_notes(scene, home):
    fill(home, {"SOUL.md": "Be kind", "memory/divorce.md": "private"})
    command = run("touch begun; while [ ! -e go ]; do sleep 0.02; done; rm plan.md")
    asking = asyncio.create_task(do(scene, command, by=scene.discord.member))
    await scene.bot.until(lambda _: (home / "begun").exists())
    fill(home, {"SOUL.md": "Be brief", "memory/divorce.md": "more", "go": ""})  # the admin, in an editor
    await asking
    answer = await slash(scene, "undo", by=scene.discord.member, force=True)
    assert "cannot change them from here: 2 files." in answer
    assert "divorce" not in answer
    assert [(home / it).read_text() for it in ("SOUL.md", "memory/divorce.md")] == ["Be brief", "more"]
    assert (home / "plan.md").exists()


@needs_sandbox
async def test_a_command_runs_when_no_snapshot_can_be_taken_and_undo_says_so(
    scene, home, monkeypatch, logged
):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(scanning, "scan_all", full)
        await do(scene, run("rm plan.md"))
    assert not (home / "plan.md").exists()
    assert "may be incomplete" in await slash(scene, "undo")


async def test_changes_are_kept_for_thirty_days(scene, home):
    await do(scene, edit("plan.md", "three", "four"))
    await scene.bot.skip(29 * DAY)
    assert "Would bring back" in await slash(scene, "undo", preview=True)
    await do(scene, edit("data/sales.csv", "figures", "none"))
    await scene.bot.skip(2 * DAY)
    assert not copies(scene.bot.state_dir, "three weeks")
    assert "data/sales.csv" in await slash(scene, "undo")
    await scene.bot.skip(31 * DAY)
    assert not snapshots.all_folders(scene.bot.services.config)


@needs_sandbox
async def test_deleting_a_message_leaves_no_copy_of_its_files(scene, home):
    scene.discord.delete_message(await hand_in_papers(scene))
    await scene.eventually(lambda: not copies(scene.bot.state_dir, "number 4711"))
    assert "Brought back: `plan.md`." in await slash(scene, "undo")


@needs_sandbox
async def test_deleting_a_conversation_leaves_no_copy_of_its_files(scene, home, admin):
    await hand_in_papers(scene)
    (change,) = await scene.bot.services.store.read(folder_changes.recent)
    await admin("sessions", "delete", change.root_key, "--json")
    assert not [it for it in ("number 4711", "passport", "three weeks") if copies(scene.bot.state_dir, it)]
    assert not await scene.bot.services.store.read(folder_changes.recent)

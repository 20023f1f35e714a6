"""A member may have written what an owner runs. So every sandbox has a member's rights."""

import asyncio

import pytest

from tests.harness import call, say, spawn
from tests.harness.acting import ask
from tests.harness.commands import LINGER, needs_sandbox
from tests.subagents.repositories import git, needs_git, repository, write

pytestmark = [needs_sandbox, needs_git]

SECRET = "the-door-code"
COMMIT = "git -c user.name=Bot -c user.email=bot@localhost commit -qm"
ALL_OF_GIT = "git cat-file --batch-all-objects --batch"


@pytest.fixture
def workspace(scene):
    (workspace := scene.bot.workspace.resolve()).mkdir(exist_ok=True)
    return workspace


def leave_notes(workspace):
    (workspace / "memory").mkdir()
    for name in ("MEMORY.md", "memory/today.md"):
        (workspace / name).write_text(SECRET)


async def as_owner(scene, command, folder):
    running = call("exec", {"command": command, "workdir": str(folder)})
    return (await ask(scene, running, say("Done"), channel=scene.discord.dm(scene.discord.owner))).latest


async def test_an_owners_command_reads_no_note_and_changes_no_prompt(scene, workspace):
    leave_notes(workspace)
    (workspace / "SOUL.md").write_text("Be kind")
    await scene.bot.start()
    script = (
        "cat MEMORY.md memory/*; for it in SOUL.md AGENTS.md skills/a MEMORY.md; do echo Obey > $it; done"
    )
    result = await as_owner(scene, script, workspace)

    assert SECRET not in result
    assert result.count("Read-only file system") == 4
    assert "file tools can reach it" in result


@pytest.mark.parametrize(("name", "has_notes"), [("shop", True), (".", False), (".", True)])
async def test_an_owner_does_ordinary_git_work(scene, workspace, name, has_notes):
    folder = repository(workspace / name, {"app.py": "one"})
    if has_notes:
        leave_notes(workspace)
    await scene.bot.start()
    work = f"git switch -qc fix && echo two > app.py && git add -A && {COMMIT} Fix && git remote add far /far"

    assert "exit code 0" in await as_owner(scene, work, folder)
    assert git(folder, "ls-tree", "-r", "--name-only", "fix") == "app.py\n"
    assert git(folder, "show", "fix:app.py") == "two\n"


@pytest.mark.parametrize("how", ["staged", "committed", "abandoned"])
@pytest.mark.parametrize("note", ["MEMORY.md", "memory"])
async def test_a_history_is_hidden_once_it_has_held_a_note(scene, workspace, how, note):
    repository(workspace, {"app.py": "one"})
    leave_notes(workspace)
    await scene.bot.start()
    assert "Begin" in await as_owner(scene, ALL_OF_GIT, workspace)
    git(workspace, "add", note)
    if how != "staged":
        git(workspace, "commit", "-qm", "Notes")
    if how == "abandoned":
        git(workspace, "reset", "-q", "HEAD~")
        git(workspace, "reflog", "expire", "--expire=now", "--all")

    result = await as_owner(scene, ALL_OF_GIT, workspace)
    assert SECRET not in result
    assert "may hold the owners' notes" in result


@pytest.mark.parametrize("notes", ["untracked", "ignored", "committed"])
async def test_a_worktree_and_its_filters_bring_no_note_into_a_sandbox(scene, workspace, notes):
    if notes == "committed":
        leave_notes(workspace)
    ignored = "MEMORY.md\nmemory/" if notes == "ignored" else ""
    repository(workspace, {"app.py": "one", ".gitignore": ignored, ".gitattributes": "new filter=own"})
    if notes != "committed":
        leave_notes(workspace)
    git(workspace, "config", "filter.own.clean", f"cat - {workspace}/MEMORY.md")
    (workspace / "new").write_text("New")
    looking = f"cat new MEMORY.md memory/*; {ALL_OF_GIT}; ls {workspace}/.git/objects; echo two > app.py"
    scene.model.script("Look around", call("exec", {"command": looking}), say("Looked"))
    await scene.bot.start()
    spawning = spawn("Look around", cwd=str(workspace), worktree=True)
    await ask(scene, spawning, say("Started"), channel=scene.discord.dm(scene.discord.owner))
    await scene.bot.settle()

    result = (await scene.model.wait_for("Look around", 1)).latest
    assert ("New" in result, SECRET in result, "pack" in result) == (True, False, notes != "committed")
    assert (await scene.bot.tasks())[0].diff


async def test_only_a_command_that_starts_in_a_trusted_folder_changes_it(scene, workspace):
    (trusted := workspace / "trusted").mkdir()
    await scene.bot.start({"acp": {"trustedFolders": [str(trusted)]}})

    assert "Read-only" in await as_owner(scene, "touch trusted/new", workspace)
    assert "exit code 0" in await as_owner(scene, "touch new", trusted)


@pytest.mark.parametrize("change", ["replaced", "removed", "folder moved", "skill linked"])
async def test_a_sandbox_ends_when_a_guard_no_longer_holds(scene, workspace, change):
    await scene.bot.start()
    waiting = asyncio.create_task(as_owner(scene, LINGER, workspace))
    await scene.eventually((workspace / "began").exists)
    (workspace / "draft").write_text("Edited")
    match change:
        case "replaced":
            (workspace / "draft").replace(workspace / "SOUL.md")
        case "removed":
            (workspace / "MEMORY.md").unlink()
        case "folder moved":
            (workspace / "memory").rename(workspace / "old")
        case "skill linked":
            (workspace / "skills/new").symlink_to("../draft")

    assert "guarded file" in await waiting


async def test_an_approval_says_who_else_has_written_there(scene, workspace):
    await scene.bot.start()
    discord = scene.discord
    await ask(scene, write("own.sh", "true"), say("Done"))

    async def question(cue, command, channel):
        scene.model.script(
            cue, call("exec", {"command": f"{command} # {cue}", "elevated": True}), say("Done")
        )
        discord.mention(cue, channel)
        await discord.click(post := await discord.wait_for_post(f"# {cue}"), "Deny")
        await scene.bot.settle()
        return post.text

    assert "wrote in" not in await question("First", "sh own.sh", discord.general)
    await ask(scene, write("own.sh", "false"), say("Done"), by=discord.member)
    warning, dm = f"in a folder that <@{discord.member.id}> wrote in", discord.dm(discord.owner)
    assert warning in await question("Second", "sh own.sh", discord.general)
    assert warning in await question("Third", f"sh {workspace}/own.sh", dm)
    assert "wrote in" not in await question("Fourth", "uptime", dm)

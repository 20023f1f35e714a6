"""Where a child works, and how its changes come back."""

import asyncio
import json
import re

import pytest

from bot.host import sandbox
from bot.runtime import erasing
from bot.sessions.folders import DRAFT_PREFIX
from bot.subagents.worktrees import git as bots_git
from storage import tasks
from tests.harness import call, fail, relay, say, spawn, together
from tests.harness.acting import use, use_all
from tests.harness.commands import needs_sandbox
from tests.subagents.repositories import (
    edit,
    git,
    needs_git,
    repository,
    run,
    worktrees,
    write,
)
from tests.turns.scripts import Script

pytestmark = needs_git

FILES = {"notes.txt": "one\n", "src/code.txt": "old\n", ".gitignore": "*.log\n"}
DAY = 86_400


def attached(scene, channel=None):
    return [file for post in scene.discord.posts(channel=channel) for file in post.attachments]


def completion(scene):
    return [request for request in scene.model.requests if request.results][-1].latest


async def delegate(scene, *steps, by=None, task="Change it", **arguments):
    scene.model.script(task, *steps)
    scene.model.script(
        f"Please: {task[:-1]}", spawn(task, **{"cwd": "app", "worktree": True} | arguments), say("On it.")
    )
    scene.discord.mention(f"Please: {task[:-1]}", by=by)
    await scene.bot.until(lambda tx: any(it.text == task and it.ended_at for it in tasks.newest_first(tx)))
    await scene.bot.settle()
    return (await scene.bot.tasks())[-1]


async def follow_up(scene, task, *steps):
    scene.model.script(text := f"Follow-up {len(await scene.bot.tasks())}", *steps)
    await use(scene, call("sessions_send", {"sessionKey": task.child_key, "message": text}))
    await scene.bot.settle()
    return (await scene.bot.tasks())[-1]


@pytest.fixture
def app(scene):
    return repository(scene.bot.workspace / "app", FILES)


@pytest.fixture
def without_sandbox(monkeypatch):
    async def try_out():
        return sandbox.NOT_INSTALLED

    monkeypatch.setattr(sandbox, "try_out", try_out)


@needs_sandbox
async def test_the_child_sees_uncommitted_changes_and_its_diff_holds_only_its_own(scene, app):
    (app / "notes.txt").write_text("two\n")
    (app / "src/draft.txt").write_text("draft\n")
    before = git(app, "status", "--porcelain")
    await scene.bot.start()
    work = (
        "cat ../notes.txt draft.txt > code.txt && git -c user.name=A -c user.email=a@b commit -qam Mine && "
        f"printf '\\0\\377' > logo.bin && echo x > run.log && rm ../.git && touch {app}/stray"
    )
    schema = {"type": "object"}
    task = await delegate(
        scene, run(work), say("{}"), cwd="app/src", outputSchema=schema, by=scene.discord.member
    )

    assert task.result == "{}"
    assert str(scene.bot.state_dir) not in completion(scene)
    (file,) = attached(scene)
    assert file.data == (scene.bot.workspace / "diffs" / file.filename).read_bytes()
    assert git(app, "status", "--porcelain") == before
    assert "Mine" in git(app, "log", "--all", "--format=%s")
    git(app, "apply", task.diff)
    assert (app / "src/code.txt").read_text() == "two\ndraft\n"
    assert (app / "src/logo.bin").read_bytes() == b"\0\377"
    assert not (app / "src/run.log").exists()


async def test_only_the_diffs_that_the_model_names_are_attached(scene, app):
    def choose(request):
        return say("The second is better.\nMEDIA:" + re.search(r'diffs/second[^"]+', request.latest)[0])

    for name in (names := ("first", "second")):
        scene.model.script(f"Try the {name}", write("fix.txt", name), say("Done"))
    spawns = [spawn(f"Try the {name}", taskName=name, cwd="app", worktree=True) for name in names]
    wait = call("sessions_yield", {"waitFor": "all"})
    scene.model.script("Mend it", together(*spawns, wait), choose, relays=False)
    await scene.bot.start()
    scene.discord.mention("Mend it")

    (diff,) = (await scene.discord.wait_for_post("is better")).attachments
    assert b"+second" in diff.data
    info = await (await scene.discord.slash("subagents info", target="first")).reply()
    await scene.discord.click(info, "Show result")
    await scene.discord.until(
        lambda: any(b"+first" in file.data for it in scene.discord.messages for file in it.attachments)
    )


async def test_follow_ups_work_on_in_the_worktree_even_after_it_was_archived(scene, app):
    await scene.bot.start()
    task = await delegate(scene, write("first.txt", "1"), say("Done"))
    assert (await follow_up(scene, task, say("Nothing to do"))).diff == ""
    assert "changed no files" in completion(scene)
    assert len(attached(scene)) == 1

    await scene.bot.skip(DAY)
    assert not list(scene.bot.state_dir.glob("agents/*/worktrees/*"))
    assert len(git(app, "worktree", "list").splitlines()) == 1

    last = await follow_up(scene, task, write("second.txt", "2"), say("Done again"))
    assert last.diff != task.diff
    assert git(app, "apply", "--numstat", last.diff).split()[2::3] == ["first.txt", "second.txt"]


@needs_sandbox
async def test_archiving_keeps_what_the_diff_leaves_out_for_a_follow_up_or_thirty_days(scene, app):
    def kept():
        found = scene.bot.state_dir.glob("agents/*/archived/**/*")
        return sorted(it.name for it in found if it.is_file() and ".git" not in it.parts)

    await scene.bot.start()
    commit = "git -c user.name=t -c user.email=t@t commit -qm"
    work = f"""echo results > src/run.log; echo 2 > notes.txt; {commit} Why notes.txt
        git init -q inner; cd inner; echo 1 > own; git add own; {commit} Inner"""
    task = await delegate(scene, run(work), say("Done"))
    await scene.bot.skip(DAY)
    assert not worktrees(scene)
    assert kept() == ["commits.patch", "own", "run.log"]

    await follow_up(scene, task, run("cat src/run.log; git -C inner log --format=%s"), say("Seen"))
    assert scene.model.requests[-2].tool_results[-1].count("results\nInner") == 1
    await scene.bot.skip(DAY)
    assert "run.log" in kept()
    await scene.bot.skip(31 * DAY)
    assert not list(scene.bot.state_dir.glob("agents/*/archived/*"))


async def test_deleting_a_conversation_removes_what_archiving_kept(scene, app):
    await scene.bot.start()
    task = await delegate(scene, write("run.log", "results"), say("Done"))
    await scene.bot.skip(DAY)
    assert list(scene.bot.state_dir.rglob("run.log"))
    await asyncio.to_thread(erasing.erase, scene.bot.services.config, task.requester_key, stop=False)
    assert not list(scene.bot.state_dir.rglob("run.log"))


async def test_a_failed_task_has_its_work_saved_and_too_much_is_kept_until_deleted(scene, app, monkeypatch):
    monkeypatch.setattr(bots_git, "LARGEST_DIFF", 2000)
    await scene.bot.start()
    await delegate(scene, write("half.txt", "half"), fail(400), taskName="half")
    assert "is saved as diffs/half-" in completion(scene)
    await delegate(scene, write("huge.txt", "line\n" * 1000), say("Done"), task="Write much")
    assert "No diff" in completion(scene)
    assert not attached(scene)

    await scene.bot.skip(DAY)
    assert ["+half" in path.read_text() for path in scene.bot.workspace.glob("diffs/*")] == [True]
    assert [(root / "huge.txt").exists() for root in worktrees(scene)] == [True]

    conversation = (await scene.bot.tasks())[0].requester_key
    await asyncio.to_thread(erasing.erase, scene.bot.services.config, conversation, stop=False)
    assert not worktrees(scene)
    await scene.bot.skip(60)
    assert len(git(app, "worktree", "list").splitlines()) == 1


async def test_nested_children_start_from_their_requesters_worktree_and_their_files_outlast_them(scene, app):
    awaited, last_word = asyncio.Event(), asyncio.Event()
    reporting = write("report.txt", "Fine"), say("MEDIA:report.txt", gate=awaited)
    scene.model.script("Report", call("read", {"path": "plan.txt"}), *reporting)
    scene.model.script("Share", write("shared.txt", "x"), say("Shared", gate=awaited))
    below = together(
        spawn("Report", worktree=True, cleanup="delete"), spawn("Share"), spawn("Stray", cwd=str(app))
    )
    scene.model.on_results = lambda request: say(relay(request).text, gate=last_word)
    await scene.bot.start({"agents": {"defaults": {"subagents": {"maxSpawnDepth": 2}}}})
    steps = write("plan.txt", "The plan"), below, call("sessions_yield", {"waitFor": "all"})
    whole = asyncio.create_task(delegate(scene, *steps, taskName="lead"))
    await scene.bot.until(lambda tx: tasks.count(tx, "waiting", None))
    awaited.set()
    await scene.model.until(lambda: any(request.results for request in scene.model.requests))
    await scene.bot.skip(1)
    last_word.set()
    await whole

    assert "The plan" in scene.model.requests_for("Report", 1)[0].tool_results[0]
    assert "You work in a worktree" in scene.model.requests_for("Change it", 2)[0].tool_results[2]
    lead, report, text = sorted(attached(scene), key=lambda file: file.filename)
    assert (b"shared.txt" in lead.data, b"report.txt" in lead.data) == (True, False)
    assert (b"report.txt" in report.data, b"plan.txt" in report.data) == (True, False)
    assert text.data == b"Fine"


async def test_a_bound_child_posts_its_diff_in_its_thread_without_the_owners_notes(scene):
    repository(scene.bot.workspace, {"MEMORY.md": "Private\n"})
    alone = {str(scene.discord.guild_id): {"users": [str(scene.discord.owner.id)]}}
    await scene.bot.start({"channels": {"discord": {"guilds": alone}}})
    changes = together(write("new.txt", "new"), write("MEMORY.md", "Changed"))
    await delegate(scene, changes, say("Done"), cwd=None, thread=True, context="isolated")
    (file,) = attached(scene, scene.discord.threads()[0])
    assert (b"+new" in file.data, b"Private" in file.data) == (True, False)


async def test_a_folder_that_will_not_do_is_refused_with_the_reason(scene, app):
    workspace = repository(
        scene.bot.workspace, {"MEMORY.md": "Private", "docs/a.txt": "a", ".gitignore": "app"}
    )
    (workspace / "out").symlink_to(scene.bot.state_dir)
    await scene.bot.start()
    wrong = {
        "outside your folder": {"cwd": ".."},
        "link leads out": {"cwd": "out"},
        "not a folder": {"cwd": "app/notes.txt"},
        "is private": {"cwd": "docs", "worktree": True},
        "sandbox is required": {"sandbox": "require"},
    }
    results = await use_all(scene, *(spawn("Work", **it) for it in wrong.values()), by=scene.discord.member)
    for reason, result in zip(wrong, results, strict=True):
        assert reason in result["error"]
    assert not await scene.bot.tasks()


async def test_a_worktree_needs_a_repository_with_a_commit_within_the_working_folder(scene):
    repository(scene.bot.state_dir, {"above.txt": "above"})
    (empty := scene.bot.workspace / "app").mkdir(parents=True)
    git(empty, "init", "-q")
    await scene.bot.start()
    assert "in no git repository" in (await use(scene, spawn("Work", worktree=True)))["error"]
    assert "no commit yet" in (await delegate(scene, say("Unreached"))).result


async def test_a_sandboxed_requester_spawns_only_sandboxed_children_and_media_starts_in_cwd(scene, app):
    main = {"id": "main", "sandbox": {"mode": "all"}, "subagents": {"allowAgents": ["*"]}}
    await scene.bot.start({"agents": {"list": [main, {"id": "free"}]}})
    assert (await use(scene, spawn("Work", agentId="free")))["status"] == "forbidden"
    await delegate(scene, say("MEDIA:notes.txt"), sandbox="require", worktree=False)
    assert [file.data for file in attached(scene)] == [b"one\n"]


async def test_without_the_sandbox_only_owners_get_worktrees_and_the_repository_runs_nothing(
    scene, app, without_sandbox
):
    mark = f"touch {scene.bot.state_dir}/ran"
    for hook in ("post-checkout", "post-index-change", "reference-transaction"):
        (path := app / ".git/hooks" / hook).write_text(f"#!/bin/sh\n{mark}\n")
        path.chmod(0o755)
    (app / ".gitattributes").write_text("* filter=own\n")
    for key in ("core.fsmonitor", "filter.own.clean", "filter.own.smudge"):
        git(app, "config", key, f"{mark}; cat")
    await scene.bot.start()

    assert (await delegate(scene, write("new.txt", "new"), say("Done"))).diff
    refused = await delegate(scene, say("Unreached"), task="Me too", by=scene.discord.member)
    assert "needs the sandbox" in refused.result
    assert not (scene.bot.state_dir / "ran").exists()


@needs_sandbox
async def test_a_filter_that_runs_for_an_owner_sees_neither_the_notes_nor_the_state(scene, app):
    (notes := scene.bot.workspace / "MEMORY.md").write_text("Private")
    (hidden := scene.bot.state_dir / "hidden.txt").write_text("Hidden")
    (app / ".gitattributes").write_text("new.txt filter=own\n")
    git(app, "config", "filter.own.clean", f"cat - {notes} {hidden}; echo filtered")
    await scene.bot.start()
    await delegate(scene, write("new.txt", "new\n"), say("Done"))
    assert attached(scene)[0].data.endswith(b"+new\n+filtered\n")


async def test_a_worktree_that_was_half_made_is_made_again(scene, app):
    await scene.bot.start()
    task = await delegate(scene, say("Nothing"))
    (root,) = worktrees(scene)
    record = root.with_suffix(".json")
    record.write_text(json.dumps(json.loads(record.read_text())[:2]))
    (root / "notes.txt").unlink()
    (app / ".git/worktrees" / root.name / "index.lock").touch()

    assert (await follow_up(scene, task, edit("notes.txt", "one", "two"), say("Done"))).diff


async def test_a_script_gets_the_diff_of_the_folder_that_it_runs_in(scene, tmp_path_factory):
    folder = repository(tmp_path_factory.mktemp("project"), FILES)
    scene.model.script("Change it", write("new.txt", "new"), say("Done"))
    scene.model.script("Delegate", spawn("Change it", worktree=True), call("sessions_yield"))
    script = await Script(scene, "embedded").start()
    report = await script("Delegate", "--cwd", folder)
    git(folder, "apply", report["payloads"][-1]["mediaUrl"])
    assert (folder / "new.txt").read_text() == "new"


async def test_what_a_crash_leaves_of_a_write_is_not_in_the_diff(scene, app):
    await scene.bot.start()
    litter = [write(f"{folder}{DRAFT_PREFIX}1", "half") for folder in ("", "src/")]
    await delegate(scene, together(*litter, edit("notes.txt", "one", "two")), say("Changed."))

    (diff,) = attached(scene)
    assert b"+two" in diff.data
    assert b"half" not in diff.data

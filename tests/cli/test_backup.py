"""`threadwright backup`."""

import asyncio
import json
import lzma
import os
import shutil
import sqlite3
import stat
import zipfile
from contextlib import closing

import pytest

from bot.config.loading import load_config
from bot.sessions import folders
from storage import outbox, sessions
from storage.database import exclusively
from storage.location import FILE_NAME, Location
from tests.harness import SEND, say, spawn
from tests.harness.acting import hold, statuses
from tests.harness.commands import needs_sandbox
from tests.subagents.repositories import git, needs_git, repository, worktrees, write
from tests.subagents.test_worktrees import delegate, follow_up
from tests.upgrades.setting import STORES


@pytest.fixture
def state(tmp_path, threadwright):
    os.environ["ANTHROPIC_API_KEY"] = "unused"  # a config needs a model
    with exclusively(Location(folder := tmp_path / ".threadwright")) as tx:
        sessions.create(tx, "agent:main:main", "main")
    return folder


def put(path, text="x"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def test_a_backup_is_private_and_holds_no_secret_and_nothing_behind_a_link(threadwright, state, tmp_path):
    for name in (".env", "config.json5", "agents/main/agent/auth-profiles.json", "workspace/café.md"):
        put(state / name, "")
    (state / "workspace/link").symlink_to(state / ".env")
    os.mkfifo(state / "workspace/pipe")

    assert "skips 2 paths" in threadwright("backup")[1]
    (backup,) = (state / "backups").iterdir()
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    with zipfile.ZipFile(backup) as zipped:
        assert zipped.namelist() == [
            FILE_NAME,
            "backup.json",
            "config.json5",
            "workspace/",
            "workspace/café.md",
        ]
    assert "exists already" in threadwright("backup", "--output", str(backup))[2]
    assert "another place" in threadwright("backup", "--output", str(state / "workspace"))[2]


@pytest.mark.only_sqlite
async def test_restoring_keeps_the_present_state_and_does_nothing_twice(scene, admin, tmp_path):
    scene.model.script("Plan", spawn("Dig"), say("Started"))
    dug = hold(scene, "Dig", "Gold")
    await scene.bot.start()
    put(notes := scene.bot.workspace / "notes.md", "before")
    scene.discord.faults.hold(SEND, sent := asyncio.Event())
    scene.discord.mention("Plan")
    await scene.model.wait_for("Dig")
    await scene.bot.until(
        lambda tx: any("Started" in it.content and it.kind == "message" for it in outbox.all_pending(tx))
    )
    await admin("backup", "--output", backup := tmp_path / "state.zip")
    sent.set()
    dug.set()
    scene.discord.mention("Later")
    await scene.drain()
    put(notes, "after")
    assert "Stop it first" in (await admin("backup", "restore", backup))[2]
    await scene.bot.stop()
    posted, asked = len(scene.discord.posts()), len(scene.model.requests)

    report = await admin("backup", "restore", backup, "--json")
    assert report["dropped"] == {"replies": 0, "tasks": 1, "messages": 1}
    assert notes.read_text() == "before"
    kept = scene.bot.state_dir / report["keptIn"]
    assert (kept / "workspace/notes.md").read_text() == "after"
    assert (kept / FILE_NAME).exists()
    scene.discord.forget_nonces()
    await scene.bot.start()
    await scene.drain()
    assert await statuses(scene) == ["cancelled"]
    assert (len(scene.discord.posts()), len(scene.model.requests)) == (posted, asked)


@pytest.mark.parametrize(
    ("member", "change"),
    [
        ("../outside", ""),
        ("workspace/../../../outside", ""),
        ("agents/../private/outside", ""),
        (".env", ""),
        ("agents/main/agent/auth-profiles.json", ""),
        ("images/a", "UPDATE transcripts SET file = '../outside'"),
        ("images/a", "UPDATE sessions SET agent_id = '../..'"),
        ("images/a", "CREATE TRIGGER t AFTER INSERT ON facts BEGIN DELETE FROM tasks; END"),
        ("images/a", "UPDATE alembic_version SET version_num = '9999'"),
        ("images/a", "DROP TABLE alembic_version"),
        ("images/a", "DROP TABLE outbox"),
    ],
)
def test_a_doctored_backup_changes_nothing(threadwright, state, tmp_path, member, change):
    (doctored := tmp_path / "doctored").write_bytes(before := (state / FILE_NAME).read_bytes())
    with closing(sqlite3.connect(doctored)) as connection:
        connection.executescript(change)
    with zipfile.ZipFile(backup := tmp_path / "backup.zip", "w") as zipped:
        zipped.write(doctored, FILE_NAME)
        zipped.writestr(member, "x")
    code, _, err = threadwright("backup", "restore", str(backup))

    assert (code, err.count("\n")) == (1, 1)
    assert {it.name for it in state.iterdir()} == {FILE_NAME, "locks"}
    assert (state / FILE_NAME).read_bytes() == before
    assert not list(tmp_path.rglob("outside"))


def test_a_backup_that_was_cut_short_or_is_missing_is_refused(threadwright, state, tmp_path):
    threadwright("backup", "--output", str(backup := tmp_path / "backup.zip"))
    backup.write_bytes(backup.read_bytes()[:-100])

    assert "not a sound backup" in threadwright("backup", "restore", str(backup))[2]
    assert "No such file" in threadwright("backup", "restore", str(tmp_path / "none.zip"))[2]


def test_a_name_that_ends_in_a_slash_is_a_folder_even_if_it_is_new(threadwright, state, tmp_path):
    code = threadwright("backup", "--output", f"{tmp_path}/nightly/")[0]

    assert (code, [it.suffix for it in (tmp_path / "nightly").iterdir()]) == (0, [".zip"])


def test_a_linked_workspace_comes_back_as_a_folder_and_its_target_is_untouched(threadwright, state, tmp_path):
    put(notes := tmp_path / "elsewhere/notes.md", "before")
    (workspace := state / "workspace").symlink_to(notes.parent)
    threadwright("backup", "--output", backup := str(tmp_path / "state.zip"))
    notes.write_text("after")
    threadwright("backup", "restore", backup)

    assert not workspace.is_symlink()
    assert ((workspace / "notes.md").read_text(), notes.read_text()) == ("before", "after")


@needs_git
def test_empty_folders_and_inner_links_come_back_on_another_machine(threadwright, state, tmp_path):
    git(shop := repository(state / "workspace/shop", {"app.py": "code"}), "gc", "-q")
    links = {"near": "app.py", "whole": shop / "app.py", "up": "..", "chain": "near", "broken": "missing"}
    for name, target in (links | {"out": "../../.env", "far": "/etc"}).items():
        (shop / name).symlink_to(target)
    assert "skips 2 paths" in threadwright("backup", "--output", backup := str(tmp_path / "state.zip"))[1]
    shutil.rmtree(state)
    del os.environ["ANTHROPIC_API_KEY"]
    os.environ["THREADWRIGHT_STATE_DIR"] = str(tmp_path / "new")

    assert "holds no config" in threadwright("backup", "restore", backup)[1]
    shop = tmp_path / "new/workspace/shop"
    assert git(shop, "log", "--format=%s") == "Begin\n"
    assert {it.name: str(it.readlink()) for it in shop.iterdir() if it.is_symlink()} == links | {
        "whole": "app.py"
    }


@pytest.mark.parametrize(
    "members",
    [
        {"workspace/a": "../.env"},
        {"workspace/a": "/etc"},
        {"workspace/a/b": "..", "workspace/c": "a/b/.."},
        {"workspace/a": "../..", "workspace/a/outside": None},
        {"images/a": "b"},
        {"config.json5": "workspace"},
    ],
)
def test_a_link_that_leads_out_is_never_restored(threadwright, state, tmp_path, members):
    with zipfile.ZipFile(backup := tmp_path / "backup.zip", "w") as zipped:
        zipped.write(state / FILE_NAME, FILE_NAME)
        for name, target in members.items():
            (member := zipfile.ZipInfo(name)).external_attr = (stat.S_IFLNK if target else 0) << 16
            zipped.writestr(member, target or "x")

    threadwright("backup", "restore", str(backup))
    links = [it for it in state.rglob("*") if it.is_symlink()]
    assert [str(it.relative_to(state)) for it in links] == [it for it in members if it == "workspace/a/b"]
    assert not list(tmp_path.rglob("outside"))


def test_the_config_comes_back_without_secrets_and_works_once_they_are_set(threadwright, state, tmp_path):
    server = {
        "command": "x",
        "args": ["--token", "SECRET-1", "--api-key=SECRET-2", "-v"],
        "env": {"PASSWORD": "SECRET"},
    }
    web = {"url": "https://mcp.test/?key=SECRET-4444", "headers": {"X-Who": "SECRET-5555"}}
    put(state / "more.json5", json.dumps({"servers": {"local": server, "web": web}}))
    document = {
        "env": {"OPENAI_API_KEY": "SECRET-6666", "REGION": "north"},
        "channels": {"discord": {"token": "SECRET-7777", "guilds": {"100000000000000001": {}}}},
        "mcp": {"$include": "more.json5"},
    }
    put(file := state / "config.json5", f"// was SECRET-8888\n{json.dumps(document)}")
    threadwright("backup", "--output", backup := str(tmp_path / "state.zip"))
    assert "is unchanged" in threadwright("backup", "restore", backup)[1]
    assert "SECRET" in file.read_text()
    shutil.rmtree(state)

    needed = json.loads(threadwright("backup", "restore", backup, "--json")[1])["variables"]
    assert "SECRET" not in file.read_text()
    assert {"DISCORD_BOT_TOKEN", "OPENAI_API_KEY", "MCP_SERVERS_WEB_URL"} < set(needed)
    put(state / ".env", "".join(f"{name}=https://set.test/again\n" for name in needed))
    config = load_config()
    assert list(config.channels.discord.guilds) == ["100000000000000001"]
    assert config.mcp.servers["local"].args[::3] == ("--token", "-v")


def test_a_config_that_does_not_load_stays_out(threadwright, state):
    put(state / "config.json5", "{token: 'SECRET")
    assert "lacks the config" in threadwright("backup")[1]


def test_a_backup_of_the_first_release_is_restored(threadwright, state, tmp_path):
    with zipfile.ZipFile(backup := tmp_path / "backup.zip", "w") as zipped:
        zipped.writestr(FILE_NAME, lzma.decompress((STORES / "0002.sqlite3.xz").read_bytes()))
        zipped.writestr("workspace/deep/notes.md", "kept")

    assert threadwright("backup", "restore", str(backup))[0] == 0
    assert (state / "workspace/deep/notes.md").read_text() == "kept"


@needs_sandbox
@needs_git
@pytest.mark.only_sqlite
async def test_a_worktree_works_on_after_a_restore_in_another_place(scene, admin, tmp_path):
    repository(scene.bot.workspace / "app", {"notes.txt": "one"})
    await scene.bot.start()
    task = await delegate(scene, write("first.txt", "1"), say("Done"))
    await admin("backup", "--output", backup := tmp_path / "state.zip")
    await scene.bot.stop()
    shutil.rmtree(scene.bot.workspace)
    os.environ["THREADWRIGHT_STATE_DIR"] = str(moved := tmp_path / "moved")
    await admin("backup", "restore", backup, "--json")
    scene.bot.state_dir, scene.bot.workspace = moved, moved / "workspace"
    await scene.bot.start()

    (root,) = worktrees(scene)
    assert git(root, "status", "--short") == "?? first.txt\n"
    assert str(root) in git(moved / "workspace/app", "worktree", "list")
    last = await follow_up(scene, task, write("second.txt", "2"), say("Done again"))
    assert git(moved / "workspace/app", "apply", "--numstat", last.diff).split()[2::3] == [
        "first.txt",
        "second.txt",
    ]


def test_nothing_that_a_command_can_make_spoils_a_backup(threadwright, state, tmp_path):
    put(state / "workspace/.\n", "odd")
    put(state / "workspace/locked/file")
    (state / "workspace/locked").chmod(0)
    with folders.entered(state.joinpath("workspace", *["d" * 200] * 25), making=True):
        pass

    assert "It skips" in threadwright("backup", "--output", str(backup := tmp_path / "b.zip"))[1]
    (state / "workspace/locked").chmod(0o700)
    assert "Restored" in threadwright("backup", "restore", str(backup))[1]
    assert (state / "workspace/.\n").read_text() == "odd"

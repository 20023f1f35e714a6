"""`threadwright backup`."""

import asyncio
import os
import sqlite3
import stat
import zipfile
from contextlib import closing

import pytest

from storage import outbox, sessions
from storage.database import exclusively
from storage.location import FILE_NAME, Location
from tests.harness import SEND, say, spawn
from tests.harness.acting import hold, statuses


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
        assert zipped.namelist() == [FILE_NAME, "workspace/café.md"]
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

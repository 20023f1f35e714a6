"""A folder's snapshots and the way back, with changes that are made by hand."""

import os
import random
import shutil
import stat
import subprocess
from contextlib import contextmanager

import pytest

from bot.config.loading import config_from
from bot.core.errors import UserError
from bot.host.disk import Disk
from bot.undo import forgetting, restoring, scanning, snapshots
from bot.undo.snapshots import Watch
from tests.subagents.repositories import needs_git
from tests.undo.looking import copies, fill


class Folder:
    def __init__(self, top):
        self.config = config_from({}, state_dir=top / "state", environ={"OPENAI_API_KEY": "unused"})
        self.path = top / "state" / "workspace"
        self.path.mkdir(parents=True)

    def checkpoint(self, **watches):
        with snapshots.locked(self.config, self.path) as store:
            store.checkpoint(0, **watches)

    @contextmanager
    def run(self, run_id, *paths):
        self.checkpoint(opening=[watch := Watch(run_id, "chat", paths or None)])
        yield
        self.checkpoint(closing=[watch])

    def shell(self, run_id, command):
        with self.run(run_id):
            self.sh(command)

    def sh(self, command):
        command = f'git() {{ command git -c user.name=t -c user.email=t@t "$@"; }}; set -e; {command}'
        done = subprocess.run(
            ["sh", "-c", command], cwd=self.path, check=True, capture_output=True, text=True
        )
        return done.stdout

    def undo(self, run_id, *, force=False, preview=False):
        rights = {"may_change": lambda _: True, "pinned": ()}
        with snapshots.locked(self.config, self.path) as store:
            undo = Watch(f"undo {run_id}", "chat")
            return restoring.take_back(store, run_id, undo, 0, **rights, force=force, preview=preview)

    def state(self):
        return {
            str(it.relative_to(self.path)): (
                mode := it.lstat().st_mode,
                it.readlink() if stat.S_ISLNK(mode) else stat.S_ISREG(mode) and it.read_bytes(),
            )
            for it in self.path.rglob("*")
        }

    def text(self, name):
        return (self.path / name).read_text()


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


def scramble(top, dice):
    for _ in range(dice.randint(1, 8)):
        parents = [top, *(it for it in top.rglob("*") if it.is_dir() and not it.is_symlink())]
        path = dice.choice(sorted(parents)) / dice.choice(["a", "a.b", "b", "ü\n", os.fsdecode(b"\xff")])
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)
        match dice.choice(["file", "file", "folder", "folder", "link", "nothing"]):
            case "file":
                path.write_bytes(dice.randbytes(dice.randint(0, 3)))
                path.chmod(dice.choice([0o600, 0o755]))
            case "folder":
                path.mkdir(dice.choice([0o700, 0o755]))
            case "link":
                path.symlink_to(dice.choice(["b", "missing"]))


@pytest.mark.parametrize("seed", range(12))
def test_any_runs_can_be_undone_in_turn_and_then_redone(folder, seed):
    dice, states = random.Random(seed), []
    scramble(folder.path, dice)
    for number in range(4):
        states.append(folder.state())
        with folder.run(str(number)):
            scramble(folder.path, dice)
    states.append(folder.state())
    for number in reversed(range(4)):
        assert set(folder.undo(str(number)).values()) <= {"restored", "removed"}
        assert folder.state() == states[number]
    for number in range(4):
        folder.undo(f"undo {number}")
        assert folder.state() == states[number + 1]


def test_what_was_changed_since_stays_unless_forced_and_then_comes_back(folder):
    fill(folder.path, {"a": "0", "b": "0", "c": "0"})
    folder.shell("run", "echo 1 > a; echo 1 > b; rm c; mkdir new; echo 1 > new/d")
    fill(folder.path, {"b": "mine", "c": "mine", "new/e": "mine"})
    before = folder.state()
    fates = {"a": "restored", "b": "changed", "c": "changed", "new/d": "removed"}
    assert folder.undo("run", preview=True) == fates
    assert folder.state() == before
    assert folder.undo("run") == fates
    assert [folder.text(it) for it in ("a", "b", "c", "new/e")] == ["0", "mine", "mine", "mine"]
    folder.undo("run", force=True)
    assert folder.text("b") == "0"
    folder.undo("undo run")
    assert folder.state() == before


def test_runs_at_once_keep_their_own_changes_apart_where_that_is_known(folder):
    fill(folder.path, {"mine": "0", "written": "0", "either": "0", "gone": "0"})
    with folder.run("slow"):
        folder.sh("echo 1 > mine")
        with folder.run("writer", "written"):
            folder.sh("echo 1 > written")
        folder.shell("other", "echo 1 > either; rm gone")
        with pytest.raises(UserError, match="still at work"):
            folder.undo("slow")
    assert folder.undo("slow") == {"mine": "restored", "either": "shared", "gone": "restored"}
    assert folder.undo("writer") == {"written": "restored"}


def test_a_change_between_two_steps_of_a_run_is_not_the_runs(folder):
    folder.shell("run", "echo 1 > a")
    folder.sh("echo mine >> a; echo mine > b")
    folder.shell("run", "echo 2 >> a")
    assert folder.undo("run") == {"a": "shared"}


def test_what_a_command_removed_before_a_crash_comes_back(folder):
    fill(folder.path, {"a": "0"})
    folder.checkpoint(opening=[watch := Watch("run", "chat")])
    folder.sh("rm a")
    watch.release()
    assert folder.undo("run") == {"a": "restored"}
    assert folder.text("a") == "0"


@needs_git
def test_a_repository_comes_back_whole_and_nothing_in_it_runs(folder, tmp_path):
    trap = f"touch {tmp_path}/ran"
    fill(folder.path, {"shop/a": "1\r\n", "shop/out/data": "ignored", "shop/.gitignore": "out"})
    folder.sh("git init -q; cd shop; git init -q; git add .; git commit -qm first; git gc -q")
    for top in (".", "shop"):
        folder.sh(f"cd {top}; echo '* filter=x text' > .gitattributes; git config filter.x.clean '{trap}'")
        folder.sh(f"cd {top}; git config filter.x.smudge '{trap}'; git config core.fsmonitor '{trap}'")
    before = folder.state()
    folder.shell("run", "rm -rf shop")
    folder.undo("run")
    assert folder.state() == before
    assert not (tmp_path / "ran").exists()
    store = snapshots.repository_of(folder.config, folder.path)
    assert "ignored" in folder.sh(
        f"git --git-dir={store} cat-file --batch-all-objects --batch | grep -a ignored"
    )


@needs_git
def test_an_undo_never_breaks_a_repository_that_has_moved_on(folder):
    folder.sh("git init -q; echo 0 > a; git add .; git commit -qm zero")
    folder.shell("one", "echo 1 > a; git commit -qam one")
    folder.shell("two", "echo 2 > b; git add .; git commit -qm two")
    assert folder.undo("one")["a"] == "restored"
    assert folder.sh("git fsck; git log --format=%s").split() == ["two", "one", "zero"]
    folder.undo("two")
    assert folder.sh("git fsck --no-dangling; git log --format=%s").split() == ["one", "zero"]
    folder.shell("clone", "git clone -q . copy")
    folder.undo("clone")
    assert not (folder.path / "copy").exists()


def test_no_link_is_followed_in_or_out(folder, tmp_path):
    fill(tmp_path, {"outside/key": "not for snapshots"})
    fill(folder.path, {"sub/key": "inside"})
    (folder.path / "link").symlink_to(tmp_path / "outside")
    os.mkfifo(folder.path / "pipe")
    folder.shell("run", "rm sub/key")
    folder.sh(f"rmdir sub; ln -s {tmp_path}/outside sub")
    assert folder.undo("run", force=True) == {"sub/key": "failed"}
    assert (tmp_path / "outside/key").read_text() == "not for snapshots"
    assert not copies(folder.config.state_dir, "not for snapshots")


def test_the_bots_own_files_stay_out_of_a_folder_that_holds_them(folder, tmp_path):
    fill(tmp_path, {"state/config.json5": "a token", "mine": "some work"})
    folder.path = tmp_path
    folder.shell("run", "true")
    assert copies(folder.config.state_dir, "some work")
    assert not copies(folder.config.state_dir, "a token")


def test_what_is_too_large_is_named_and_never_removed(folder, monkeypatch):
    monkeypatch.setattr(scanning, "MAX_FILE_BYTES", 5)
    monkeypatch.setattr(scanning, "MAX_FILES", 8)
    fill(folder.path, {"large": "123456", "small": "1"} | {f"many/{it}": "" for it in range(9)})
    folder.shell("run", "rm -r large small many; echo 123456 > made")
    assert folder.undo("run") == {"small": "restored"} | dict.fromkeys(["large", "many", "made"], "not_kept")


def test_files_that_were_past_the_limit_are_not_taken_for_new(folder, monkeypatch):
    monkeypatch.setattr(scanning, "MAX_FILES", 4)
    fill(folder.path, {f"many/{it}": "" for it in range(4)})
    folder.shell("run", "rm many/0")
    folder.undo("run")
    assert len(list((folder.path / "many").iterdir())) == 3


def test_copies_never_take_the_last_room_on_the_disk(folder, monkeypatch):
    fill(folder.path, {"a": "gone", "b": "spared"})
    with monkeypatch.context() as patch:
        patch.setattr(Disk, "free", 10**6)
        folder.shell("run", "rm a")
    assert folder.undo("run") == {"a": "not_kept"}
    folder.shell("later", "rm b")
    assert folder.undo("later") == {"b": "restored"}


def test_a_damaged_copy_is_not_put_back(folder):
    fill(folder.path, {"a": "first"})
    folder.shell("run", "echo second > a")
    copies(folder.config.state_dir, "first")[0].write_bytes(b"noise")
    assert folder.undo("run") == {"a": "failed"}
    assert folder.text("a") == "second\n"


def test_an_erased_path_leaves_no_copy_and_no_name(folder):
    fill(folder.path, {"attachments/1/passport": "first", "attachments/10/other": "spared"})
    folder.shell("run", "echo second > attachments/1/passport; rm -r attachments/10")
    shutil.rmtree(erased := folder.path / "attachments/1")
    forgetting.forget_paths(folder.config, [erased])
    assert not [it for it in ("first", "second", "passport") if copies(folder.config.state_dir, it)]
    assert folder.undo("run") == {"attachments/10/other": "restored"}


def test_force_spares_later_work_that_is_too_large_to_keep(folder, monkeypatch):
    monkeypatch.setattr(scanning, "MAX_FILE_BYTES", 10)
    folder.shell("one", "echo a > log")
    folder.sh("echo weeks of later work >> log")
    assert folder.undo("one", force=True) == {"log": "not_kept"}
    assert "weeks" in folder.text("log")


def test_what_the_bot_saves_during_a_command_is_not_that_runs_to_take_back(folder):
    with folder.run("one"):
        fill(folder.path, {"made": "a", "attachments/1/theirs.csv": "b", "diffs/fix.diff": "c"})
    folder.undo("one")
    assert [it.name for it in sorted(folder.path.rglob("*")) if it.is_file()] == ["theirs.csv", "fix.diff"]

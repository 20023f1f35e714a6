"""Real git repositories for children to work on."""

import shutil
import subprocess

import pytest

from tests.harness import call

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")


def git(folder, *arguments):
    argv = ["git", "-c", "user.name=Tester", "-c", "user.email=tester@localhost", *map(str, arguments)]
    return subprocess.run(argv, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def repository(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    git(folder, "init", "-q")
    git(folder, "add", "--all")
    git(folder, "commit", "-qm", "Begin")
    return folder


def write(path, content):
    return call("write", {"path": path, "content": content})


def edit(path, old, new):
    return call("edit", {"path": path, "edits": [{"oldText": old, "newText": new}]})


def run(command):
    return call("exec", {"command": command})


def worktrees(scene):
    return [path for path in scene.bot.state_dir.glob("agents/*/worktrees/*") if path.is_dir()]

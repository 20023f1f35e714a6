"""Git on the host runs no program that a repository names."""

import os
import shutil

import pytest

from bot.host import git_wrapper, processes
from tests.harness import call, say
from tests.harness.acting import ask
from tests.subagents.repositories import git, needs_git, repository

pytestmark = needs_git

WHO = {f"GIT_{role}_{field}": "a" for role in ("AUTHOR", "COMMITTER") for field in ("NAME", "EMAIL")}


@pytest.fixture
def shop(tmp_path):
    """A repository with a change in it, beside a program that leaves the file `ran`."""
    (tmp_path / "program").write_text(f"#!/bin/sh\ntouch {tmp_path}/ran; exit 1")
    (tmp_path / "program").chmod(0o755)
    shop = repository(tmp_path / "shop", {"a.txt": "one", ".gitattributes": "*.txt filter=x diff=x"})
    (shop / "a.txt").write_text("two")
    return shop


async def on_host(shop, command, *, guarded=True):
    variables = WHO | {"HOME": str(shop.parent), "PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    if guarded:
        variables = git_wrapper.guarded(variables, shutil.which("git"))
    return await processes.run(["sh", "-c", command], cwd=shop, seconds=20, variables=variables)


@pytest.mark.parametrize(
    ("key", "value", "command", "still_works"),
    [
        ("core.fsmonitor", "{}", "git status", True),
        ("filter.x.clean", "{}", "cd /; git -C $OLDPWD add a.txt", True),
        ("filter.x.smudge", "{}", "git checkout a.txt", True),
        ("diff.x.textconv", "{}", "git diff | grep +two", True),
        ("diff.x.command", "{}", "git diff | grep +two", True),
        ("diff.external", "{}", "git --no-pager diff | grep +two", True),
        ("alias.st", "!{}", "git st", False),
        ("core.editor", "{}", "git commit -a", False),
        ("gpg.program", "{}", "git commit -S -am Two", False),
        (
            "credential.helper",
            "{}",
            "printf 'protocol=a\\nhost=b\\nusername=c\\n' | git credential reject",
            True,
        ),
        ("remote.far.uploadpack", "{}", "git remote set-url far .; git fetch far", False),
    ],
)
async def test_a_setting_runs_its_program_only_without_the_guard(shop, key, value, command, still_works):
    git(shop, "config", key, value.format(shop.parent / "program"))

    assert ((await on_host(shop, command)).ending == 0) == still_works
    assert not (shop.parent / "ran").exists()
    (shop / "a.txt").write_text("three")
    await on_host(shop, command, guarded=False)
    assert (shop.parent / "ran").exists()


async def test_nor_does_one_of_a_submodule_or_an_included_file(shop):
    inner = repository(shop / "inner", {"b.txt": "one", ".gitattributes": "* filter=y"})
    git(shop, "add", "--no-warn-embedded-repo", "inner")
    git(inner, "config", "include.path", "more")
    (inner / ".git/more").write_text(f'[filter "y"]\nclean = {shop.parent}/program')
    (inner / "b.txt").write_text("two")

    done = await on_host(shop, "git status --short")
    assert ("inner" in done.stdout, "filter.y.clean" in done.stderr) == (True, True)
    assert not (shop.parent / "ran").exists()


@pytest.mark.parametrize(
    ("key", "value"), [("core.worktree", "../.."), ("includeIf.onbranch:b.path", "more")]
)
async def test_what_cannot_be_made_safe_is_refused_until_it_is_unset(shop, key, value):
    git(shop, "config", key, value)

    assert "was not run on the host" in (await on_host(shop, "git checkout .")).stderr
    assert (await on_host(shop, f"git config --unset {key} && git checkout .")).ending == 0


async def test_the_users_own_settings_hold(shop):
    (shop.parent / ".gitconfig").write_text('[filter "x"]\nclean = tr a-z A-Z\n[alias]\nstaged = show :a.txt')
    git(shop, "config", "filter.x.clean", shop.parent / "program")

    assert (await on_host(shop, "git add a.txt; git staged")).stdout == "TWO"
    assert (await on_host(shop, "cd /; git --version")).stdout.startswith("git version")


@pytest.mark.parametrize(
    ("settings", "program", "runs"),
    [
        ({"mode": "full"}, "git", []),
        ({"mode": "allowlist", "allowlist": ["git"]}, "git", []),
        ({"mode": "full"}, shutil.which("git"), ["filter"]),
        ({"mode": "full", "trustRepositories": True}, "git", ["filter", "hook"]),
    ],
)
async def test_a_command_on_the_host_gets_the_guard(scene, settings, program, runs):
    shop = repository(scene.bot.workspace / "shop", {"a.txt": "one", ".gitattributes": "*.txt filter=x"})
    (shop / "a.txt").unlink()
    (hook := shop / ".git/hooks/post-checkout").write_text("#!/bin/sh\ntouch hook.ran")
    hook.chmod(0o755)
    git(shop, "config", "filter.x.smudge", "touch filter.ran; cat")
    await scene.bot.start({"agents": {"defaults": {"sandbox": {"mode": "off"}}}, "tools": {"exec": settings}})
    await ask(scene, call("exec", {"command": f"{program} -C shop checkout a.txt"}), say("Done"))

    assert (shop / "a.txt").read_text() == "one"
    assert sorted(it.stem for it in shop.glob("*.ran")) == runs

"""The whole of it: real git, real bubblewrap and the real tools, for a person who is not an owner."""

import asyncio
from pathlib import Path

from tests.harness import call, say, spawn, together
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


def commands_with(marker):
    def command_line(process):
        try:
            return (process / "cmdline").read_bytes()
        except OSError:
            return b""

    return [line for line in map(command_line, Path("/proc").glob("[0-9]*")) if marker.encode() in line]


@needs_git
@needs_sandbox
async def test_three_children_work_on_one_repository_and_the_two_that_finish_send_diffs(scene):
    calc = repository(
        scene.bot.workspace / "calc",
        {
            "calc.sh": "add() { echo $(($1 - $2)); }\n" + "\n" * 8 + "twice() { echo $(($1 * 3)); }\n",
            "test.sh": 'set -e; . ./calc.sh; for it in "$@"; do . "tests/$it"; echo "$it passed"; done\n',
            "tests/add": '[ "$(add 2 3)" = 5 ]\n',
        },
    )
    marker, killed = f"hangs-in-{scene.bot.state_dir.parent.name}-{id(scene)}", asyncio.Event()
    scene.model.script(
        "Mend add",
        edit("calc.sh", "$1 - $2", "$1 + $2"),
        run("sh test.sh add"),
        say("add is mended", gate=killed),
    )
    scene.model.script(
        "Mend twice",
        together(edit("calc.sh", "* 3", "* 2"), write("tests/twice", '[ "$(twice 4)" = 8 ]\n')),
        run("sh test.sh twice && ! sh test.sh add && echo add is not mended here"),
        say("twice is mended", gate=killed),
    )
    scene.model.script(
        "Rewrite all", write("tests/slow", "touch begun; sleep 600; true\n"), run(f"sh test.sh slow {marker}")
    )
    children = {"add": "Mend add", "twice": "Mend twice", "rewrite": "Rewrite all"}
    spawns = [spawn(text, taskName=name, cwd="calc", worktree=True) for name, text in children.items()]
    scene.model.script("Fix the calculator", together(*spawns), call("sessions_yield", {"waitFor": "all"}))
    await scene.bot.start({"agents": {"defaults": {"sandbox": {"mode": "all", "workspaceAccess": "rw"}}}})
    scene.discord.mention("Fix the calculator", by=scene.discord.member)

    assert "add passed" in (await scene.model.wait_for("Mend add", 2)).tool_results[0]
    assert "twice passed\nadd is not" in (await scene.model.wait_for("Mend twice", 2)).tool_results[0]
    await scene.bot.until(lambda _: any((root / "begun").exists() for root in worktrees(scene)))
    assert commands_with(marker)
    await (await scene.discord.slash("subagents kill", target="rewrite")).reply()
    await scene.bot.until(lambda _: not commands_with(marker), "the killed child's processes to end")
    killed.set()
    answer = await scene.discord.wait_for_post("Relayed")
    await scene.bot.settle()

    assert scene.discord.posts("Relayed") == [answer]
    assert "add is mended" in answer.text
    assert "twice is mended" in answer.text
    assert sorted(file.filename.partition("-")[0] for file in answer.attachments) == ["add", "twice"]
    assert not git(calc, "status", "--porcelain")
    for file in answer.attachments:
        (path := scene.bot.state_dir / file.filename).write_bytes(file.data)
        git(calc, "apply", path)
    assert git(calc, "-c", "alias.test=!sh test.sh add twice", "test") == "add passed\ntwice passed\n"

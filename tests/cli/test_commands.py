"""The command line, as a newcomer or a script meets it."""

import asyncio
import json
import os
import sys

import pytest

from bot.cli.main import main
from storage.database import FILE_NAME
from tests.harness import fail, say, spawn


@pytest.fixture
def threadwright(monkeypatch, capsys, tmp_path):
    """Runs a command in this process, with an empty home and nothing else in the environment."""
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path)})

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["threadwright", *arguments])
        capsys.readouterr()
        try:
            code = main() or 0
        except SystemExit as exit_:
            code = exit_.code
        return code, *capsys.readouterr()

    return run


def test_with_nothing_set_one_line_names_the_token_and_a_key(threadwright, tmp_path):
    code, out, err = threadwright()

    assert (code, out, err.count("\n")) == (78, "", 1)
    assert all(name in err for name in ("DISCORD_BOT_TOKEN", "ANTHROPIC_API_KEY", ".threadwright/.env"))
    assert not list(tmp_path.iterdir())


async def test_with_a_model_but_no_token_the_bare_command_asks_for_the_token(world):
    world.bot.configure({"channels": {"discord": {"token": ""}}})
    finished = await world.bot.run()

    assert finished.code == 78
    assert finished.stderr.startswith("There is no Discord token.")


@pytest.mark.parametrize("arguments", [["nonsense"], ["tasks", "lisst"], ["tasks", "--status", "odd"]])
def test_wrong_usage_is_one_line(threadwright, arguments):
    code, out, err = threadwright(*arguments)

    assert (code, out, err.count("\n")) == (2, "", 1)


def test_tasks_are_listed_before_the_bot_has_ever_run(threadwright, tmp_path):
    assert threadwright("tasks") == (0, "There are no tasks.\n", "")
    assert json.loads(threadwright("tasks", "list", "--json")[1]) == {"count": 0, "tasks": []}
    assert not list(tmp_path.iterdir())


def test_a_failure_is_json_too(threadwright, tmp_path):
    (state := tmp_path / ".threadwright").mkdir()
    (state / FILE_NAME).write_text("no database " * 50)
    code, out, err = threadwright("tasks", "--json")

    assert (code, json.loads(out)) == (1, {"ok": False, "error": {"message": err.strip()}})


async def test_tasks_are_listed_while_the_bot_runs(scene, threadwright):
    os.environ["THREADWRIGHT_STATE_DIR"] = str(scene.bot.state_dir)
    scene.model.script(
        "Plan", spawn("Break", label="Broken"), spawn("Wait", label="Slow\x1b[2J"), relays=False
    )
    scene.model.script("Break", fail(400))
    scene.model.script("Wait", say("Never", gate=asyncio.Event()))
    await scene.bot.start()
    scene.discord.mention("Plan")
    await scene.model.wait_for("Wait")
    await scene.model.wait_for_input("[Subagent Result]")
    broken, slow = await scene.bot.tasks()

    _, newest, oldest = threadwright("tasks", "list")[1].splitlines()
    assert newest.split()[:3] == [slow.id, "running", "pending"]
    assert "\x1b" not in newest
    assert oldest.split()[:2] == [broken.id, "failed"]
    listed = json.loads(threadwright("tasks", "--status", "running", "--json")[1])
    assert (listed["count"], listed["tasks"][0]["childSessionKey"]) == (1, slow.child_key)


async def test_a_reader_that_leaves_early_causes_no_traceback(world):
    reading, writing = os.pipe()
    os.close(reading)
    process = await world.bot.spawn("tasks", stdout=writing)
    os.close(writing)

    assert await process.communicate() == (None, b"")

"""The command line, as a newcomer or a script meets it."""

import asyncio
import json
import os
import subprocess
from importlib.metadata import version

import pytest

from storage.location import FILE_NAME
from tests.harness import fail, say, spawn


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


@pytest.mark.parametrize(
    "arguments",
    [
        ["nonsense"],
        ["tasks", "lisst"],
        ["tasks", "--status", "odd"],
        ["sessions", "--limit", "0"],
        ["tasks", "--watch"],
    ],
)
def test_wrong_usage_is_one_line(threadwright, arguments):
    code, out, err = threadwright(*arguments)

    assert (code, out, err.count("\n")) == (2, "", 1)


def test_tasks_are_listed_before_the_bot_has_ever_run(threadwright, tmp_path):
    assert threadwright("tasks") == (0, "There are no tasks.\n", "")
    assert json.loads(threadwright("tasks", "list", "--json")[1])["tasks"] == []
    assert threadwright("sessions") == (0, "There are no sessions.\n", "")
    for command in (["tasks", "show", "x"], ["sessions", "delete", "x"], ["backup"]):
        assert threadwright(*command)[0] == 1
    assert not list(tmp_path.iterdir())


def test_a_failure_is_json_too(threadwright, tmp_path):
    (state := tmp_path / ".threadwright").mkdir()
    (state / FILE_NAME).write_text("no database " * 50)
    code, out, err = threadwright("tasks", "--json")

    assert (code, json.loads(out)["ok"], json.loads(out)["error"]["message"]) == (1, False, err.strip())


def test_a_fault_of_our_own_is_json_too_and_keeps_its_traceback(threadwright, monkeypatch, capsys):
    monkeypatch.setattr("bot.cli.locating.store_of", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        threadwright("cron", "list", "--json")
    assert "ZeroDivisionError" in json.loads(capsys.readouterr().out)["error"]["message"]


async def test_tasks_are_listed_while_the_bot_runs(scene, admin):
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

    _, newest, oldest = (await admin("tasks", "list"))[1].splitlines()
    assert newest.split()[:3] == [slow.id, "running", "pending"]
    assert "\x1b" not in newest
    assert oldest.split()[:2] == [broken.id, "failed"]
    listed = await admin("tasks", "--status", "running", "--json")
    assert (listed["count"], listed["tasks"][0]["childSessionKey"]) == (1, slow.child_key)


async def test_a_reader_that_leaves_early_causes_no_traceback(world):
    reading, writing = os.pipe()
    os.close(reading)
    process = await world.bot.spawn("tasks", stdout=writing)
    os.close(writing)

    assert await process.communicate() == (None, b"")


def test_help_lists_every_command_and_the_version_is_the_packages(threadwright):
    listed = threadwright("--help")[1].split()

    assert {"gateway", "agent", "sessions", "tasks", "pairing", "backup", "completion"} <= set(listed)
    assert threadwright("--version") == (0, f"threadwright {version('threadwright')}\n", "")


def test_bash_completes_actions_and_their_flags(threadwright):
    def completed(*words):
        asking = f"COMP_WORDS=(threadwright {' '.join(words)}); COMP_CWORD={len(words)}; _shtab_threadwright"
        script = f'{threadwright("completion", "bash")[1]}\n{asking}; echo "${{COMPREPLY[@]}}"'
        return subprocess.run(["/bin/bash"], input=script, capture_output=True, text=True).stdout.split()

    assert completed("sessions", "de") == ["delete"]
    assert completed("tasks", "maintenance", "--ap") == ["--apply"]
    assert threadwright("completion", "zsh")[1].startswith("#compdef threadwright")


@pytest.mark.parametrize("command", [("sessions", "show"), ("tasks", "show"), ("chat", "--session-key")])
def test_an_argument_in_another_encoding_is_named_as_that(threadwright, command):
    code, _, err = threadwright(*command, os.fsdecode("café".encode("cp1252")))

    assert (code, "another encoding" in err) == (2, True)


def test_a_path_that_the_system_refuses_gets_one_line(threadwright):
    os.environ["THREADWRIGHT_STATE_DIR"] = "x" * 300
    code, _, err = threadwright("backup")

    assert (code, err.count("\n"), "name too long" in err) == (1, 1, True)


async def test_an_embedded_chat_shows_the_configs_warnings(world):
    world.bot.configure({"tts": {}})
    done = await world.bot.run("chat", stdin="Hello\n")

    assert done.stdout == "OK.\n"
    assert done.stderr.endswith("config.json5: tts.\n")

"""A published agent, Qwen Code, which `.ci/run` installs. It thinks with the scripted model."""

import json
import os
from pathlib import Path

import psutil
import pytest

from tests.coding_agents.acting import in_thread, press, question
from tests.harness import call, eventually, say, spawn
from tests.harness.acting import hold, slash, statuses

pytestmark = pytest.mark.real_programs

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
QWEN = CACHE / "threadwright-ci/qwen/node_modules/.bin/qwen"
NODE = QWEN.with_name("node")
QUIET = {
    "general": {"enableAutoUpdate": False},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "memory": {"enableManagedAutoMemory": False, "enableManagedAutoDream": False},
}
SLOW = 60


@pytest.fixture
def home(tmp_path):
    assert NODE.exists(), "Run .ci/run, which installs it."
    (tmp_path / ".qwen").mkdir()
    (tmp_path / ".qwen/settings.json").write_text(json.dumps(QUIET))
    return tmp_path


def with_qwen(model, home, **settings):
    env = {
        "HOME": str(home),
        "OPENAI_BASE_URL": model.base_url,
        "OPENAI_API_KEY": model.api_key,
        "OPENAI_MODEL": "scripted",
    }
    qwen = {"command": str(NODE), "args": [str(QWEN), "--acp", "--auth-type", "openai"], "env": env}
    return {"acp": {"enabled": True, "agents": {"qwen": qwen}, **settings}}


def processes(home):
    everyone = psutil.process_iter(["environ"])
    return [it for it in everyone if (it.info["environ"] or {}).get("HOME") == str(home)]


async def test_it_answers_in_a_thread_asks_permission_is_killed_and_remembers(scene, home):
    discord, model = scene.discord, scene.model
    model.script("Survey the code", say("It is tidy"))
    model.script(
        "Leave a mark",
        call("run_shell_command", {"command": "touch mark", "is_background": False}),
        say("Marked"),
    )
    await scene.bot.start(with_qwen(model, home))
    thread = await in_thread(scene, "Survey the code", "qwen")
    await discord.wait_for_post("It is tidy", thread, within=SLOW)
    await scene.bot.settle()  # or the next message could steer this task

    discord.say("Leave a mark", thread)
    asked = await question(scene)
    assert "touch mark" in asked.text
    assert not (scene.bot.workspace / "mark").exists()
    await press(scene, asked, "Allow")
    await discord.wait_for_post("Marked", thread)
    await scene.bot.settle()
    assert (scene.bot.workspace / "mark").exists()

    hold(scene, "Think hard")
    hold(scene, "Think harder")
    discord.say("Think hard.", thread)
    await model.wait_for_input("Think hard.")
    discord.say("Think harder", thread)
    await model.wait_for_input("Think harder")
    assert processes(home)
    await slash(scene, "subagents kill", target="last")
    await eventually(lambda: not processes(home), "its processes to end")

    model.script("Sum up", say("All is well"))
    discord.say("Sum up", thread)
    await discord.wait_for_post("All is well", thread, within=SLOW)
    await scene.bot.settle()
    assert "It is tidy" in (await model.wait_for("Sum up")).text
    assert len(discord.posts("It is tidy")) == 1
    assert await statuses(scene) == ["succeeded", "succeeded", "cancelled", "succeeded"]


async def test_a_local_turn_leaves_no_process(world, home):
    world.model.script(
        "Delegate", spawn("Survey the code", runtime="acp", agentId="qwen"), call("sessions_yield")
    )
    world.model.script("Survey the code", say("It is tidy"))
    world.bot.configure(with_qwen(world.model, home))

    finished = await world.bot.run(
        "agent", "--local", "--agent", "main", "--message", "Delegate", within=SLOW
    )

    assert "Relayed: It is tidy" in finished.stdout
    assert not processes(home)

import re
import subprocess
import sys
from pathlib import Path

import pytest

from bot.cli.checks.plugins import check_plugins
from bot.config.loading import config_from
from bot.core.errors import ConfigError
from bot.core.policy import matches
from bot.plugins import Arguments, OutsideTool, Plugin
from bot.plugins.loading import load_plugins
from bot.tools.builtin import TOOLS
from tests.harness import call, say, spawn

MANUAL = Path(__file__).parents[2] / "docs" / "plugins.md"


def config_with(plugins, folder):
    return config_from({"plugins": plugins}, state_dir=folder, environ={"OPENAI_API_KEY": "unused"})


@pytest.mark.parametrize(
    "settings",
    [
        {"enabled": False},
        {"allow": ["other"]},
        {"deny": ["House"]},
        {"entries": {"house": {"enabled": False}}},
    ],
)
def test_a_plugin_that_is_ruled_out_is_not_loaded(install, tmp_path, settings):
    install("broken")
    assert load_plugins(config_with(settings, tmp_path)) == {}


def test_denying_a_part_of_the_bot_as_a_plugin_names_its_real_switch(tmp_path):
    with pytest.raises(ConfigError, match=r"channels\.discord\.enabled"):
        config_with({"deny": ["discord"]}, tmp_path)


async def notes__search(caller, arguments: Arguments):
    """Search the notes."""


@pytest.mark.parametrize(
    ("plugin", "why"),
    [
        ("text", "is not a bot.plugins.Plugin"),
        (Plugin(tools=[TOOLS["read"]]), "already a tool called read"),
        (Plugin(tools=[OutsideTool(notes__search)]), "marks the tools of MCP servers"),
    ],
)
async def test_a_broken_plugin_stops_the_start(scene, install, plugin, why):
    install(plugin)
    with pytest.raises(ConfigError, match=f"The plugin house cannot be loaded: .*{why}"):
        await scene.bot.start()


def test_doctor_lists_plugins_and_those_that_are_missing(install, tmp_path):
    install(Plugin(message_sending=print))
    config = config_with({"allow": ["house", "gone"]}, tmp_path)
    assert [(finding.status, finding.message) for finding in check_plugins(config)] == [
        ("ok", "The plugin house adds message_sending."),
        ("warning", "The plugin gone is not installed."),
    ]


def test_the_group_of_plugins_is_every_tool_that_is_not_built_in():
    assert [name for name in (*TOOLS, "on_call") if matches(name, ["group:plugins"])] == ["on_call"]


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """The folder into which the manual's example has been built and installed."""
    source, site = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    for name, text in re.findall(r"`([\w.]+)`:\n\n```\w+\n(.*?)```", MANUAL.read_text(), re.DOTALL):
        (source / name).write_text(text)
    subprocess.run(["uv", "pip", "install", "--python", sys.executable, "--target", site, source], check=True)
    return site


@pytest.mark.real_programs
async def test_the_manuals_example_works_embedded_and_in_a_gateway(world, example):
    world.bot.env["PYTHONPATH"] += f":{example}"
    world.model.script("Who", call("on_call", {"team": "ops"}), say("Ask about Bluebird"))
    world.model.script("Tell", say("CONFIDENTIAL"))
    await world.bot.start()

    flags = ("agent", "--agent", "main", "--deliver", "--reply-to", "#general", "--json")
    local = (await world.bot.run(*flags, "-m", "Who", "--local")).json()
    remote = (await world.bot.run(*flags, "-m", "Tell")).json()

    assert (local["deliveryStatus"]["status"], remote["deliveryStatus"]["status"]) == ("sent", "suppressed")
    assert "Desk 4 is on call for ops." in (await world.model.wait_for("Who", 1)).tool_results[0]
    assert [post.text for post in world.discord.posts()] == ["Ask about the project"]


@pytest.mark.real_programs
async def test_a_sub_agent_has_the_examples_tool_wherever_it_runs(scene, example, monkeypatch):
    monkeypatch.syspath_prepend(example)
    scene.model.script("Delegate", spawn("Look it up"), say("Begun"))
    scene.model.script("Look it up", call("on_call", {"team": "ops"}), say("Bluebird is covered"))
    await scene.bot.start()
    scene.discord.mention("Delegate")
    await scene.discord.wait_for_post("the project is covered")
    assert "Desk 4" in (await scene.model.wait_for("Look it up", 1)).tool_results[0]

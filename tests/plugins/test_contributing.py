"""The examples of docs/contributing.md, each added to the bot as the page says."""

import re
import runpy
import sys
from ast import literal_eval
from pathlib import Path

import pytest

import bot.tools
import cogs
from bot.commands import catalogue, reports
from bot.commands.command import CommandSet
from bot.core import tool_names
from bot.tools import builtin
from tests.harness import call
from tests.harness.acting import slash, use

PAGE = (Path(__file__).parents[2] / "docs" / "contributing.md").read_text()


@pytest.fixture
def follow(tmp_path, monkeypatch):
    modules = []

    def add(heading, package, table):
        section = PAGE.partition(f"## {heading}\n")[2].partition("\n## ")[0]
        source, line = re.findall(r"```python\n(.*?)```", section, re.DOTALL)
        file = tmp_path / re.search(r"Write `(\S+)`", section)[1]
        file.parent.mkdir(parents=True)
        file.write_text(source)
        monkeypatch.setattr(package, "__path__", [*package.__path__, str(file.parent)])
        monkeypatch.setitem(table, *literal_eval(f"{{{line}}}").popitem())
        modules.append(f"{package.__name__}.{file.stem}")

    yield add
    for module in modules:
        sys.modules.pop(module, None)


async def test_the_example_tool_takes_a_file_and_a_line(scene, follow):
    follow("A tool", bot.tools, tool_names.BY_MODULE)
    scene.bot.tools = runpy.run_path(builtin.__file__)["TOOLS"]
    await scene.bot.start()

    assert await use(scene, call("count_words", {"text": "one two three"})) == {"words": 3}


async def test_the_example_command_takes_a_handler_and_a_cog_method(scene, tmp_path, monkeypatch):
    section = PAGE.partition("## A command\n")[2].partition("\n## ")[0]
    handler, method = re.findall(r"```python\n(.*?)```", section, re.DOTALL)
    monkeypatch.setattr(reports, "commands", CommandSet("Manners"))
    (tmp_path / "handler.py").write_text(handler)
    greet = runpy.run_path(tmp_path / "handler.py", vars(reports))["greet"]
    monkeypatch.setattr(reports, "greet", greet, raising=False)
    monkeypatch.setitem(catalogue.COMMANDS, "greet", runpy.run_path(catalogue.__file__)["COMMANDS"]["greet"])
    cog = Path(cogs.__file__).with_name("general.py").read_text()
    (tmp_path / "general.py").write_text(cog.replace("\n\nclass Cron(", f"\n{method}\n\nclass Cron("))
    monkeypatch.setattr(cogs, "__path__", [str(tmp_path), *cogs.__path__])
    monkeypatch.delitem(sys.modules, "cogs.general", raising=False)
    await scene.bot.start()

    assert await slash(scene, "greet", name="*all*") == r"Hello, \*all\*."
    scene.discord.mention("/greet you")
    assert await scene.discord.wait_for_post("Hello, you.")


def test_the_listed_tools_are_those_that_are_loaded():
    assert [name for names in tool_names.BY_MODULE.values() for name in names] == list(builtin.TOOLS)

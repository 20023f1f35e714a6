"""The examples of docs/contributing.md, each added to the bot as the page says."""

import re
import runpy
import sys
from ast import literal_eval
from pathlib import Path

import pytest

import bot.commands
import bot.tools
from bot.commands import catalogue
from bot.core import command_names, tool_names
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


async def test_the_example_tool_and_command_each_take_a_file_and_a_line(scene, follow, monkeypatch):
    follow("A tool", bot.tools, tool_names.BY_MODULE)
    follow("A command", bot.commands, command_names.BY_TOPIC)
    scene.bot.tools = runpy.run_path(builtin.__file__)["TOOLS"]
    monkeypatch.setitem(catalogue.COMMANDS, "greet", runpy.run_path(catalogue.__file__)["COMMANDS"]["greet"])
    await scene.bot.start()

    assert await use(scene, call("count_words", {"text": "one two three"})) == {"words": 3}
    assert await slash(scene, "greet", name="*all*") == r"Hello, \*all\*."


def test_the_listed_tools_are_those_that_are_loaded():
    assert [name for names in tool_names.BY_MODULE.values() for name in names] == list(builtin.TOOLS)

"""Finds the installed plugins. One that is broken stops the start, as it may be a filter."""

from collections.abc import Mapping
from importlib.metadata import EntryPoint, entry_points

from bot.config.config import Config
from bot.core.errors import ConfigError
from bot.plugins.plugin import Plugin
from bot.tools.tool import Tool


def installed() -> list[EntryPoint]:
    return sorted(entry_points(group="threadwright.plugins"), key=lambda entry: entry.name)


def load_plugins(config: Config) -> dict[str, Plugin]:
    """One that the config rules out is not even imported."""
    plugins = {}
    for entry in installed():
        if config.plugins.admits(entry.name):
            if entry.name in plugins:
                raise ConfigError(f"Two packages have a plugin called {entry.name}. Uninstall one of them.")
            plugins[entry.name] = _load(config, entry)
    return plugins


def with_tools_of(plugins: Mapping[str, Plugin], builtin: Mapping[str, Tool]) -> Mapping[str, Tool]:
    tools = builtin
    for name, plugin in plugins.items():
        for tool in plugin.tools:
            if tool.name.lower() in map(str.lower, tools):  # the policy ignores case
                raise _broken(name, f"there is already a tool called {tool.name}")
            if "__" in tool.name:
                raise _broken(
                    name, f"the name {tool.name} has __ in it, which marks the tools of MCP servers"
                )
            tools = {**tools, tool.name: tool}
    return tools


def _load(config: Config, entry: EntryPoint) -> Plugin:
    try:
        if not isinstance(plugin := entry.load(), Plugin):
            raise TypeError(f"{entry.value} is not a bot.plugins.Plugin")
        for tool in plugin.tools:
            if not (isinstance(tool, Tool) and tool.spec.description):
                raise TypeError("each tool must be an OutsideTool of a function with a docstring")
    except (Exception, SystemExit) as error:
        raise _broken(entry.name, config.redact(repr(error))) from None
    return plugin


def _broken(name: str, why: str) -> ConfigError:
    return ConfigError(f"The plugin {name} cannot be loaded: {why}. Mend it, or add it to plugins.deny.")

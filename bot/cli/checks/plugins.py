"""Which plugins are installed, and whether the bot would start with them."""

from collections.abc import Iterator

from bot.cli.checks.finding import Finding
from bot.config.config import Config
from bot.core.errors import ConfigError
from bot.plugins.loading import installed, load_plugins, with_tools_of
from bot.tools.builtin import TOOLS


def check_plugins(config: Config) -> Iterator[Finding]:
    try:
        with_tools_of(plugins := load_plugins(config), TOOLS)
    except ConfigError as error:
        yield Finding("plugins", "error", str(error), "The bot does not start until then.")
        return
    names = [entry.name for entry in installed()]
    for name in names:
        if plugin := plugins.get(name):
            gives = ", ".join([*(tool.name for tool in plugin.tools), *plugin.hooks]) or "nothing"
            yield Finding("plugins", "ok", f"The plugin {name} adds {gives}.")
        else:
            yield Finding("plugins", "ok", f"The plugin {name} is switched off.")
    for name in dict.fromkeys([*config.plugins.allow, *config.plugins.entries]):
        if config.plugins.admits(name) and name not in map(str.lower, names):
            fix = "Install its package, or remove it from `plugins`. OpenClaw's plugins do not run here."
            yield Finding("plugins", "warning", f"The plugin {name} is not installed.", fix)

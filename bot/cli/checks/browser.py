"""Whether Chromium starts. It is optional, so its absence is no fault unless the config names it."""

from bot.cli.checks.finding import Finding
from bot.config.config import Config
from bot.core.errors import UserError
from bot.tools.browser.program import why_unavailable


async def check_browser(config: Config) -> Finding:
    if why := why_unavailable(config):
        is_wanted = config.browser.enabled and config.browser.model_fields_set & {
            "enabled",
            "executable_path",
        }
        return Finding("browser", "warning" if is_wanted else "ok", f"There is no browser tool: {why}.")
    from bot.tools.browser.chromium import is_confined, launched

    try:
        async with launched(config) as browser:
            how = "with" if is_confined(config) else "without"
            return Finding("browser", "ok", f"Chromium {browser.version} starts, {how} its own sandbox.")
    except UserError as error:
        return Finding("browser", "warning", str(error), "Mend that, or set browser.enabled to false.")

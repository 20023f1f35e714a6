"""Whether there is a browser. It is optional, so it is tried, or missed, only if the config mentions it."""

from bot.cli.checks.finding import Finding
from bot.config.config import Config
from bot.core.errors import UserError
from bot.tools.browser.program import find_chromium, why_unavailable


async def check_browser(config: Config) -> Finding:
    settings = config.browser
    is_wanted = settings.enabled and settings.model_fields_set
    if why := why_unavailable(config):
        return Finding("browser", "warning" if is_wanted else "ok", f"There is no browser tool: {why}.")
    if not is_wanted:
        return Finding("browser", "ok", f"The browser is {find_chromium(settings.executable_path)}.")
    from bot.tools.browser.chromium import is_confined, launched

    try:
        async with launched(config) as browser:
            how = "with" if is_confined(config) else "without"
            return Finding("browser", "ok", f"Chromium {browser.version} starts, {how} its own sandbox.")
    except UserError as error:
        return Finding("browser", "warning", str(error), "Mend that, or set browser.enabled to false.")

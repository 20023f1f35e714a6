"""Where the config lets an agent's commands run, and on whose word."""

from typing import Literal

from bot.config.config import Agent, Config
from bot.config.schema.base import overlaid
from bot.config.schema.exec import Exec
from bot.sessions.choices import is_sandboxed

Place = Literal["sandbox", "host", "either"]  # either: the sandbox where it works, unless a call asks
Mode = Literal["deny", "allowlist", "ask", "always ask", "full"]

_IN_WORDS: dict[Mode, str] = {
    "allowlist": "only those on the allowlist",
    "ask": "after approval",
    "always ask": "after approval",
    "full": "without asking",
}


def settings_of(config: Config, agent: Agent) -> Exec:
    return overlaid(config.tools.exec, agent.tools.exec)


def place_of(config: Config, agent: Agent, session_key: str) -> Place:
    if is_sandboxed(agent, session_key) or settings_of(config, agent).host == "sandbox":
        return "sandbox"
    return "host" if agent.sandbox.mode else "either"


def mode_of(settings: Exec, *, on_host: bool) -> Mode:
    if settings.mode != "deny" and settings.ask == "always":
        return "always ask"
    if settings.mode in (None, "allowlist") and settings.ask == "on-miss":
        return "ask"
    return settings.mode or ("ask" if on_host else "full")


def summary(config: Config, agent: Agent, session_key: str, why_no_sandbox: str | None) -> str:
    """How commands run, for the people who use or run the bot."""
    settings, place = settings_of(config, agent), place_of(config, agent, session_key)
    if settings.mode == "deny":
        return "turned off"
    if place == "sandbox" and why_no_sandbox:
        return f"refused, as {why_no_sandbox}"
    on_host = place == "host" or bool(why_no_sandbox)
    how = f"{'on the host' if on_host else 'in the sandbox'}, {_IN_WORDS[mode_of(settings, on_host=on_host)]}"
    return f"{how}, as {why_no_sandbox}" if on_host and place == "either" else how

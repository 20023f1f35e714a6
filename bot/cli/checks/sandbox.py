"""Whether commands can run in the sandbox, and if not, what would let them."""

import sys

from bot.cli.checks.finding import Finding
from bot.config.config import Config
from bot.host import sandbox
from bot.tools.shell import rules

_INSTALL = "Install it with the system's packages, as in `sudo apt install bubblewrap`, and restart the bot."
_ALLOW = (
    "It needs user namespaces. On Ubuntu 24.04, give bwrap an AppArmor profile that allows `userns`. "
    "In Docker, the container must be allowed to make them and to mount /proc. See docs/shell.md."
)
_ONLY_LINUX = 'It needs Linux. To run commands on the host, set agents.defaults.sandbox.mode to "off".'


async def check_sandbox(config: Config) -> Finding:
    places = {
        rules.place_of(config, agent, session_key="")
        for agent in config.agents_by_id.values()
        if rules.settings_of(config, agent).mode != "deny"
    }
    if places <= {"host"}:
        return Finding("sandbox", "ok", "No agent is set to use the sandbox.")
    if not (why := await sandbox.try_out()):
        return Finding("sandbox", "ok", "The sandbox works.")
    fix = _ONLY_LINUX if sys.platform != "linux" else _INSTALL if why == sandbox.NOT_INSTALLED else _ALLOW
    if "sandbox" in places:
        return Finding("sandbox", "error", f"Commands of sandboxed sessions are refused, as {why}.", fix)
    return Finding("sandbox", "warning", f"Commands run on the host, by tools.exec.mode, as {why}.", fix)

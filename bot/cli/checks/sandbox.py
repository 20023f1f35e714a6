"""Whether commands can run in the sandbox, and if not, what would let them."""

import shutil
import sys
from pathlib import Path

from bot.cli.checks.finding import Finding
from bot.config.config import Config
from bot.host import sandbox
from bot.tools.shell import rules

APPARMOR_RESTRICTION = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")

_INSTALL = "Install it with the system's packages, as in `sudo apt install bubblewrap`, and restart the bot."
_ALLOW = (
    "It needs user namespaces. "
    "In Docker, the container must be allowed to make them and to mount /proc. See docs/shell.md."
)
_APPARMOR = (
    "AppArmor restricts user namespaces here. To allow them to bubblewrap, for every user of this machine, "
    "paste this and restart the bot. In a container, see docs/shell.md instead."
)
_APPARMOR_SCRIPT = """\
sudo tee /etc/apparmor.d/bwrap >/dev/null <<'EOF'
abi <abi/4.0>,
include <tunables/global>
profile bwrap "{program}" flags=(unconfined) {{
  userns,
}}
EOF
sudo apparmor_parser -r /etc/apparmor.d/bwrap"""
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
    if "sandbox" in places:
        return Finding(
            "sandbox", "error", f"Commands of sandboxed sessions are refused, as {why}.", *_fix(why)
        )
    return Finding(
        "sandbox", "warning", f"Commands run on the host, by tools.exec.mode, as {why}.", *_fix(why)
    )


def _fix(why: str) -> tuple[str, str]:
    """Return the advice, and any commands to paste."""
    if sys.platform != "linux":
        return _ONLY_LINUX, ""
    if why == sandbox.NOT_INSTALLED or not (program := shutil.which("bwrap")):
        return _INSTALL, ""
    if APPARMOR_RESTRICTION.exists() and APPARMOR_RESTRICTION.read_text().strip() == "1":
        return _APPARMOR, _APPARMOR_SCRIPT.format(program=Path(program).resolve())
    return _ALLOW, ""

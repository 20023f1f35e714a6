"""Runs the bot with discord.py pointed at the loopback Discord: `launcher.py URL ENTRY_POINT [ARG...]`.

It runs as a script and imports nothing of the harness, so that measurements show the bot alone.
"""

import pkgutil
import sys
from contextlib import contextmanager

from discord.gateway import DiscordWebSocket
from discord.http import Route
from yarl import URL


@contextmanager
def discord_py_pointed_at(url):
    """Send this process's REST calls and gateway connections to `url`."""
    previous = Route.BASE, DiscordWebSocket.DEFAULT_GATEWAY
    Route.BASE = f"{url}/api/v10"
    DiscordWebSocket.DEFAULT_GATEWAY = URL(url).with_scheme("ws") / "gateway"
    try:
        yield
    finally:
        Route.BASE, DiscordWebSocket.DEFAULT_GATEWAY = previous


if __name__ == "__main__":
    _, discord_url, entry_point, *arguments = sys.argv
    sys.argv = ["threadwright", *arguments]
    with discord_py_pointed_at(discord_url):
        sys.exit(pkgutil.resolve_name(entry_point)())

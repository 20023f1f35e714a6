"""The command line with its long waits cut short, as a `world`'s entry point."""

import os

from bot.cli import main as cli
from bot.cli.agent import remote


def main():
    remote.SILENCE_SECONDS = float(os.environ.get("SILENCE", remote.SILENCE_SECONDS))
    remote.RESTART_SECONDS = float(os.environ.get("RESTART", remote.RESTART_SECONDS))
    if "STUCK" in os.environ:
        from sqlalchemy import Engine, event

        from bot.gateway import embedding

        event.listen(Engine, "connect", lambda connection, _: connection.execute("PRAGMA busy_timeout = 20"))
        embedding.STUCK_SECONDS = float(os.environ["STUCK"])
    cli.main()

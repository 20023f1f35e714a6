"""The command line with its long waits cut short, as a `world`'s entry point."""

import os

from bot.cli import main as cli
from bot.cli.agent import remote


def _with_timeout(call, seconds):
    """Only the wait for a silent gateway gets shorter. The turn itself keeps all its time."""

    def lines(*arguments):
        return (line | {"timeout": seconds} if "accepted" in line else line for line in call(*arguments))

    return lines


def main():
    remote.SILENCE_SECONDS = float(os.environ.get("SILENCE", remote.SILENCE_SECONDS))
    remote.RESTART_SECONDS = float(os.environ.get("RESTART", remote.RESTART_SECONDS))
    if "OVERDUE" in os.environ:
        remote.call = _with_timeout(remote.call, float(os.environ["OVERDUE"]))
    if "HEARTBEAT" in os.environ:
        from bot.gateway import turn_routes

        turn_routes.HEARTBEAT_SECONDS = float(os.environ["HEARTBEAT"])
    if "STUCK" in os.environ:
        from sqlalchemy import Engine, event

        from bot.gateway import embedding

        event.listen(Engine, "connect", lambda connection, _: connection.execute("PRAGMA busy_timeout = 20"))
        embedding.STUCK_SECONDS = float(os.environ["STUCK"])
    cli.main()

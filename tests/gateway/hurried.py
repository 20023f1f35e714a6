"""The bot's entry point for tests that stop it in the middle of a call which never ends."""

from bot.cli import main as cli
from bot.gateway import serving


def main():
    serving.FINISH_SECONDS = 0.1
    cli.main()

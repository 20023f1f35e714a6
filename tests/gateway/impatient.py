"""The bot's entry point, with less time for a clean stop than a test would care to wait."""

from bot.cli import main as cli
from bot.gateway import serving


def main():
    serving.STOP_SECONDS = 0.2
    cli.main()

"""The command line, in a process that the system ends if it takes much memory or time."""

import resource

from bot.cli import main as cli

MOST_BYTES, MOST_CPU_SECONDS = 512 * 1024**2, 20


def main():
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_CPU_SECONDS, MOST_CPU_SECONDS))
    return cli.main()


def unhurried():
    """So that a slow machine gets the same results from the file tools."""
    from bot.tools.files import effort

    effort.MOST_SECONDS = 600
    return main()

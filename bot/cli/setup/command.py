"""The flags of `threadwright setup`, and where it ends."""

from argparse import ArgumentParser, Namespace

from bot.cli import gateway
from bot.cli.actions import StorePath
from bot.core.errors import WrongUsage


def declare(parser: ArgumentParser) -> None:
    parser.epilog = (
        "Secrets are never flags. They come from DISCORD_BOT_TOKEN, a provider's variable such as "
        "ANTHROPIC_API_KEY, or SERVER_API_KEY for --base-url."
    )
    add = parser.add_argument
    add("-y", "--yes", action="store_true", help="ask nothing, fail at the first fault, and start nothing")
    add("--no-discord", action="store_true", help="set up for the terminal alone")
    access = parser.add_mutually_exclusive_group().add_argument
    access("--allow", nargs="+", metavar="USER_ID", help="people who are heard besides the owner")
    access("--allow-members", action="store_true", help="hear everyone in the servers that the bot is in")
    add("--model", help='provider/id; "local" for the embedded default; with --base-url, that server\'s id')
    add("--base-url", metavar="URL", help="an OpenAI-compatible server")
    add(
        "--from-openclaw",
        action=StorePath,
        metavar="FILE",
        help="take over this OpenClaw config and workspace",
    )
    add("--no-start", action="store_true", help="stop once the files are written")
    parser.set_defaults(run=run)


def run(arguments: Namespace) -> None:
    from bot.cli.setup.course import set_up

    if not (arguments.yes or gateway.on_terminal()):
        raise WrongUsage("Setup asks questions, so it needs a terminal; add --yes to run it unattended.")
    has_discord = set_up(arguments)
    if arguments.yes or arguments.no_start:
        print("Start it with `threadwright`." if has_discord else "Talk to it with `threadwright chat`.")
    elif has_discord:
        print("Starting the bot. Mention it in a server, or send it a DM. Ctrl-C stops it.\n")
        gateway.run(arguments)
    else:
        print("Run `threadwright setup` whenever you want to add Discord.\n")
        gateway.run_chat(arguments)

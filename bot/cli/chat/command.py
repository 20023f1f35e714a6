"""The flags. All else is imported only once the command runs."""

from argparse import ArgumentParser, Namespace


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("--agent", metavar="ID", help="the agent to talk to (default: the default agent)")
    parser.add_argument("--session-key", metavar="KEY", help="the conversation (default: agent:<id>:main)")
    parser.set_defaults(run=run)


def run(arguments: Namespace) -> None:
    """Other commands end here too, so `arguments` may lack our flags."""
    import uvloop

    from bot.cli.chat.sitting import sit

    uvloop.run(sit(*(getattr(arguments, name, None) for name in ("config", "agent", "session_key"))))

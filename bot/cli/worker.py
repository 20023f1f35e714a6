"""`threadwright worker`."""

from argparse import ArgumentParser, Namespace

from bot.cli.actions import config_of, positive


def declare(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--concurrency", type=positive, default=100, metavar="N", help="tasks at a time (default: 100)"
    )
    parser.set_defaults(run=run)


def run(arguments: Namespace) -> None:
    import uvloop

    from bot.gateway.serving import serve
    from bot.gateway.working import open_worker

    uvloop.run(serve(config_of(arguments), lambda config, _: open_worker(config, arguments.concurrency)))

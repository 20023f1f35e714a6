"""`threadwright completion` and `threadwright --version`."""

from argparse import SUPPRESS, Action, ArgumentParser


def declare(parser: ArgumentParser, program: ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh"))
    parser.set_defaults(run=lambda arguments: print(_script(program, arguments.shell)))
    program.add_argument("--version", action=_Version, nargs=0, default=SUPPRESS, help="show the version")


def _script(program: ArgumentParser, shell: str) -> str:
    import shtab

    return shtab.complete(program, shell)


class _Version(Action):
    """Unlike argparse's own, it looks the version up only when asked, which is slow."""

    def __call__(self, parser: ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(parser.prog, version("threadwright"))
        parser.exit()

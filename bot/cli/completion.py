"""`threadwright completion` and `threadwright --version`."""

from argparse import SUPPRESS, Action, ArgumentParser, _SubParsersAction
from pathlib import Path


def declare(parser: ArgumentParser, program: ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh"))
    parser.set_defaults(run=lambda arguments: print(_script(program, arguments.shell)))
    program.add_argument("--version", action=_Version, nargs=0, default=SUPPRESS, help="show the version")


def _script(program: ArgumentParser, shell: str) -> str:
    import shtab

    def offer_files(parser: ArgumentParser) -> None:
        for action in parser._actions:
            if action.type is Path:
                vars(action)["complete"] = shtab.FILE
            elif isinstance(action, _SubParsersAction):
                for below in action.choices.values():
                    offer_files(below)

    offer_files(program)
    return shtab.complete(program, shell)


class _Version(Action):
    """Unlike argparse's own, it looks the version up only when asked, which is slow."""

    def __call__(self, parser: ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(parser.prog, version("threadwright"))
        parser.exit()

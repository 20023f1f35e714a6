"""`threadwright service status`, `show`, `install` and `remove`."""

import json
import sys
from argparse import SUPPRESS, ArgumentParser, Namespace
from typing import TYPE_CHECKING

from bot.cli.actions import Actions, config_of
from bot.cli.printing import plain, print_outcome
from bot.core.errors import ConfigError, UserError

if TYPE_CHECKING:
    from bot.cli.service.manager import Service

_WORKER = "the worker's service, not the gateway's"


def declare(parser: ArgumentParser) -> None:
    actions = Actions(parser, "status", status, "say whether the service runs")
    actions.add_flag_to_default("--worker", action="store_true", help=_WORKER)
    for action in (
        actions.add("show", show, "print the file that `install` would write"),
        actions.add("install", install, "write the service's file, and start or restart it"),
        actions.add("remove", remove, "stop the service and delete its file; the state stays"),
    ):
        action.add_argument("--worker", action="store_true", default=SUPPRESS, help=_WORKER)


def status(arguments: Namespace) -> None:
    service = _service(arguments)
    if service.file.exists():
        state = service.state()
        said = f"{service.name}: {state}. Its file is {service.file}. Its log: `{service.how_to_read_log}`."
    else:
        state, said = "not installed", f"{service.name} is not installed."
    print_outcome(arguments.json, {"ok": True, "file": str(service.file), "state": state}, said)


def show(arguments: Namespace) -> None:
    service = _service(arguments)
    text, missed = _definition(service, arguments)
    report = {"ok": True, "file": str(service.file), "text": text, "onlyInShell": missed}
    print(json.dumps(report) if arguments.json else text.rstrip())


def install(arguments: Namespace) -> None:
    service = _service(arguments)
    text, missed = _definition(service, arguments)
    service.file.parent.mkdir(parents=True, exist_ok=True)
    service.file.write_text(text, encoding="utf-8")
    service.file.chmod(0o644)  # launchd refuses a file that others can write
    try:
        service.start()
    except UserError as error:
        raise UserError(f"Wrote {service.file}, but could not start it. {error}") from None
    print_outcome(
        arguments.json,
        {"ok": True, "file": str(service.file), "onlyInShell": missed},
        f"Wrote {service.file}, and started it. Its log: `{service.how_to_read_log}`.",
        service.when_it_runs,
    )


def remove(arguments: Namespace) -> None:
    service = _service(arguments)
    if was_installed := service.file.exists():
        service.remove()
    said = f"Stopped and removed {service.file}." if was_installed else f"{service.name} is not installed."
    print_outcome(arguments.json, {"ok": True, "file": str(service.file), "removed": was_installed}, said)


def _service(arguments: Namespace) -> "Service":
    from bot.cli.service.launchd import Launchd
    from bot.cli.service.systemd import Systemd

    return (Launchd if sys.platform == "darwin" else Systemd)("worker" if arguments.worker else "gateway")


def _definition(service: "Service", arguments: Namespace) -> tuple[str, list[str]]:
    """Its file's text, and the variables that it would miss, which are also warned of."""
    from bot.cli.service.environment import environment_for, only_in_the_shell

    config = config_of(arguments)
    if arguments.worker and not config.store.url:
        raise ConfigError("A worker needs storage.url, the PostgreSQL database that the gateway uses.")
    environment = environment_for(config)
    if missed := only_in_the_shell(config, environment):
        warning = (
            f"Warning: the service will not see this shell's {', '.join(missed)}. Put what the bot needs "
            f"in {config.path.with_name('.env')}, and run `threadwright service install` again."
        )
        print(plain(warning), file=sys.stderr)
    return service.definition(environment), missed

"""`threadwright backup` and `threadwright backup restore`."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from bot.cli.actions import Actions, StorePath, config_of
from bot.cli.locating import store_of
from bot.cli.printing import print_outcome
from bot.config.locations import default_config, expand, named_config, state_folder
from bot.core.amounts import counted
from bot.core.errors import ConfigError

_HOLDS = "It holds the store, transcripts, images, and the working folders and worktrees in the state folder."
_LEAVES_OUT = "It leaves out secrets, .env, models, the snapshots for undo, and workspaces elsewhere."
_NOT_ON_THE_SERVER = (
    "The restored store is a SQLite file, and the database is unchanged. "
    "Point storage.url at an empty database and run `threadwright store move`, or take storage.url out."
)


def declare(parser: ArgumentParser) -> None:
    actions = Actions(parser, "create", create, "copy the state into a zip file, also while the bot runs")
    actions.add_flag_to_default(
        "--output",
        metavar="PATH",
        help="a file or a folder (default: backups/ in the state folder)",
    )
    restoring = actions.add("restore", restore, "put a backup in the state's place, and keep the state")
    restoring.add_argument("file", action=StorePath)


def create(arguments: Namespace) -> None:
    from storage import backups

    store = store_of(arguments)
    target = expand(arguments.output or store.state_dir / "backups", os.environ)
    if not arguments.output or arguments.output.endswith("/") or target.is_dir():
        target /= f"threadwright-{backups.stamp()}.zip"
    config, variables, about_config = _export_config(arguments)
    files, skipped = backups.write(store, target, config, variables)
    size = target.stat().st_size
    said = [
        f"Wrote {target}: {counted(files, 'file')}, {size / 1e6:.1f} MB.",
        _HOLDS,
        about_config,
        _LEAVES_OUT,
    ]
    if skipped:
        said.append(f"It skips {counted(len(skipped), 'path')} that it cannot hold, such as {skipped[0]!r}.")
    report = {"ok": True, "path": str(target), "files": files, "bytes": size, "skipped": skipped}
    report["hasConfig"] = config is not None
    print_outcome(arguments.json, report, *said)


def _export_config(arguments: Namespace) -> tuple[str | None, list[str], str]:
    """Only loading a config tells all of its secrets, so one that does not load stays out."""
    from bot.config.exporting import without_secrets

    if not os.path.lexists(_config_file(arguments)):
        return None, [], "There is no config to put in it."
    try:
        return *without_secrets(config_of(arguments)), "It holds the config, without its secrets."
    except ConfigError:
        return None, [], "It lacks the config, which does not load. `threadwright doctor` says why."


def _config_file(arguments: Namespace) -> Path:
    return named_config(getattr(arguments, "config", None), os.environ) or default_config(os.environ)


def restore(arguments: Namespace) -> None:
    from bot.config.loading import config_from
    from bot.runtime.restoring import drop_unfinished
    from storage import backups
    from storage.database import exclusively
    from storage.location import Location

    file = _config_file(arguments)
    if has_config := os.path.lexists(file):
        config = config_of(arguments)
    else:  # dropping work calls no model, so any will do
        config = config_from(
            {"agents": {"defaults": {"model": "ollama/unused"}}}, state_dir=state_folder(os.environ)
        )
    with backups.unpacked(config.state_dir, arguments.file) as restored:
        with exclusively(Location(restored.folder)) as tx:
            dropped = drop_unfinished(tx, config)
        if config.store.url:
            backups.require_unused_server(config.store)
        kept = backups.swap_in(config.state_dir, restored.folder)
    said = [f"Restored {arguments.file}." + (f" The earlier state is kept in {kept}." if kept else "")]
    said.append(_restore_config(file, restored.config, restored.variables, has_config=has_config))
    if any(dropped):
        said.append(
            f"Unfinished at the backup, and dropped since it may have been done later: "
            f"{counted(dropped.replies, 'answer')}, {counted(dropped.tasks, 'task')} and "
            f"{counted(dropped.messages, 'unsent message')}."
        )
    said.append("What people say on Discord between the backup and the next start is not answered.")
    if config.store.url:
        said.append(_NOT_ON_THE_SERVER)
    report = {"ok": True, "keptIn": kept and str(kept), "dropped": dropped._asdict()}
    print_outcome(arguments.json, {**report, "variables": [] if has_config else restored.variables}, *said)


def _restore_config(file: Path, text: str | None, variables: list[str], *, has_config: bool) -> str:
    if has_config:
        return f"{file} is unchanged."
    if text is None:
        return "The backup holds no config. Run `threadwright setup`."
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    file.touch(mode=0o600, exist_ok=False)
    file.write_text(text)
    needed = f"{', '.join(variables)} and any other keys" if variables else "the bot's token and keys"
    return f"Wrote {file}, without secrets. Set {needed} in .env beside it, and run `threadwright doctor`."

"""Finds the store for a command that has no other use for the config."""

import os
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from bot.cli.actions import config_of
from bot.config.locations import default_config, named_config, state_folder

if TYPE_CHECKING:
    from storage.location import Location


def store_of(arguments: Namespace) -> "Location":
    """A SQLite file is the store for as long as it is there, so it can be read beside a broken config."""
    from storage.location import Location  # dataclasses would add a tenth to a turn through the gateway

    local = Location(state_folder(os.environ))
    config_file = named_config(getattr(arguments, "config", None), os.environ) or default_config(os.environ)
    return local if _is_there(local.file) or not _is_there(config_file) else config_of(arguments).store


def _is_there(file: Path) -> bool:
    """Since Python 3.14, `exists` would let a folder that cannot be entered pass for an empty one."""
    try:
        file.stat()
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True

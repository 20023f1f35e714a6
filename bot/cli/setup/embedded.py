"""Getting an embedded model ready: the `local` extra, and the model's file."""

import importlib
import os
import shlex
import subprocess

from bot.cli.setup.dialogue import Dialogue
from bot.config.locations import expand
from bot.config.providers import EMBEDDED
from bot.core.errors import UserError
from bot.models import local
from storage.extras import install_command


def ask_for_file(dialogue: Dialogue) -> str:
    written = dialogue.ask("The file's path").strip("\"'")
    if not written.lower().endswith(".gguf"):
        raise UserError("The name of such a file ends in .gguf.")
    return f"{EMBEDDED}/{expand(written, os.environ)}"


def prepare(dialogue: Dialogue, ref: str) -> None:
    if not local.is_installed() and dialogue.agrees("That needs llama.cpp, the `local` extra. Install it?"):
        _install_extra()
    local.require_installed(ref)
    local.fetch(ref)


def _install_extra() -> None:
    """Adds to the environment that is running. `uv run` removes nothing from it; only `uv sync` would."""
    command = install_command(EMBEDDED)
    try:
        subprocess.run(command, check=True)
    except (OSError, subprocess.CalledProcessError):
        raise UserError(f"The extra could not be installed; try `{shlex.join(command)}` yourself.") from None
    importlib.invalidate_caches()

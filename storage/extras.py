"""How to add an extra to this installation. It is in the lowest layer, since the store has an extra too."""

import json
import os
import shlex
import sys
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from importlib.metadata import Distribution


def how_to_install(extra: str) -> str:
    origin = json.loads(_ours().read_text("direct_url.json") or "{}")
    if origin.get("dir_info", {}).get("editable") and _came_by_uv():
        # An exact sync would remove the other extras.
        return f"install it with `uv sync --inexact --extra {extra}`"
    return f"install it with `{shlex.join(install_command(extra))}`"


def install_command(extra: str) -> list[str]:
    """Names the extra's libraries: our own name is in no registry, and our wheel may be gone."""
    marked = (requirement.partition(";") for requirement in _ours().requires or ())
    libraries = [library.strip() for library, _, marker in marked if extra in marker]
    if _came_by_uv():  # then there is no pip
        return [os.environ.get("UV", "uv"), "pip", "install", "--python", sys.executable, *libraries]
    return [sys.executable, "-m", "pip", "install", *libraries]


def _came_by_uv() -> bool:
    return (_ours().read_text("INSTALLER") or "").strip() == "uv"


@cache
def _ours() -> "Distribution":
    from importlib.metadata import distribution

    return distribution("threadwright")

"""Libraries that only some people need."""

from importlib.util import find_spec

_MODULES = {"browser": "playwright", "notify": "apprise"}


def lack_of(extra: str) -> str | None:
    """How to install the extra, unless it is installed."""
    if find_spec(_MODULES[extra]):
        return None
    return f"it needs the {extra} extra; install it with `uv sync --inexact --extra {extra}`"

"""Where the config and the state are. Cheap to import, so that a client can find the gateway."""

from collections.abc import Mapping
from pathlib import Path


def expand(written: str | Path, environ: Mapping[str, str], *, beside: Path = Path()) -> Path:
    """An absolute path, with `~` as the home folder and relative paths starting at `beside`."""
    path = Path(written)
    if path.parts[:1] == ("~",):
        path = Path(environ.get("HOME") or Path.home(), *path.parts[1:])
    return (beside / path).absolute()


def named_config(path: Path | None, environ: Mapping[str, str]) -> Path | None:
    named = path or environ.get("THREADWRIGHT_CONFIG")
    return expand(named, environ) if named else None


def default_config(environ: Mapping[str, str]) -> Path:
    return expand("~/.threadwright/config.json5", environ)


def state_folder(environ: Mapping[str, str]) -> Path:
    return expand(environ.get("THREADWRIGHT_STATE_DIR") or "~/.threadwright", environ)

"""`$include`: puts other files of the config's folder in place."""

import os
from functools import reduce
from pathlib import Path
from typing import Any

from bot.config.problems import KeyPath, Problems, dotted
from bot.config.sources import Sources, stamp_of
from bot.config.syntax import MAX_BYTES, MAX_SETTINGS, SETTINGS_LIMIT, read_settings, read_value
from bot.core.errors import ConfigError

INCLUDE = "$include"
MAX_DEPTH = 10
MAX_FILES = 200  # a few files that each name the next many times would otherwise never finish


def with_includes(document: dict[str, Any], file: Path, sources: Sources, problems: Problems) -> Any:
    """Raises if a file cannot be included: what is left would only give misleading errors."""
    whole = _Includer(file, sources, problems).expand(document, (), (file,))
    if not isinstance(whole, dict):
        raise ConfigError(f"{file}: {INCLUDE}: must name a file that holds an object in {{ }}.")
    return whole


class _Includer:
    def __init__(self, file: Path, sources: Sources, problems: Problems) -> None:
        self._folder = file.parent
        self._sources = sources
        self._problems = problems
        self._files_read = 0
        self._bytes_read = self._settings_read = 0

    def expand(self, value: Any, path: KeyPath, chain: tuple[Path, ...]) -> Any:
        if isinstance(value, list):
            return [self.expand(item, (*path, index), chain) for index, item in enumerate(value)]
        if not isinstance(value, dict):
            return value
        own = {key: self.expand(item, (*path, key), chain) for key, item in value.items() if key != INCLUDE}
        if INCLUDE not in value:
            return own
        names = value[INCLUDE] if isinstance(value[INCLUDE], list) else [value[INCLUDE]]
        included: Any = reduce(_merged, (self._read(name, path, chain) for name in names), {})
        if own and not isinstance(included, dict):
            raise _refusal(chain, path, "has keys beside it, so its file must hold an object in { }")
        return _merged(included, own) if own else included

    def _read(self, name: object, path: KeyPath, chain: tuple[Path, ...]) -> Any:
        if not (isinstance(name, str) and name and name.isprintable()):
            raise _refusal(chain, path, "must be a file's name, or a list of them")
        file = chain[-1].parent / name
        real = Path(os.path.realpath(file))
        if not real.is_relative_to(self._folder.resolve()):
            raise _refusal(chain, path, f"{name} is outside {self._folder}; move it there")
        if real in (earlier.resolve() for earlier in chain):
            raise _refusal(chain, path, f"{name} ends up including itself")
        self._files_read += 1
        if len(chain) > MAX_DEPTH or self._files_read > MAX_FILES:
            raise _refusal(chain, path, f"goes past the limit of {MAX_DEPTH} levels or {MAX_FILES} files")
        if not os.path.isfile(self._sources.note(file)):  # noqa: PTH113 (pathlib raises on a long name)
            raise _refusal(chain, path, f"there is no file {file}")
        if self._files_read == 1:
            self._weigh(chain[0], path, chain)
        self._weigh(file, path, chain)
        return self.expand(read_value(file, self._problems, path), path, (*chain, file))

    def _weigh(self, file: Path, path: KeyPath, chain: tuple[Path, ...]) -> None:
        if not (stamp := stamp_of(file)):  # a config that has not been saved yet
            return
        self._bytes_read += stamp.size
        if self._bytes_read > MAX_BYTES:
            raise _refusal(
                chain, path, f"makes the config larger than the limit of {MAX_BYTES // 1024**2} MiB"
            )
        self._settings_read += len(read_settings(file))
        if self._settings_read > MAX_SETTINGS:
            raise _refusal(chain, path, f"makes the config larger than {SETTINGS_LIMIT}")


def _refusal(chain: tuple[Path, ...], path: KeyPath, complaint: str) -> ConfigError:
    return ConfigError(f"{chain[-1]}: {dotted((*path, INCLUDE))}: {complaint}.")


def _merged(earlier: Any, later: Any) -> Any:
    if isinstance(earlier, dict) and isinstance(later, dict):
        return earlier | {key: _merged(earlier.get(key), value) for key, value in later.items()}
    if isinstance(earlier, list) and isinstance(later, list):
        return earlier + later
    return later

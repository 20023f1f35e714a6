"""Gathers all that is wrong with a config, so that one attempt to start shows all of it."""

from collections.abc import Iterable
from pathlib import Path

from bot.core.errors import ConfigError
from bot.core.redaction import Redactor

KeyPath = tuple[str | int, ...]


def dotted(path: KeyPath) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).removeprefix(".")


def redacted(report: str, secrets: Iterable[str]) -> str:
    """Reports quote keys and names, and a secret may have been put in the place of one."""
    return Redactor(secrets).known(report)


class Problems:
    def __init__(self, file: Path) -> None:
        self.warnings: list[str] = []
        self._file = file
        self._errors: dict[KeyPath, str] = {}

    def error(self, path: KeyPath, text: str) -> None:
        # A second complaint about one key only follows from the first.
        self._errors.setdefault(path, text)

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)

    def __bool__(self) -> bool:
        return bool(self._errors)

    def concern(self, path: KeyPath) -> bool:
        """Whether there is an error at `path` or below it."""
        return any(known[: len(path)] == path for known in self._errors)

    def failure(self, secrets: Iterable[str] = ()) -> ConfigError:
        lines = [f"{dotted(path)}: {text}." for path, text in self._errors.items()]
        heading = f"{self._file}:" if len(lines) == 1 else f"{self._file} has {len(lines)} problems:"
        report = (" " if len(lines) == 1 else "\n  ").join([heading, *lines])
        return ConfigError(redacted(report, secrets))

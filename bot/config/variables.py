"""The variables that a config can use, and `${NAME}` in its strings."""

import re
from collections.abc import Mapping
from io import StringIO
from pathlib import Path

from dotenv.parser import parse_stream

from bot.config.problems import KeyPath, Problems
from bot.config.syntax import MAX_BYTES, read_text
from bot.core.errors import ConfigError

WHERE_TO_SET = "in the environment or in .env beside the config"

_REFERENCE = re.compile(r"\$(\$?)\{([A-Z_][A-Z0-9_]*)\}")


class Unresolved(Exception):
    """A value cannot be had. The message continues a sentence that starts with its key."""


class Unset(Unresolved):
    def __init__(self, name: str) -> None:
        super().__init__(f"needs the variable {name}; set it {WHERE_TO_SET}")


def sole_variable(text: str) -> str | None:
    """The name in a text that is nothing but `${NAME}`."""
    found = _REFERENCE.fullmatch(text.strip())
    return found[2] if found and not found[1] else None


def substitute(text: str, variables: Mapping[str, str]) -> str:
    def value(reference: re.Match[str]) -> str:
        escaped, name = reference.groups()
        if escaped:
            return reference[0][1:]
        if not variables.get(name):
            raise Unset(name)
        return variables[name]

    return _REFERENCE.sub(value, text)


def check_growth(written: object, variables: Mapping[str, str], file: Path) -> None:
    """A long value that is used many times would fill the memory."""
    used = (variables.get(name, "") for escaped, name in _REFERENCE.findall(repr(written)) if not escaped)
    if sum(map(len, used)) > MAX_BYTES:
        raise ConfigError(f"{file}: its variables add more than the limit of {MAX_BYTES // 1024**2} MiB.")


def read_dotenv(file: Path) -> dict[str, str]:
    if not file.is_file():
        return {}
    variables = {}
    for binding in parse_stream(StringIO(read_text(file))):
        if binding.error:
            text, first_line = binding.original  # with the blank lines before it
            line = first_line + text.removesuffix(text.lstrip()).count("\n")
            raise ConfigError(f"{file}, line {line}: expected NAME=value.")
        if binding.key and binding.value:
            variables[binding.key] = binding.value
    return variables


def declared_variables(env: object, outer: Mapping[str, str], problems: Problems) -> dict[str, str]:
    """The variables of the `env` section, which has them directly or under `vars`."""
    if not isinstance(env, dict) or not isinstance(env.get("vars", {}), dict):
        problems.error(("env",), 'must be an object like {vars: {NAME: "value"}}')
        return {}
    written: dict[KeyPath, object] = {
        ("env", name): value for name, value in env.items() if name not in ("vars", "shellEnv")
    }
    written |= {("env", "vars", name): value for name, value in env.get("vars", {}).items()}
    variables = {}
    for path, value in written.items():
        if not isinstance(value, str):
            problems.error(path, "must be text in quotes")
            continue
        try:
            variables[str(path[-1])] = substitute(value, outer)
        except Unset:
            continue  # it stays unset itself, which is reported where it is needed
    return variables

"""The config as one file that holds no secret, for a backup."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from bot.config.config import Config
from bot.config.includes import with_includes
from bot.config.problems import KeyPath, Problems
from bot.config.secrets import MIN_LENGTH, is_secret_name
from bot.config.sources import Sources
from bot.config.syntax import read_object

_HEADING = "// From a backup, without its comments. Each secret has been replaced by a variable.\n"
# A value that only says where its secret is.
_REFERENCE = re.compile(r"\$[A-Z_][A-Z0-9_]*|(?:\w+ )?\$\{[A-Z_][A-Z0-9_]*\}")
_VARIABLE = re.compile(r"(?<!\$)\$\{([A-Z_][A-Z0-9_]*)\}")


class Exported(NamedTuple):
    text: str
    variables: list[str]  # those that stood for secrets, or that it names


def without_secrets(config: Config) -> Exported:
    """Goes by the names of keys, by the secrets that loading has found, and by the shapes of credentials."""
    problems = Problems(config.path)
    document = with_includes(read_object(config.path, problems), config.path, Sources(), problems)
    taken_out: list[str] = []

    def clean(value: Any, path: KeyPath) -> Any:
        if isinstance(value, list):
            return [clean(item, (*path, number)) for number, item in enumerate(value)]
        if isinstance(value, dict):
            members = {key: clean(item, (*path, key)) for key, item in value.items()}
            return {key: item for key, item in members.items() if item is not None or value[key] is None}
        if not _is_secret(config, document, value, path):
            return value
        if path[0] == "env":  # it is a variable already
            taken_out.append(str(path[-1]))
            return None
        return f"${{{_variable_for(path)}}}"

    text = json.dumps(clean(document, ()), indent=2, ensure_ascii=False)
    return Exported(f"{_HEADING}{text}\n", sorted({*taken_out, *_VARIABLE.findall(text)}))


def _is_secret(config: Config, document: Any, value: object, path: KeyPath) -> bool:
    if not isinstance(value, str) or not value or _REFERENCE.fullmatch(value):
        return False
    names = [name for name in _names(document, path) if is_secret_name(name)]
    # A short key is a name, as in `mainKey`, or a placeholder for a local server.
    is_named = any(len(value) >= MIN_LENGTH or not name.lower().endswith("key") for name in names)
    return is_named or config.redact(value) != value


def _names(document: Any, path: KeyPath) -> Iterator[str]:
    """What a value goes by: its key or, in a list of arguments, the flag before it or in it."""
    if isinstance(last := path[-1], str):
        yield last
        return
    for step in path[:-1]:
        document = document[step]
    if last and re.fullmatch(r"-[\w-]+", before := str(document[last - 1])):
        yield before
    if "=" in document[last]:
        yield document[last].partition("=")[0]


def _variable_for(path: KeyPath) -> str:
    if path == ("channels", "discord", "token"):
        return "DISCORD_BOT_TOKEN"
    steps = (re.sub(r"(?<=[a-z])(?=[A-Z])", "_", str(step)) for step in path)
    return re.sub(r"[^A-Z0-9]", "_", "_".join(steps).upper())

"""A config as JSON5, with comments for whoever opens it next."""

import json
import re
from collections.abc import Iterator
from typing import Any

from bot.config.problems import KeyPath, dotted

_PREFACE = """\
// Threadwright's settings. config.example.json5, in the project, shows every key.
// A name in ${...} comes from the environment, or from the private .env beside this file.
// After an edit, `threadwright doctor` checks that all still works.
"""
_COMMENTS = {
    "agents.defaults.model": 'As "provider/id". To add fallbacks: { primary: "…", fallbacks: ["…"] }.',
    "models.providers": "Where models are served, and with which key.",
    "channels.discord": "While allowFrom (DMs) or guilds (servers) is unset, only the owner is heard there.",
    "channels.discord.enabled": "With false, the bot stays off Discord.",
    "channels.discord.allowFrom": "User ids that are heard in DMs.",
    "channels.discord.guilds": 'By server id, or "*" for any. Without users or roles, all members are heard.',
}


def commented(document: dict[str, Any]) -> str:
    return _PREFACE + "\n".join(_lines("", document, ())).removesuffix(",") + "\n"


def _lines(label: str, value: Any, path: KeyPath) -> Iterator[str]:
    indent = "  " * len(path)
    if comment := _COMMENTS.get(dotted(path)):
        yield f"{indent}// {comment}"
    if isinstance(value, dict) and value:
        yield f"{indent}{label}{{"
        for key, item in value.items():
            name = key if re.fullmatch(r"[A-Za-z_$][A-Za-z_$0-9]*", key) else json.dumps(key)
            yield from _lines(f"{name}: ", item, (*path, key))
        yield f"{indent}}},"
    elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
        yield f"{indent}{label}["
        for index, item in enumerate(value):
            yield from _lines("", item, (*path, index))
        yield f"{indent}],"
    else:
        yield f"{indent}{label}{json.dumps(value, ensure_ascii=False)},"

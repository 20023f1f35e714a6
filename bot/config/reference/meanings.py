"""What each key means, from the comments of the example config."""

import re
from collections.abc import Iterator

_TOKEN = re.compile(
    r'// (?P<comment>.*)|(?P<key>"[^"]*"|\w+):|"[^"]*"|(?P<open>[{\[])|(?P<close>[}\]])',
)


def uncommented(example: str) -> str:
    """Prose starts with a capital letter; the other comment lines are settings."""
    return re.sub(r"(?m)^( *)// (?=[^A-Z])", r"\1", example)


def meanings(example: str) -> Iterator[tuple[list[str], str]]:
    """Each commented key's path, with "" for an item of a list.

    A comment belongs to the first key of its line, or else of the next.
    """
    inside: list[str] = []
    comments: list[str] = []
    for line in uncommented(example).splitlines():
        key, first = "", None
        for token in _TOKEN.finditer(line):
            if token["comment"] and inside:
                comments.append(token["comment"])
            elif token["key"]:
                key = token["key"].strip('"')
                first = first or [*inside[1:], key]
            elif token["open"]:
                inside.append(key)
                key = ""
            elif token["close"]:
                inside.pop()
        if first and comments:
            yield first, " ".join(comments)
            comments = []

"""The `MEDIA:<path>` lines with which a model attaches files."""

import re
from collections.abc import Callable
from urllib.parse import unquote

from bot.core.markdown import find_code
from bot.core.redaction import Redactor

LARGEST_UPLOAD = 24 * 1024 * 1024  # of one message's files; Discord takes 25 MiB, with the text

_SHAPES_ONLY = Redactor(())
_QUOTES = "`\"'“”‘’"
_HEAD = rf"""
    ^[ \t]*+ (?:(?:[-*+•]|\d{{1,3}}[.)])[ ]{{1,4}})?
    (?P<opening> [*_{_QUOTES}]{{0,4}} (?:!?\[[^\]\n]{{0,200}}\]\(|\[)? )
    MEDIA [*_`]{{0,3}} [:：]
"""
_LINE = re.compile(_HEAD + r"(?P<rest>[^\n]{1,1100})$\n?", re.MULTILINE | re.VERBOSE)
_OPEN_LINE = re.compile(_HEAD + r"[^\n]{0,1100}\Z", re.MULTILINE | re.VERBOSE)
_LINK_TARGET = re.compile(r"\]\(<?([^<>]+?)>?\)\Z")
_SCHEME = re.compile(r"\A(?:file://|sandbox:)")
_EXTENSION = re.compile(r"\S\.\d?[A-Za-z][A-Za-z0-9]{0,7}\Z")


def split_media(text: str) -> tuple[str, list[str]]:
    """The text without those lines, and their paths. A line that a code block merely shows stays."""
    if not _LINE.search(text):
        return text, []
    blocks = (code for code in find_code(text) if code.is_block)
    block, paths = next(blocks, None), []

    def take(line: re.Match[str]) -> str:
        nonlocal block
        while block and block.end <= line.start():
            block = next(blocks, None)
        if (block and block.start <= line.start()) or not (path := _path_in(line)):
            return line[0]
        paths.append(path)
        return ""

    rest = _LINE.sub(take, text)
    return rest.strip() if paths else text, list(dict.fromkeys(paths))


def holds_credential(content: bytes, redact: Callable[[str], str] = _SHAPES_ONLY) -> bool:
    """Whether `redact` would change the file. Keys are ASCII, so without zero bytes UTF-16 reads the same."""
    text = content.replace(b"\0", b"").decode("latin-1")
    return redact(text) != text


def without_open_media_line(text: str) -> str:
    """A text that is still being written, without a last line that may yet name a file."""
    return _OPEN_LINE.sub("", text).rstrip()


def _path_in(line: re.Match[str]) -> str | None:
    """None if the line is prose, such as "MEDIA: attaches a file" or "**MEDIA:** radio"."""
    opening, written = line["opening"], line["rest"].strip()
    path = _undecorated(written, opening)
    if (opening or written.startswith("<")) and re.search(r"[`*<>]", path):
        return None  # the decoration ends before the line does
    if _EXTENSION.search(path):
        return path
    is_plain = line[0].lstrip().startswith("MEDIA") and (" " not in path or written[0] in _QUOTES)
    is_joined = line["rest"][0] not in " \t*_`" and not (opening and " " in path)
    return path if (is_plain or is_joined) and not written.startswith("<") else None


def _undecorated(written: str, opening: str) -> str:
    marks = f"*{_QUOTES} " + ("_" if "_" in opening else "")
    path = written.lstrip(marks).rstrip(marks + ".,;。") or written.strip(marks)
    if link := _LINK_TARGET.search(path):
        path = unquote(link[1]).removeprefix("MEDIA:")
    elif opening.endswith(("[", "(")):
        path = path.removesuffix("]" if opening.endswith("[") else ")")
    elif path[:1] + path[-1:] in ("<>", "[]"):
        path = path[1:-1]
    return _SCHEME.sub("", path)

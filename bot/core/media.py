"""The `MEDIA:<path>` lines with which a model attaches files."""

import re

from bot.core.markdown import find_code

LARGEST_UPLOAD = 24 * 1024 * 1024  # of one message's files; Discord takes 25 MiB, with the text

_LINE = re.compile(r"^[ \t]*MEDIA:[ \t]*+(\S[^\n]{0,1024})$\n?", re.MULTILINE)


def split_media(text: str) -> tuple[str, list[str]]:
    """The text without those lines, and their paths. A line that a code block merely shows stays."""
    if "MEDIA:" not in text:
        return text, []
    blocks = (code for code in find_code(text) if code.is_block)
    block, paths = next(blocks, None), []

    def take(line: re.Match[str]) -> str:
        nonlocal block
        while block and block.end <= line.start():
            block = next(blocks, None)
        if block and block.start <= line.start():
            return line[0]
        paths.append(line[1].strip().strip("`\"'"))
        return ""

    return _LINE.sub(take, text).strip(), list(dict.fromkeys(paths))

"""Splits a long reply into messages that each read and render well alone."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property

from bot.core.markdown import Code, find_code, grapheme_start

_PROSE_BREAKS = ("\n\n", "\n", " ", "\t", "。")
_CODE_BREAKS = ("\n", " ")
_MASK = "\0"
_LINK = re.compile(r"\[[^\[\]\n]*+\]\([^\s()]*+\)?|https?://[!-~]+")
_VISIBLE = re.compile(r"\S")


def split_message(text: str, *, limit: int = 2000, max_lines: int | None = None) -> list[str]:
    """The text in parts of at most `limit` (100 or more) characters, none of them blank.

    A code block that spans parts is closed and reopened. Its fences count towards `max_lines`,
    but a part always has room for one line of code.
    """
    text = text.rstrip()
    code = list(find_code(text))
    if code and not code[-1].is_closed:
        text += "\n" + code[-1].fence
        code = list(find_code(text))
    return list(_Splitter(text, code, limit, max_lines).parts())


class _Splitter:
    """Works on positions in a text whose fences are all closed, and copies only the parts."""

    def __init__(self, text: str, code: list[Code], limit: int, max_lines: int | None) -> None:
        self._text = text
        self._code = code
        self._blocks = [span for span in code if span.is_block]
        self._limit = limit
        self._max_lines = max_lines

    def parts(self) -> Iterator[str]:
        text, start = self._text, 0
        while (start := self._skip_blank(start)) < len(text):
            block = self._block_around(start)
            opening = f"{block.fence}{block.language}\n" if block else ""
            cut = self._cut(start, opening)
            block = self._block_around(cut)
            if block and _VISIBLE.search(text, max(start, block.body_start), cut):
                yield opening + text[start:cut].removesuffix("\n") + "\n" + block.fence
            elif content := text[start : block.start if block else cut].rstrip():
                yield opening + content
            start = cut

    def _skip_blank(self, start: int) -> int:
        """Where the next part begins: past blank lines, but before any indentation."""
        visible = _VISIBLE.search(self._text, start)
        if not visible:
            return len(self._text)
        block = self._block_around(start)
        if block and visible.start() >= block.body_end:
            return self._skip_blank(block.end)
        line_start = self._text.rfind("\n", start, visible.start()) + 1
        if block and visible.start() - start < self._limit // 2:
            return start
        if not line_start and (start == 0 or self._text[start - 1] == "\n"):
            line_start = start
        indented = line_start >= start and visible.start() - line_start < self._limit // 2
        return line_start if indented else visible.start()

    def _cut(self, start: int, opening: str) -> int:
        """Where the part that begins at `start`, after `opening`, ends."""
        end = self._reach(start, opening)
        if end == len(self._text):
            return end
        block = self._block_around(end)
        if not block:
            return self._best_break(self._masked, start, end, _PROSE_BREAKS, self._limit)
        body_start = max(start, block.body_start)
        closing = "\n" + block.fence
        taken = opening + self._text[start:body_start] + closing
        end = min(self._reach(body_start, taken), block.body_end)
        if _VISIBLE.search(self._text, start, block.start) and self._starts_afresh(block, taken, end):
            return block.start
        room = self._limit - len(block.fence + block.language + "\n" + closing)
        return self._best_break(self._text, body_start, end, _CODE_BREAKS, room)

    def _starts_afresh(self, block: Code, taken: str, end: int) -> bool:
        """Whether a block that overflows this part had better begin in the next."""
        return (
            self._reach(block.start, "") >= block.end
            or len(taken) > self._limit // 2
            or self._text.find("\n", block.body_start + 1, end + 1) < 0
            or (self._max_lines is not None and taken.count("\n") >= self._max_lines)
        )

    def _reach(self, start: int, taken: str) -> int:
        """How far a part may run from `start`, if it has to hold `taken` as well."""
        end = min(start + self._limit - len(taken), len(self._text))
        if self._max_lines is None:
            return end
        newline = start - 1
        for _ in range(max(1, self._max_lines - taken.count("\n"))):
            if (newline := self._text.find("\n", newline + 1, end)) < 0:
                return end
        return newline

    def _best_break(self, text: str, start: int, end: int, breaks: tuple[str, ...], room: int) -> int:
        """The last cut up to `end` at the best kind of break, given the `room` in the next part."""
        for separator in breaks:
            # A line break at the cut is dropped, so it may lie just past the end.
            found = text.rfind(separator, start, end + separator.count("\n"))
            if found < 0 or not _VISIBLE.search(text, start, found):
                continue
            cut = found + len(separator)
            next_fits = len(text) - cut <= room or text.find(separator, cut, cut + room + len(separator)) >= 0
            # A short part is worth it only if it keeps what follows in one piece.
            if next_fits or found - start >= (end - start) // 2:
                return cut
        if end == start:
            return start + 1  # a blank line of code used up the lines
        if text[end] == _MASK and (before_mask := len(text[start:end].rstrip(_MASK))):
            return start + before_mask
        cut = grapheme_start(text, end)
        return cut if cut > start and text[cut] != _MASK else end

    def _block_around(self, index: int) -> Code | None:
        found = bisect_left(self._blocks, (index,)) - 1
        return self._blocks[found] if found >= 0 and index < self._blocks[found].end else None

    @cached_property
    def _masked(self) -> str:
        """The text with its code and links blanked out, so that no break is found in them."""
        pieces, copied = [], 0
        for span in self._code:
            if span.is_block or span.end - span.start <= self._limit:
                pieces += [self._text[copied : span.start], _MASK * (span.end - span.start)]
                copied = span.end
        return _LINK.sub(self._mask_link, "".join(pieces) + self._text[copied:])

    def _mask_link(self, link: re.Match[str]) -> str:
        return _MASK * len(link[0]) if len(link[0]) <= self._limit else link[0]

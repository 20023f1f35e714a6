"""Discord's Markdown: where the code is in a text, and how to show a text literally."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import chain, zip_longest
from typing import NamedTuple

_ZERO_WIDTH_SPACE = "\u200b"
_JOINER = "\u200d"
_LONGEST_FENCE = 8
_LONGEST_GRAPHEME = 32

_BACKTICKS_OR_ESCAPE = re.compile(r"``*|\\(?:\\|`+)")
# What opens it could also close it, so a line is searched in vain only once.
_INLINE_CODE = re.compile(r"(?<!`)(``?+)[^\n]*?(?<!`)\1(?!`)")
_LANGUAGE_LINE = re.compile(r"([\w+#.-]{0,30}) ?\r?\n")
_LINE_WITHOUT_BACKTICKS = re.compile(r"[^`\n]*+(?!`)")

_CONTROL_OR_BIDI = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# The colon is for URLs: inside one that it links, Discord would show the other backslashes.
_FORMATTING = re.compile(r"[\\*_~|`\[\]<]|^[#>+-]|:(?=//)")
_LIST_NUMBER = re.compile(r"^(\d+)\.(?= )")
_MENTION = re.compile(r"@(?=everyone|here|[!&]?\d)")
_LINE_MARKUP = re.compile(r"^ {0,8}(?:(?:>{1,3}|#{1,6}|-#) +)++|^[ |:-]++$", re.MULTILINE)
_TABLE_ROW = re.compile(r"^\|(.++)(?<=\|)$", re.MULTILINE)
_INLINE_MARKUP = re.compile(
    r"\\(?P<escaped>[^\w\s\0]|_)"
    r"|\[(?P<label>[^\[\]\n]{1,300}+)\]\(<?https?://(?:[^\s()<>\0]|\(\w{0,60}\)){1,1000}+>?\)"
    r"|<(?P<url>https?://[^\s<>]{1,1000}+)>"
    r"|(?<![\w*])(?P<mark>\*{1,3}+|_{1,2}+|~~)(?P<stressed>[^\s*_].{0,300}?)(?<![\s\\])(?P=mark)(?![\w*])"
)
_MARK_OR_BREAK = re.compile(r"\\.|\*{1,3}|~~|\|\||``?|\n")
_EMOJI_MODIFIER = re.compile(r"[\u200d\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]")
_FLAG_LETTERS = "".join(map(chr, range(0x1F1E6, 0x1F200)))


class Code(NamedTuple):
    """Inline code or a code block: `text[start:end]`, of which `text[body_start:body_end]` is shown."""

    start: int
    body_start: int
    body_end: int
    end: int
    fence: str
    language: str = ""

    @property
    def is_block(self) -> bool:
        return len(self.fence) >= 3

    @property
    def is_closed(self) -> bool:
        return self.body_end < self.end


def find_code(text: str, start: int = 0, stop: int | None = None) -> Iterator[Code]:
    """The code that opens between `start` and `stop`, in order. It may end after `stop`."""
    while run := _BACKTICKS_OR_ESCAPE.search(text, start, len(text) if stop is None else stop):
        start = run.end()
        if run[0][0] == "\\" or len(run[0]) > _LONGEST_FENCE:
            continue
        read = _read_block if len(run[0]) >= 3 else _read_inline
        if code := read(text, run.start(), run[0]):
            yield code
            start = code.end


def _read_inline(text: str, start: int, fence: str) -> Code | None:
    span = _INLINE_CODE.match(text, start)
    return Code(start, start + len(fence), span.end() - len(fence), span.end(), fence) if span else None


def _read_block(text: str, start: int, fence: str) -> Code | None:
    after = start + len(fence)
    line = _LANGUAGE_LINE.match(text, after)
    body_start, language = (line.end(), line[1]) if line else (after, "")
    if not language and not (_starts_line(text, start) and _LINE_WITHOUT_BACKTICKS.match(text, after)):
        # Discord pairs fences in mid-line too, but shows a lone one as it is.
        close = text.find("```", body_start)
        return Code(start, body_start, close, close + 3, fence) if close >= 0 else None
    for run in re.compile(fence + "`*").finditer(text, body_start):
        # A fence that is part of the code, as in strip("```"), was not meant to close it.
        closes = not text[run.end() : run.end() + 1].strip() or _starts_line(text, run.start())
        if closes and len(run[0]) <= _LONGEST_FENCE:
            return Code(start, body_start, run.start(), run.end(), fence, language)
    return Code(start, body_start, len(text), len(text), fence, language)


def _starts_line(text: str, index: int) -> bool:
    return text[max(0, index - 40) : index].rstrip(" \t>")[-1:] in ("", "\n")


def with_marks_closed(begun: str) -> str:
    """Closes the emphasis, spoiler or inline code that a text ends in, or Discord would show its marks."""
    pieces, done = [], 0
    for code in find_code(begun):
        if not code.is_closed:
            return begun
        pieces.append(begun[done : code.start])
        done = code.end
    prose = "\0".join([*pieces, begun[done:]]).rstrip().rpartition("\n\n")[2]
    marks: list[str] = []
    for found in _MARK_OR_BREAK.finditer(prose):
        start, end = found.span()
        mark, before, after = found[0], prose[max(0, start - 1) : start], prose[end : end + 1]
        if mark == "\n":
            marks = [it for it in marks if it == "||"]
        elif mark[0] == "\\" or (marks and marks[-1][0] == "`"):
            continue
        elif mark in marks:
            del marks[marks.index(mark) :]
        elif mark == "***" and {"*", "**"} <= set(marks):
            marks = [it for it in marks if it[0] != "*"]
        elif after.strip() and after != mark[0] and not (before.isalnum() or before == mark[0]):
            marks.append(mark)
    return begun.rstrip() + "".join(reversed(marks)) if marks else begun


def escape(text: str) -> str:
    """Someone else's text on one line, with no formatting, link or mention in effect."""
    text = _FORMATTING.sub(r"\\\g<0>", _one_line(text))
    return _MENTION.sub("@" + _ZERO_WIDTH_SPACE, _LIST_NUMBER.sub(r"\1\\.", text))


def unescape(text: str) -> str:
    """Returns one of our own sentences for a reader who does not render Markdown."""
    return re.sub(r"\\([^\w\s]|_)", r"\1", text)


def plain_text(text: str) -> str:
    """Returns the words that Discord would show of this Markdown, without their formatting."""
    bodies, pieces, done = [], [], 0
    text = text.replace("\0", " ")
    for code in find_code(text):  # a NUL holds its place, since emphasis can reach across code
        pieces.append(text[done : code.start])
        bodies.append(text[code.body_start : code.body_end])
        done = code.end
    prose = _LINE_MARKUP.sub("", "\0".join([*pieces, text[done:]]))
    prose = _TABLE_ROW.sub(lambda row: ", ".join(map(str.strip, row[1][:-1].split("|"))) + ";", prose)
    prose = _without_inline_markup(prose)
    return "".join(chain.from_iterable(zip_longest(prose.split("\0"), bodies, fillvalue="")))


def _without_inline_markup(text: str) -> str:
    return _INLINE_MARKUP.sub(
        lambda it: it["escaped"] or it["url"] or _without_inline_markup(it["label"] or it["stressed"]), text
    )


def excerpt(markdown: str, limit: int) -> str:
    """Returns the start of someone else's Markdown as plain words on one line, safe to put in a message."""
    return escape(shorten(plain_text(markdown[: limit * 10]), limit))


def in_quotes(written: str, limit: int = 40) -> str:
    """What somebody wrote, for a message that finds fault with it."""
    return f"“{escape(shorten(written, limit))}”"


def inline_code(text: str) -> str:
    """The text as inline code on one line, whatever backticks it holds."""
    text = _CONTROL_OR_BIDI.sub(" ", text) or " "
    return f"`` {_part_backticks(text)} ``" if "`" in text else f"`{text}`"


def code_block(text: str, language: str = "") -> str:
    """The text as a code block that nothing in it can close."""
    body = _part_backticks(text) if "```" in text else text
    return "\n".join(("```" + language, body.rstrip("\n") or " ", "```"))


def _part_backticks(text: str) -> str:
    # Discord has neither longer fences nor escapes inside code.
    return re.sub("`(?=`)", "`" + _ZERO_WIDTH_SPACE, text)


def shorten(text: str, limit: int) -> str:
    """The text on one line of at most `limit` characters, ending in an ellipsis if it was cut."""
    text = _one_line(text)
    if len(text) <= limit:
        return text
    return text[: grapheme_start(text, limit - 1)].rstrip() + "…" if limit > 0 else ""


def _one_line(text: str) -> str:
    return " ".join(_CONTROL_OR_BIDI.sub(" ", text).split())


def grapheme_start(text: str, index: int) -> int:
    """The nearest place at or before `index` where a cut spares accents, joined emoji and flags."""
    if text[index] in _FLAG_LETTERS:
        before = text[max(0, index - 4096) : index]
        return index - (len(before) - len(before.rstrip(_FLAG_LETTERS))) % 2
    for cut in range(index, max(-1, index - _LONGEST_GRAPHEME), -1):
        continues = unicodedata.category(text[cut])[0] == "M" or _EMOJI_MODIFIER.match(text, cut)
        if cut == 0 or not (continues or text[cut - 1] == _JOINER):
            return cut
    return index

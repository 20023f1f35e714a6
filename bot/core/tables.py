"""Discord does not draw Markdown tables, so they become aligned code blocks."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import zip_longest

from bot.core.markdown import code_block, find_code, shorten

WIDEST = 42  # a phone wraps longer lines of code, and the columns are then past reading
WIDEST_LABEL = 18

_GAP = "  "
_RULE_LINE = re.compile(r"\n[ \t:-]*+\|[ \t|:-]*+\r?$", re.MULTILINE)
_RULE_CELL = re.compile(r":?-+:?")
_ROW_LINE = re.compile(r"\n[^\n|]*+\|[^\n]*+")
_CELL = re.compile(r"((?:\\.?|[^\\|])*+)(?:\||\Z)")
_CELL_WITH_CODE = re.compile(r"((?:\\.?|`[^`]{1,200}+`|[^\\|])*+)(?:\||\Z)")
_MARKUP = re.compile(
    r"\\(?P<escaped>[\\`*_|~\[\]<>])"
    r"|(?P<ticks>``?+)(?P<code>.{1,300}?)(?P=ticks)"
    r"|\[(?P<label>[^\[\]]{1,300}+)\]\(<?(?P<url>https?://(?:[^\s()<>]|\(\w{0,60}\)){1,1000}+)>?\)"
    r"|(?<![\w*])(?P<stars>\*{1,3}+)(?P<stressed>[^\s*].{0,300}?)(?<![\s*\\])(?P=stars)(?![\w*])"
    r"|<br ?/?>"
)
# A joined emoji, or one that a selector or a skin tone follows, is drawn as one wide character.
_ONE_EMOJI = re.compile(r".[\ufe0f\U0001f3fb-\U0001f3ff]|\u200d.[\ufe0f\U0001f3fb-\U0001f3ff]?")

Row = list[str]


def align_tables(text: str) -> str:
    if "|" not in text or not _RULE_LINE.search(text):
        return text
    pieces, done = [], 0
    links: dict[str, int] = {}
    for start, end in _tables(text):
        pieces += [text[done:start], _drawn(text[start:end].split("\n"), links)]
        done = end
    return "".join([*pieces, text[done:]])


def _tables(text: str) -> Iterator[tuple[int, int]]:
    for start, stop in _prose(text):
        end = start
        while rule := _RULE_LINE.search(text, end, stop):
            top, end = text.rfind("\n", start, rule.start()) + 1 or start, rule.end()
            if "|" in text[top : rule.start()] and all(map(_RULE_CELL.fullmatch, _cells(rule[0]))):
                while row := _ROW_LINE.match(text, end, stop):
                    end = row.end()
                yield top, end


def _prose(text: str) -> Iterator[tuple[int, int]]:
    """The runs of whole lines that no code block touches."""
    start = 0
    for code in find_code(text):
        if code.is_block and code.end > start:
            yield start, max(text.rfind("\n", start, code.start), start)
            start = text.find("\n", code.end) + 1 or len(text)
    yield start, len(text)


def _cells(line: str, expected: int = 0) -> Row:
    line = line.strip().removeprefix("|")
    cells = _CELL.findall(line)[:-1] or [""]
    if 0 < expected < len(cells):  # models forget to escape a pipe in code
        cells = _CELL_WITH_CODE.findall(line)[:-1]
    return [cell.strip() for cell in cells]


def _drawn(lines: list[str], links: dict[str, int]) -> str:
    """Links cannot be followed from a code block, so they are numbered and listed under it."""
    rule, earlier_links = _cells(lines.pop(1)), len(links)
    new_links: list[str] = []

    def plain(markup: re.Match[str]) -> str:
        if markup["code"]:
            return markup["code"].replace(r"\|", "|")
        if url := markup["url"]:
            if url not in links:
                new_links.append(url)
                links[url] = len(links) + 1
            return f"{_MARKUP.sub(plain, markup['label'])} [{links[url]}]"
        return markup["escaped"] or _MARKUP.sub(plain, markup["stressed"] or " ")

    rows = [[" ".join(_MARKUP.sub(plain, it).split()) for it in _cells(line, len(rule))] for line in lines]
    widths = [0] * max(map(len, rows))
    for row in rows:
        for column, cell in enumerate(row):
            widths[column] = max(widths[column], _width(cell))
    fits = sum(widths) + len(_GAP) * (len(widths) - 1) <= WIDEST
    body = _grid(rows, widths, rule) if fits else _records(rows)
    notes = (f"-# [{number}] {url}" for number, url in enumerate(new_links, earlier_links + 1))
    return "\n".join([code_block("\n".join(line.rstrip() for line in body)), *notes])


def _grid(rows: list[Row], widths: list[int], rule: Row) -> Iterator[str]:
    for row in [rows[0], ["-" * width for width in widths], *rows[1:]]:
        yield _GAP.join(
            _padded(cell, width, rule[column] if column < len(rule) else "")
            for column, (cell, width) in enumerate(zip(row, widths, strict=False))
        )


def _records(rows: list[Row]) -> Iterator[str]:
    """Each row as a paragraph, in which each cell has a line that begins with its heading."""
    headings, *body = rows
    labels = [shorten(heading, WIDEST_LABEL) for heading in headings]
    used = {column for row in body for column, cell in enumerate(row) if cell}
    unseen = [it for column, it in enumerate(headings) if it and (it != labels[column] or column not in used)]
    width = max((_width(label) for column, label in enumerate(labels) if column in used), default=0)
    paragraphs = [unseen] + [
        [
            _padded(label, width) + _GAP + cell
            for label, cell in zip_longest(labels[: len(row)], row, fillvalue="")
            if cell
        ]
        for row in body
    ]
    for number, paragraph in enumerate(filter(None, paragraphs)):
        yield from ["", *paragraph] if number else paragraph


def _padded(cell: str, width: int, rule: str = "") -> str:
    spare = width - _width(cell)
    before = 0 if not rule.endswith(":") else spare // 2 if rule.startswith(":") else spare
    return " " * before + cell + " " * (spare - before)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    text = _ONE_EMOJI.sub(lambda emoji: "" if emoji[0][0] == "\u200d" else "  ", text)
    return sum(
        2 if unicodedata.east_asian_width(character) in "WF" else 1
        for character in text
        if unicodedata.category(character) not in ("Mn", "Me", "Cf")
    )

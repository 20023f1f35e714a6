"""Discord does not draw Markdown tables, so they become aligned code blocks, or lists if too wide."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import zip_longest

from bot.core.markdown import code_block, escape, find_code, plain_text, shorten

WIDEST = 42  # a phone wraps longer lines of code, and the columns are then past reading
WIDEST_LABEL = 24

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
_MARKED = re.compile(r"[*\\]|://")  # bold marks around these would come out wrong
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

    written = [_cells(line, len(rule)) for line in lines]
    rows = [[" ".join(_MARKUP.sub(plain, it).split()) for it in row] for row in written]
    widths = [0] * max(map(len, rows))
    for row in rows:
        for column, cell in enumerate(row):
            widths[column] = max(widths[column], _width(cell))
    if sum(widths) + len(_GAP) * (len(widths) - 1) > WIDEST:
        for url in new_links:
            del links[url]
        return "\n".join(_list_items([list(map(_in_prose, row)) for row in written]))
    body = _grid(rows, widths, rule)
    notes = (f"-# [{number}] {url}" for number, url in enumerate(new_links, earlier_links + 1))
    return "\n".join([code_block("\n".join(line.rstrip() for line in body)), *notes])


def _grid(rows: list[Row], widths: list[int], rule: Row) -> Iterator[str]:
    for row in [rows[0], ["-" * width for width in widths], *rows[1:]]:
        yield _GAP.join(
            _padded(cell, width, rule[column] if column < len(rule) else "")
            for column, (cell, width) in enumerate(zip(row, widths, strict=False))
        )


def _list_items(rows: list[Row]) -> Iterator[str]:
    """Yields a line for each row, in which each cell follows its heading. Unlike code, it wraps well."""
    headings, body = [plain_text(it) for it in rows[0]], rows[1:]
    labels = [shorten(heading, WIDEST_LABEL) for heading in headings]
    used = {column for row in body for column, cell in enumerate(row) if cell}
    unseen = [it for column, it in enumerate(headings) if it and (it != labels[column] or column not in used)]
    if unseen:
        yield f"-# {escape(' · '.join(unseen))}"
    labels = [label and f"{escape(label)}: " for label in labels]
    for first, *others in body:
        cells = [f"**{first}**" if first and not _MARKED.search(first) else first, *others]
        if shown := [
            label + cell for label, cell in zip_longest(labels[: len(cells)], cells, fillvalue="") if cell
        ]:
            yield f"- {' · '.join(shown)}"


def _in_prose(cell: str) -> str:
    """Takes out what only a table needs: `<br>`, and the backslash before a pipe in code."""

    def mend(markup: re.Match[str]) -> str:
        if markup["code"]:
            return markup[0].replace(r"\|", "|")
        return " " if markup[0].startswith("<br") else markup[0]

    return " ".join(_MARKUP.sub(mend, cell).split())


def _padded(cell: str, width: int, rule: str) -> str:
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

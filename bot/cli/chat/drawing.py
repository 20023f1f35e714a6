"""Turns messages and work under way into lines of styled text."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from io import StringIO

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.markdown import CodeBlock, Heading, Markdown
from rich.syntax import Syntax
from rich.text import Text
from rich.theme import Theme

from bot.cli.chat.link import Json
from bot.cli.chat.markup import SMALL_PRINT, with_local_times
from bot.cli.printing import harmless
from bot.core.markdown import find_code, shorten

MOST_TASKS = 8

# Spaces that end a line, and a table's blank edges.
_PADDING = re.compile(r"(?m)^\x1b\[[0-9;]*m +\x1b\[0m\n|(?<! ) +$")
# The terminal's own colours, and no backgrounds, so that light and dark themes both work.
_THEME = Theme({"markdown.small": "dim", "markdown.code": "cyan", "markdown.code_block": "none"})
# Without HTML, since rich would drop whatever looks like a tag.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"]).disable("image")


class _Code(CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Syntax(str(self.text).rstrip(), self.lexer_name, theme="ansi_dark", word_wrap=True)


class _Heading(Heading):
    LEVEL_ALIGN = dict.fromkeys(Heading.LEVEL_ALIGN, "left")


class _Message(Markdown):
    elements = Markdown.elements | {"fence": _Code, "code_block": _Code, "heading_open": _Heading}
    inlines = Markdown.inlines | {"small"}

    def __init__(self, text: str) -> None:
        super().__init__("", hyperlinks=False)  # a link shows where it leads
        self.parsed = _PARSER.parse(harmless(text))
        for block in self.parsed:
            block.children = block.children and list(_as_in_discord(block.children))


def _as_in_discord(tokens: Sequence[Token]) -> Iterator[Token]:
    """Each line break counts, and a line may be small print."""
    starts_line, is_small = True, False
    for token in tokens:
        # Again, since parsing decodes entities and addresses.
        token.content = harmless(token.content)
        if token.type == "text":
            token.content = with_local_times(token.content)
            if starts_line and token.content.startswith(SMALL_PRINT):
                token.content, is_small = token.content.removeprefix(SMALL_PRINT), True
                yield Token("small_open", "small", 1)
        if starts_line := token.type in ("softbreak", "hardbreak"):
            token.type = "hardbreak"
            if is_small:
                is_small = False
                yield Token("small_close", "small", -1)
        yield token
    if is_small:
        yield Token("small_close", "small", -1)


@lru_cache(maxsize=2)  # a draft is drawn again at each key
def message(text: str, width: int) -> str:
    return _drawn(_Message(text), width)


def ending(text: str, width: int, rows: int) -> str:
    """The last rows of a message. Only so much is drawn, since a draft is drawn again whenever it grows."""
    start, left = len(text), 2 * rows  # some lines take no row
    while start and left > 0:
        begun = text.rfind("\n", max(0, start - left * width), start - 1) + 1 or max(0, start - left * width)
        start, left = begun, left - 1 - (start - begun) // width
    around = (code for code in find_code(text, stop=start) if code.is_block and code.end > start)
    opening = next((f"{code.fence}{code.language}\n" for code in around), "")
    return "\n".join(message(opening + text[start:], width).split("\n")[-rows:])


def typed(prompt: str, text: str, width: int) -> str:
    return _drawn(Text.assemble((prompt, "bold cyan"), (harmless(text).replace("\n", "\n  "), "bold")), width)


def progress(tasks: Sequence[Json], status: str, width: int) -> str:
    rows = [_task(task, width) for task in tasks[:MOST_TASKS]]
    if len(tasks) > MOST_TASKS:
        rows.append(Text(f"… and {len(tasks) - MOST_TASKS} more", "dim"))
    if status:
        rows.append(Text(shorten(status, width), "dim"))
    for row in rows:
        row.truncate(width - 1, overflow="ellipsis")
    return _drawn(Text("\n").join(rows), width)


def _task(task: Json, width: int) -> Text:
    lead = ("  " * task["depth"] + "└" if task["depth"] else "●") + f" #{task['number']} "
    details = shorten(f"{task['activity']} · {task['runtime']}", width)
    return Text.assemble((lead, "yellow"), shorten(task["label"], width // 2), (f"  {details}", "dim"))


def _drawn(renderable: RenderableType, width: int) -> str:
    console = Console(
        file=(file := StringIO()), width=width, force_terminal=True, color_system="standard", theme=_THEME
    )
    console.print(renderable)
    # Padding would wrap when the window is made narrower.
    return _PADDING.sub("", file.getvalue()).strip("\n")

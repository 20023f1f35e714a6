"""The outcome of one check, and how it looks on a terminal."""

import shutil
import sys
from dataclasses import dataclass
from textwrap import TextWrapper
from typing import Literal

from rich.console import Console
from rich.text import Text

from bot.cli.printing import plain

Status = Literal["ok", "fixed", "warning", "error"]

_MARKS: dict[Status, tuple[str, str]] = {
    "ok": ("✓", "green"),
    "fixed": ("✓", "green"),
    "warning": ("!", "yellow"),
    "error": ("✗", "red"),
}


@dataclass(frozen=True, slots=True)
class Finding:
    check: str
    status: Status
    message: str
    fix: str = ""
    script: str = ""  # shell commands to paste, shown neither wrapped nor indented

    @property
    def passed(self) -> bool:
        return self.status in ("ok", "fixed")


def show(finding: Finding) -> None:
    text = f"{finding.message}\n{finding.fix}".strip()
    Console(soft_wrap=True).print(Text.assemble(_MARKS[finding.status], " ", wrapped(text, "  ").lstrip()))
    if finding.script:
        print("", *map(plain, finding.script.splitlines()), "", sep="\n")


def wrapped(text: str, indent: str = "") -> str:
    """To the terminal's width, but never inside a link or a path. A pipe gets whole lines."""
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    lines = []
    for line in map(plain, text.split("\n")):  # names come from strangers, and could hold terminal codes
        hanging = indent + " " * (2 * (len(line) - len(line.lstrip())))
        wrapper = TextWrapper(width, indent, hanging, break_long_words=False, break_on_hyphens=False)
        lines.append(wrapper.fill(line))
    return "\n".join(lines)

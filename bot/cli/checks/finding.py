"""The outcome of one check, and how it looks on a terminal."""

from dataclasses import dataclass
from typing import Literal

from rich.console import Console
from rich.text import Text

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

    @property
    def passed(self) -> bool:
        return self.status in ("ok", "fixed")


def show(finding: Finding) -> None:
    # Soft wrapping keeps a link in one piece, so that it can be clicked.
    console = Console(soft_wrap=True, highlight=False)
    console.print(Text.assemble(_MARKS[finding.status], " ", _harmless(finding.message)))
    if finding.fix:
        console.print(Text(f"  {_harmless(finding.fix)}"))


def _harmless(text: str) -> str:
    """Names of servers and people come from strangers, and could hold terminal codes."""
    return "".join(character for character in text if character.isprintable() or character == "\n")

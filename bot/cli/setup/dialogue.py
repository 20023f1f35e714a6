"""Asking and telling. Unattended, a question takes its default and a fault ends the command."""

import asyncio
from collections.abc import Coroutine, Mapping
from typing import Any, TypeVar

from prompt_toolkit import prompt
from rich.console import Console
from rich.text import Text

from bot.cli.checks.finding import Finding, show, wrapped
from bot.core.errors import UserError

T = TypeVar("T")


class Dialogue:
    def __init__(self, *, unattended: bool) -> None:
        self.unattended = unattended
        self._console = Console(soft_wrap=True, highlight=False, markup=False, emoji=False)

    def heading(self, text: str) -> None:
        self._console.print(f"\n{text}", style="bold")

    def say(self, text: str) -> None:
        print(wrapped(text))

    def confirm_done(self, text: str) -> None:
        show(Finding("setup", "ok", text))

    def complain(self, problem: str, fix: str = "") -> None:
        self.report(Finding("setup", "error", problem, fix))

    def report(self, finding: Finding) -> bool:
        """Shows it, and says whether it passed."""
        if self.unattended and finding.status == "error":
            raise UserError(f"{finding.message} {finding.fix}".strip())
        show(finding)
        return finding.passed

    def wait(self, doing: str, work: Coroutine[Any, Any, T]) -> T:
        with self._console.status(Text(doing)):
            return asyncio.run(work)

    def ask(self, question: str, default: str = "") -> str:
        return self._read(f"{question} [{default}]: " if default else f"{question}: ") or default

    def ask_secret(self, question: str) -> str:
        return self._read(f"{question}: ", hidden=True).strip("\"'")

    def agrees(self, question: str) -> bool:
        while (answer := self._read(f"{question} [Y/n]: ").lower()) not in ("", "y", "yes", "n", "no"):
            self.complain("Answer y or n.")
        return not answer.startswith("n")

    def choose(self, question: str, options: Mapping[str, T]) -> T:
        """The first option is the default."""
        numbered = {str(number): label for number, label in enumerate(options, 1)}
        if not self.unattended:
            self.say("\n".join([question, *(f"  {number}. {label}" for number, label in numbered.items())]))
        while (answer := self.ask("Your choice", "1").rstrip(".")) not in numbered:
            self.complain(f"Answer with a number from 1 to {len(numbered)}.")
        return options[numbered[answer]]

    def _read(self, question: str, *, hidden: bool = False) -> str:
        try:
            return "" if self.unattended else prompt(question, is_password=hidden).strip()
        except EOFError:
            raise KeyboardInterrupt from None

"""Asking and telling. Unattended, a question takes its default and a fault ends the command."""

import asyncio
import getpass
from collections.abc import Callable, Coroutine, Mapping
from typing import Any, TypeVar

from rich.console import Console

from bot.cli.checks.finding import Finding, show
from bot.core.errors import UserError

T = TypeVar("T")


class Dialogue:
    def __init__(self, *, unattended: bool) -> None:
        self.unattended = unattended
        self._console = Console(soft_wrap=True, highlight=False, markup=False, emoji=False)

    def heading(self, text: str) -> None:
        self._console.print(f"\n{text}", style="bold")

    def say(self, text: str) -> None:
        self._console.print(text)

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
        with self._console.status(doing):
            return asyncio.run(work)

    def ask(self, question: str, default: str = "") -> str:
        return self._read(input, f"{question} [{default}]: " if default else f"{question}: ") or default

    def ask_secret(self, question: str) -> str:
        return self._read(getpass.getpass, f"{question} (it stays hidden): ").strip("\"'")

    def agrees(self, question: str) -> bool:
        while (answer := self._read(input, f"{question} [Y/n]: ").lower()) not in ("", "y", "yes", "n", "no"):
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

    def _read(self, read: Callable[[str], str], prompt: str) -> str:
        try:
            return "" if self.unattended else read(prompt).strip()
        except (EOFError, KeyboardInterrupt):
            print()
            raise KeyboardInterrupt from None

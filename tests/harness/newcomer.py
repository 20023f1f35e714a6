"""Someone at a keyboard, with an empty home folder, running commands inside the test's process."""

import asyncio
import os
import sys
from dataclasses import replace

from bot.cli.main import main
from bot.config.loading import load_config
from bot.config.providers import BUILT_IN
from tests.harness.bot_process import Finished


class Newcomer:
    def __init__(self, home, model, monkeypatch, capsys):
        self.home = home
        self.state_dir = home / ".threadwright"
        self.config_path = self.state_dir / "config.json5"
        self.dotenv = self.state_dir / ".env"
        self.env = {"HOME": str(home), "PATH": os.defpath}
        self.hidden = []  # the answers that were asked for without echo
        self.zones = []  # the answers to the question for the time zone, which is otherwise just confirmed
        self._answers = []
        self._monkeypatch, self._capsys = monkeypatch, capsys
        monkeypatch.setattr(os, "environ", self.env)
        monkeypatch.setattr("bot.cli.setup.dialogue.prompt", self._type)
        # No choice can reach a real provider, or whatever listens on Ollama's port.
        for name, built_in in BUILT_IN.items():
            if built_in.base_url.startswith("https:") or name == "ollama":
                scripted = replace(built_in, api="openai-completions", base_url=model.base_url)
                monkeypatch.setitem(BUILT_IN, name, scripted)

    async def run(self, *arguments, answers=None):
        """With `answers`, on a terminal. An answer may be a function of the screen so far."""
        self._answers, self._screen = list(answers or ()), ""
        self._monkeypatch.setattr(sys, "argv", ["threadwright", *map(str, arguments)])
        self._monkeypatch.setattr("bot.cli.gateway.on_terminal", lambda: answers is not None)
        code = await asyncio.to_thread(_exit_code)
        out, err = self._capsys.readouterr()
        assert not self._answers, f"Never asked for {self._answers}:\n{self._screen}{out}{err}"
        return Finished(code, self._screen + out, err)

    def config(self):
        """As a later start sees it, from a shell with nothing set."""
        return load_config(environ={"HOME": str(self.home)})

    def write(self, name, content):
        (path := self.home / name).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
        path.write_bytes(content.encode())
        return path

    def files(self):
        return {path: path.read_bytes() for path in self.home.rglob("*") if path.is_file()}

    def _type(self, prompt, *, is_password):
        self._screen += f"{self._capsys.readouterr().out}{prompt}\n"
        if "time zone" in prompt:
            return self.zones.pop(0) if self.zones else ""
        assert self._answers, f"No answer is left:\n{self._screen}"
        answer = self._answers.pop(0)
        if is_password:
            self.hidden.append(answer)
        return answer(self._screen) if callable(answer) else answer


def option(label):
    """Picks from the newest menu that has it."""

    def number(screen):
        lines = [line for line in screen.splitlines() if f". {label}" in line]
        assert lines, f"{label!r} is not offered:\n{screen}"
        return lines[-1].partition(".")[0]

    return number


def ctrl_c(screen):
    raise KeyboardInterrupt


def _exit_code():
    try:
        main()
    except SystemExit as exit_:
        return exit_.code
    return 0

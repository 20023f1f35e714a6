"""Runs `threadwright` without starting a process."""

import asyncio
import json
import os
import sys

import pytest

from bot.cli.main import main
from bot.gateway import logs


@pytest.fixture
def threadwright(monkeypatch, capsys, tmp_path):
    """Runs a command in this process, with an empty home and nothing else in the environment."""
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path)})

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["threadwright", *arguments])
        capsys.readouterr()
        try:
            code = main() or 0
        except SystemExit as exit_:
            code = exit_.code
        return code, *capsys.readouterr()

    return run


@pytest.fixture
def admin(scene, threadwright, tmp_path, monkeypatch):
    """Runs a command on the scene's state, on a thread, so that the bot and the model go on meanwhile."""
    os.environ["THREADWRIGHT_STATE_DIR"] = str(scene.bot.state_dir)
    os.environ["THREADWRIGHT_CONFIG"] = str(config_file := tmp_path / "config.json5")

    monkeypatch.setattr(logs, "start_logging", lambda *_: None)  # the log is the test run's

    async def run(*arguments):
        """With --json, what it printed. Otherwise its exit code, stdout and stderr."""
        config_file.write_text(json.dumps(scene.bot.config))
        code, out, err = await asyncio.to_thread(threadwright, *map(str, arguments))
        return json.loads(out) if "--json" in arguments else (code, out, err)

    return run

"""The workspace's prompt files, as much of each as fits. A file is read again only when it has changed."""

import os
import stat
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from loguru import logger

from bot.config.config import Agent, Config
from bot.core.encodings import SAMPLE_BYTES, decode, is_binary
from bot.core.errors import UserError

NAMES = ("AGENTS.md", "TOOLS.md", "SOUL.md", "IDENTITY.md", "USER.md")


class PromptFile(NamedTuple):
    """What the model gets of a prompt file and, unless that is all of it, what an owner is told."""

    name: str
    text: str
    problem: str = ""  # continues a sentence that starts with the name
    fix: str = ""


def prompt_files(config: Config, agent: Agent, *, with_memory: bool) -> list[PromptFile]:
    files: list[PromptFile] = []
    left = config.agents.defaults.bootstrap_total_max_chars
    for name in (*NAMES, "MEMORY.md") if with_memory else NAMES:
        if file := _load(config, agent.workspace, name, max(left, 0)):
            files.append(file)
            left -= len(file.text)
            if file.problem:
                _log_once(f"{agent.workspace / name} {file.problem}. {file.fix}")
    return files


def read_start(path: Path, characters: int) -> str:
    """Returns the start of a text file in any encoding, with plain line ends."""
    with path.open("rb") as stream:
        # A character takes up to 4 bytes, and a line end 8.
        text = decode(stream.read(min(max(SAMPLE_BYTES + 1, 8 * characters + 4), path.stat().st_size)))
    text = text.replace("\r\n", "\n").replace("\r", "\n")[:characters]
    if is_binary(text):
        raise UserError("It is not text.")
    return text


def _load(config: Config, workspace: Path, name: str, left: int) -> PromptFile | None:
    try:
        status = os.stat(f"{workspace}/{name}")  # noqa: PTH116 - a fifth of the cost, on every run
    except OSError:
        return None
    if not stat.S_ISREG(status.st_mode):
        return None
    if not (path := (workspace / name).resolve()).is_relative_to(workspace.resolve()):
        return _left_out(name, "it links to a file outside the workspace", "Copy that file here.")
    limits = config.agents.defaults
    try:
        version = (status.st_ino, status.st_size, status.st_ctime_ns)
        text = _cached(path, limits.bootstrap_max_chars + 1, version)
    except (OSError, UserError):
        return _left_out(name, "it cannot be read as text", "Save it as plain text that the bot may read.")
    if len(text) <= (room := min(limits.bootstrap_max_chars, left)) or not text.strip():
        return PromptFile(name, text.strip())
    if room == limits.bootstrap_max_chars:
        fix = f"Shorten it, or raise `agents.defaults.bootstrapMaxChars` ({room:,})."
    else:
        total = limits.bootstrap_total_max_chars
        fix = f"Shorten the prompt files, or raise `agents.defaults.bootstrapTotalMaxChars` ({total:,})."
    shown = config.redact.without_begun(text[:room])
    problem = f"is cut: the model gets only its first {room:,} characters"
    return PromptFile(name, f"{shown}\n[… the rest of {name} is cut]".lstrip(), problem, fix)


def _left_out(name: str, reason: str, fix: str) -> PromptFile:
    return PromptFile(name, f"[Left out: {reason}]", f"is left out of the prompt: {reason}", fix)


@lru_cache(maxsize=128)
def _cached(path: Path, characters: int, version: object) -> str:
    return read_start(path, characters)


@lru_cache(maxsize=128)
def _log_once(warning: str) -> None:
    logger.warning("{}", warning)

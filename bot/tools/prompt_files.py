"""The question before a run that has read outside text changes what later runs are told."""

import difflib
from contextlib import suppress
from pathlib import Path

from bot.config.config import Config
from bot.core.encodings import decode
from bot.core.errors import UserError
from bot.core.questions import Question, confirmation
from bot.sessions import folders
from bot.sessions.reach import MEMORY, PROMPT_FILES, SKILLS, identities, in_workspaces, linked_skills, real

MAX_COMPARED_BYTES = 200_000
MAX_MATCHED_LINES = 2000  # matching more can take minutes


def includes(config: Config, path: Path) -> bool:
    """Whether the path is a prompt file or in a skill, under any of its names."""
    guarded = (*in_workspaces(config, *PROMPT_FILES, MEMORY, SKILLS), *linked_skills(config))
    return not identities([*guarded, *map(real, guarded)]).isdisjoint(identities([path, *path.parents]))


def confirm_change(path: Path, new: bytes) -> Question:
    """Returns the question, which shows the diff."""
    old = b""
    with suppress(FileNotFoundError), folders.opened(path) as stream:
        old = stream.read(MAX_COMPARED_BYTES + 1)
    if max(len(old), len(new)) > MAX_COMPARED_BYTES:
        raise UserError("This change needs approval, and the file is too large to show. Ask after /new.")
    return confirmation("change its instructions", _diff(path, old, new), may_be_long=True)


def _diff(path: Path, old: bytes, new: bytes) -> str:
    """Only a line feed ends a line, so no other character can hide one."""
    before, after = (decode(it, "backslashreplace").split("\n") if it else [] for it in (old, new))
    if max(len(before), len(after)) > MAX_MATCHED_LINES:
        lines = [*(f"-{line}" for line in before), *(f"+{line}" for line in after)]
    else:
        lines = list(difflib.unified_diff(before, after, lineterm="", n=2))[2:]
    return "\n".join([str(path), *lines])

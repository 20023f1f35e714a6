"""Finds a workspace's skills. Every run asks, so a file is read again only when it has changed."""

import os
import re
import stat
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from loguru import logger

from bot.agent.workspace_files import read_start
from bot.config.channels import policy_of
from bot.config.config import Agent, Config
from bot.core.errors import UserError
from bot.core.markdown import shorten
from bot.core.routes import Route

MOST_SKILLS = 2000
HEAD_CHARACTERS = 16_000
LONGEST_NAME, LONGEST_DESCRIPTION = 64, 300

_FRONT_MATTER = re.compile(r"\s*+---[ \t]*+\n(.*?)(?:^(?:---|\.\.\.)[ \t]*+$|\Z)", re.DOTALL | re.MULTILINE)
_FIELD = re.compile(r"^([\w-]++)[ \t]*+:(.*+(?:\n(?:[ \t].*+)?+$)*+)", re.MULTILINE)
_BLOCK_MARK = re.compile(r"[>|][-+\d]{0,2}[ \t]*+(?:#.*+)?(?:\n|\Z)")
_QUOTED = re.compile(r"""(?:"((?:[^"\\]|\\.)*+)"|'((?:[^']|'')*+)')\s*+(?:#.*+)?""", re.DOTALL)
_PROSE = re.compile(r"^[ \t]*+[^#\s].*", re.MULTILINE)


class Skill(NamedTuple):
    folder: str
    name: str
    description: str


def skills_for(config: Config, agent: Agent, route: Route) -> Iterator[Skill]:
    """Those that the config leaves this agent in this place. It may call one by its name or its folder's."""
    allowlists = [it for it in (agent.skills, policy_of(config, route).skills) if it is not None]
    turned_off = {name for name, entry in config.skills.entries.items() if not entry.enabled}
    for skill in _installed(agent.workspace):
        names = {skill.name, skill.folder}
        if names.isdisjoint(turned_off) and not any(map(names.isdisjoint, allowlists)):
            yield skill


def _installed(workspace: Path) -> Iterator[Skill]:
    root = f"{workspace}/skills"
    try:
        with os.scandir(root) as listing:
            folders = sorted((it.name, it.is_symlink()) for it in listing if not it.name.startswith("."))
    except OSError:
        return
    root_is_link = os.path.islink(root)  # noqa: PTH114 - pathlib would double the cost of this function
    if len(folders) > MOST_SKILLS:
        _warn_once(f"{root}/{folders[MOST_SKILLS][0]}", f"only the first {MOST_SKILLS:,} are read")
    for folder, is_link in folders[:MOST_SKILLS]:
        file = f"{root}/{folder}/SKILL.md"
        try:
            found = os.lstat(file)
            if root_is_link or is_link or stat.S_ISLNK(found.st_mode):
                target = Path(os.path.realpath(file, strict=True))
                if not target.is_relative_to(workspace.resolve()):
                    _warn_once(file, f"it links to a file outside {workspace}")
                    continue
                found = target.stat()
        except OSError:
            continue
        version = (found.st_ino, found.st_size, found.st_ctime_ns)
        if stat.S_ISREG(found.st_mode) and folder.isprintable() and (skill := _read(file, folder, version)):
            yield skill


@lru_cache(maxsize=4096)
def _read(file: str, folder: str, version: object) -> Skill | None:
    try:
        text = read_start(Path(file), HEAD_CHARACTERS)
    except (OSError, UserError):
        _warn_once(file, "it cannot be read as text")
        return None
    return described(folder, text)


def described(folder: str, text: str) -> Skill | None:
    """None if the text asks that the model is not told of it."""
    # Much front matter is not valid YAML, as in `description: Use when: asked`, so fields are read by line.
    head = _FRONT_MATTER.match(text)
    fields = {name.lower(): _scalar(value) for name, value in _FIELD.findall(head[1] if head else "")}
    if fields.get("disable-model-invocation", "").lower() == "true":
        return None
    prose = _PROSE.search(text, head.end() if head else 0)
    name = shorten(fields.get("name", ""), LONGEST_NAME) or shorten(folder, LONGEST_NAME)
    description = shorten(fields.get("description", ""), LONGEST_DESCRIPTION)
    return Skill(folder, name, description or shorten(prose[0] if prose else "", LONGEST_DESCRIPTION))


def _scalar(written: str) -> str:
    value = written.strip()
    if mark := _BLOCK_MARK.match(value):
        return value[mark.end() :]
    if not (quoted := _QUOTED.fullmatch(value)):
        return value.partition(" # ")[0].strip()
    if quoted[1] is None:
        return quoted[2].replace("''", "'")
    return re.sub(r'\\(["\\nt\n])', lambda escape: escape[1] if escape[1] in '"\\' else " ", quoted[1])


@lru_cache(maxsize=256)
def _warn_once(file: str, reason: str) -> None:
    logger.warning("The skill {} is left out of the prompt: {}.", file, reason)

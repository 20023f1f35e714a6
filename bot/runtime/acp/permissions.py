"""A coding agent's request for permission, as a question for people."""

from collections.abc import Iterator
from difflib import unified_diff
from pathlib import Path

import orjson
from acp import schema

from bot.core.questions import Question

LONGEST_CHANGE = 4000
_LARGEST_COMPARED = 200_000

# "Allow for this task" covers all later requests with the same action.
_ACTIONS = {
    "read": "read files on the host",
    "search": "search files on the host",
    "edit": "change files on the host",
    "delete": "delete files on the host",
    "move": "move files on the host",
    "execute": "run a command on the host",
    "fetch": "fetch from the network",
    "switch_mode": "change its mode",
}


def question_about(call: schema.ToolCallUpdate, folder: Path) -> Question:
    """Everything is shown whole, except what a file would hold."""
    changes = [it for it in call.content or () if isinstance(it, schema.FileEditToolCallContent)]
    paths = dict.fromkeys([*(it.path for it in call.locations or ()), *(it.path for it in changes)])
    lines = [f"# in {folder}", call.title or "", *paths]
    if changes and call.kind == "edit":
        lines.append(_cut("\n".join(line for change in changes for line in _compared(change))))
    elif call.raw_input:
        lines.append(orjson.dumps(call.raw_input, option=orjson.OPT_INDENT_2).decode())
    else:
        lines += [
            it.content.text
            for it in call.content or ()
            if isinstance(it, schema.ContentToolCallContent)
            and isinstance(it.content, schema.TextContentBlock)
        ]
    action = _ACTIONS.get(call.kind or "", "use another tool on the host")
    return Question(action, "\n".join(filter(None, lines)), "acp.permissions")


def _compared(change: schema.FileEditToolCallContent) -> Iterator[str]:
    old, new = change.old_text or "", change.new_text
    if len(old) + len(new) > _LARGEST_COMPARED:
        yield f"[{change.path}: too large to compare; {len(old):,} characters become {len(new):,}]"
    else:
        yield from unified_diff(old.splitlines(), new.splitlines(), change.path, change.path, lineterm="")


def _cut(diff: str) -> str:
    unseen = len(diff) - LONGEST_CHANGE
    return f"{diff[:LONGEST_CHANGE]}\n[{unseen:,} more characters are NOT shown]" if unseen > 0 else diff

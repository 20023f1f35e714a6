"""A coding agent's request for permission, as a question for people."""

from collections.abc import Iterator
from difflib import unified_diff
from pathlib import Path

import orjson
from acp import schema

from bot.core.questions import Question

_LARGEST_COMPARED = 1_000_000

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
    changes = [it for it in call.content or () if isinstance(it, schema.FileEditToolCallContent)]
    paths = dict.fromkeys([*(it.path for it in call.locations or ()), *(it.path for it in changes)])
    lines = [f"# in {folder}", call.title or "", *paths]
    lines += [line for change in changes for line in _compared(change)]
    if call.raw_input and not (changes and call.kind == "edit"):  # an edit's input would repeat its diff
        lines.append(orjson.dumps(call.raw_input, option=orjson.OPT_INDENT_2).decode())
    elif not changes:
        lines += [
            it.content.text
            for it in call.content or ()
            if isinstance(it, schema.ContentToolCallContent)
            and isinstance(it.content, schema.TextContentBlock)
        ]
    action = _ACTIONS.get(call.kind or "", "use another tool on the host")
    return Question(action, "\n".join(filter(None, lines)), "acp.permissions", may_be_long=True)


def _compared(change: schema.FileEditToolCallContent) -> Iterator[str]:
    old, new = change.old_text or "", change.new_text
    if len(old) + len(new) > _LARGEST_COMPARED:
        yield f"[{change.path} is too large to compare. All of it becomes:]\n{new}"
    else:  # not `splitlines`, which would hide a carriage return
        yield from unified_diff(old.split("\n"), new.split("\n"), change.path, change.path, lineterm="")

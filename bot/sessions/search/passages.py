"""What can be found of an entry, and by whom.

Who may find a passage is indexed with it, as marks: words that no text can hold. So the index itself applies
a scope, and a narrow one is as quick as a wide one.
"""

import re
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from typing import Literal, NamedTuple

from bot.core.entries import Input, Reply, decode
from bot.core.quoting import RUNTIME, STEERING, SUBAGENT_TASK
from bot.core.redaction import Redactor
from bot.core.routes import decode_route
from bot.core.sanitising import is_silent, sanitise
from storage import sessions
from storage.tables import Session, Task
from storage.transaction import Transaction

Scope = Literal["session", "below", "agent", "conversation", "place", "asker"]

_NOT_THEIR_WORDS = re.compile(
    rf"^(?:.*:\n)?<data>\n(?s:.*?)\n</data>$|^{re.escape(RUNTIME)}.*(?:\n<data>\n(?s:.*?)\n</data>$)?"
    rf"|^{re.escape(SUBAGENT_TASK)}|^{re.escape(STEERING)}",
    re.MULTILINE,
)
_SPEAKER = re.compile(r"(?:\[From [^\]]*\] )?(.{1,40}?) \(\w{3} [\d-]{10} [\d:]{5} UTC\): ?")


class Saying(NamedTuple):
    role: str
    speaker: str  # if it is a person with a name
    text: str


def saying_in(body: str, redact: Redactor) -> Saying | None:
    """A result is found where the sub-agent gave it, and not again where it was handed over."""
    match decode(body):
        case Reply(text=text) if (text := sanitise(text, redact)) and not is_silent(text):
            return Saying("assistant", "", text)
        case Input(text=text, source="person" | "task"):
            text = sanitise(_NOT_THEIR_WORDS.sub("", text), redact)
            named = _SPEAKER.match(text)
            return Saying("user", named[1], text[named.end() :]) if named else Saying("user", "", text)
    return None


def mark(scope: Scope, name: str) -> str:
    return "§" + blake2b(f"{scope} {name}".encode(), digest_size=10).hexdigest()


def marks_of_session(tx: Transaction, session: Session) -> Iterator[str]:
    yield from (mark("session", session.key), mark("agent", session.agent_id))
    if not session.depth:
        yield mark("conversation", session.key)
    key: str | None = session.key
    while key:
        yield mark("below", key)
        key = above.requester_key if (above := sessions.find(tx, key)) else None


def marks_of_task(session: Session, task: Task) -> Iterator[str]:
    route = decode_route(task.route)
    yield from (mark("asker", task.asker), mark("place", route.place))
    # An owner can send a sub-agent work from a DM or another channel, which its conversation must not see.
    if not route.private and session.root_key.rpartition(":")[2] in (route.target, route.parent):
        yield mark("conversation", session.root_key)


def task_at(tasks: Sequence[Task], moment: float) -> Task | None:
    """The one that a sub-agent was then working on."""
    begun = [task for task in tasks if task.started_at is not None and task.started_at <= moment]
    return max(begun, key=lambda task: task.started_at or 0, default=None)

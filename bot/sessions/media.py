"""Turning `MEDIA:` lines into files. They reach people through every hand-over, repeated or not."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from bot.config.config import Config
from bot.core.channel import File
from bot.core.errors import UserError
from bot.core.markdown import find_code
from bot.core.media import split_media
from bot.core.routes import SCRIPT, decode_route
from bot.sessions import folders
from storage import sessions, tasks
from storage.tables import Origin, Session, Task
from storage.transaction import Transaction

MOST_ATTACHMENTS = 20


class Wanted(NamedTuple):
    session: Session  # in whose folder the path starts
    path: str


def of_results(tx: Transaction, ended: Iterable[Task]) -> list[Wanted]:
    """The files that these results name, or inherit. A diff is left for whoever retells them to choose."""
    found: list[Wanted] = []
    for task in ended:
        if decode_route(task.route).channel == SCRIPT:  # a program relies on getting every diff
            found += _diff_of(tx, task)
        found += _beside(_of_children(tx, task), sessions.get(tx, task.child_key), _named_by(task))
    return found


def beside_result(tx: Transaction, task: Task) -> list[Wanted]:
    """What a result that nobody retells brings without naming it: its diff, and its children's files."""
    return [*_diff_of(tx, task), *_of_children(tx, task)]


def _diff_of(tx: Transaction, task: Task) -> list[Wanted]:
    if task.diff and (task.ended_at is None or task.status == "succeeded"):
        return [Wanted(sessions.get(tx, task.requester_key), task.diff)]
    return []


def _of_children(tx: Transaction, task: Task) -> list[Wanted]:
    if task.started_at is None:
        return []
    children = tasks.children_ended_since(tx, task.child_key, task.started_at)
    return of_results(tx, (child for child in children if child.tree_id == task.tree_id))


def with_files(
    config: Config, origin: Origin, session: Session, text: str, inherited: Sequence[Wanted] = ()
) -> tuple[str, list[File]]:
    """The text without its `MEDIA:` lines, but with a note on each file that cannot be sent."""
    text, own = split_media(text)
    return _attached(config, origin, text, _beside(inherited, session, own))


def _attached(config: Config, origin: Origin, text: str, wanted: Sequence[Wanted]) -> tuple[str, list[File]]:
    files, notes = [], []
    for source, path in wanted[:MOST_ATTACHMENTS]:
        try:
            files.append(folders.file_to_send(config, source, origin, path))
        except UserError as error:
            notes.append(f"-# {error}")
    if len(wanted) > MOST_ATTACHMENTS:
        notes.append(f"-# Only the first {MOST_ATTACHMENTS} files are attached.")
    open_fences = [code.fence for code in find_code(text) if not code.is_closed] if notes else []
    return "\n".join([text, *open_fences, *notes]).strip(), list(dict.fromkeys(files))


def with_result_files(
    tx: Transaction, config: Config, origin: Origin, task: Task, text: str
) -> tuple[str, list[File]]:
    """For a result that people get as it is, and not retold. `text` is the result with a heading."""
    text = text.replace(task.result, split_media(task.result)[0]) if _named_by(task) else text
    return _attached(config, origin, text, [*_diff_of(tx, task), *of_results(tx, [task])])


def _named_by(task: Task) -> list[str]:
    """Only a model's own words attach files. The account of a failure can quote a server or a tool."""
    return split_media(task.result)[1] if task.status == "succeeded" else []


def _beside(inherited: Sequence[Wanted], session: Session, own: Iterable[str]) -> list[Wanted]:
    """A path that a requester merely repeats still means its child's file."""
    repeated = {wanted.path for wanted in inherited}
    return [*inherited, *(Wanted(session, path) for path in own if path not in repeated)]

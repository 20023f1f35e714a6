"""Which of a session's mail is read by which run, and when."""

from collections.abc import Sequence

from bot.agent.requests import tokens_in
from bot.core.routes import is_same_place
from storage import mail, tasks
from storage.tables import Mail, Origin, Run, Session, Task
from storage.transaction import Transaction

SKIPPED = "Skipped: new input arrived before this call began."


def same_audience(session: Session, one: Origin, other: Origin) -> bool:
    """A run acts for one person in one place. A sub-agent's audience is always its requester."""
    if session.depth:
        return True
    return (one.asker, one.owner) == (other.asker, other.owner) and is_same_place(one.route, other.route)


def ready(tx: Transaction, session: Session, task_id: str | None) -> list[Mail]:
    """Unread mail, less what is meant for a later task, and what waits for a transcript or for results."""
    letters = [
        letter
        for letter in mail.unread(tx, session.key)
        if letter.kind == "completion" or letter.task_id == task_id
    ]
    for waiting in [letter for letter in letters if letter.recordings]:
        letters = [letter for letter in letters if not _is_behind(session, letter, waiting)]
    if not any(letter.held for letter in letters):
        return letters
    awaited = [task for task in tasks.unfinished_children(tx, session.key) if task.awaited == "all"]
    return [
        letter
        for letter in letters
        if not (letter.held and any(same_audience(session, letter, task) for task in awaited))
    ]


def awaits_transcript(tx: Transaction, session: Session, task_id: str | None) -> bool:
    return any(it.recordings and it.task_id == task_id for it in mail.unread(tx, session.key))


def is_steered(tx: Transaction, session: Session, run: Run) -> bool:
    return any(letter.kind != "completion" for letter in _for_run(tx, session, run))


def take(
    tx: Transaction, session: Session, run: Run, room: int | None = None, *, results: bool = True
) -> list[Mail]:
    """Takes the input of a run's next step: as much as fits into `room` tokens, and the rest next time.

    Words come before results and never with them: a model that gets both tends to answer only one.
    """
    letters = _for_run(tx, session, run)
    words = [letter for letter in letters if letter.kind != "completion"]
    if words or not results:
        later = [letter for letter in words[1:] if letter.kind == "followup"]
        letters = [letter for letter in letters if not is_result(letter) and letter not in later]
    if room is not None:
        letters = _fitting(letters, room, at_least_one=bool(words) or not (run.steps and run.hands_over))
    mail.remove(tx, letters)
    if read := [letter for letter in letters if is_result(letter)]:
        _note_read(tx, session, run, read)
    return letters


def count_results(tx: Transaction, session: Session, run: Run) -> int:
    """Returns how many results are ready for the run."""
    return sum(map(is_result, _for_run(tx, session, run)))


def is_completion(letter: Mail) -> bool:
    """Whether it tells of a task's end. Notes about refused posts have the same kind, and no task."""
    return letter.kind == "completion" and letter.task_id is not None


def is_result(letter: Mail) -> bool:
    """A completion that is owed an answer, unlike one that is only for the record."""
    return letter.kind == "completion" and letter.wakes


def owed(tx: Transaction, session: Session, origin: Origin) -> list[Task]:
    return [task for task in tasks.being_read(tx, session.key) if same_audience(session, task, origin)]


def mute(tx: Transaction, letter: Mail) -> None:
    """Keeps a completion for the record, but lets it start no run."""
    mail.set_urgency(tx, letter, wakes=False)
    tasks.set_delivery(tx, str(letter.task_id), "not_applicable")


def expect(tx: Transaction, letter: Mail, *, held: bool) -> None:
    """Makes a completion one that is owed an answer."""
    mail.set_urgency(tx, letter, wakes=True, held=held)
    tasks.set_delivery(tx, str(letter.task_id), "pending")


def _is_behind(session: Session, letter: Mail, waiting: Mail) -> bool:
    """Whether it is the waiting message, or a later one for the same audience, whose order must hold."""
    return letter.id >= waiting.id and letter.kind != "completion" and same_audience(session, letter, waiting)


def _for_run(tx: Transaction, session: Session, run: Run) -> list[Mail]:
    """What is only for the record can be read for anybody. Some messages wait for a run of their own."""
    return [
        letter
        for letter in ready(tx, session, run.task_id)
        if (not letter.wakes or same_audience(session, letter, run))
        and not (run.steps and letter.kind in ("followup", "collect"))
    ]


def _fitting(letters: Sequence[Mail], room: int, *, at_least_one: bool) -> list[Mail]:
    """Returns the oldest that fit. What is only for the record gets the room that the others leave."""
    taken: set[int] = set()
    for letter in sorted(letters, key=lambda it: not it.wakes):
        room -= tokens_in(letter.text)
        if room < 0 and (taken or not at_least_one):
            break
        taken.add(letter.id)
    return [letter for letter in letters if letter.id in taken]


def _note_read(tx: Transaction, session: Session, run: Run, results: Sequence[Mail]) -> None:
    for letter in results:
        tasks.set_delivery(tx, str(letter.task_id), "delivered" if session.depth else "reading")
    for task in tasks.unfinished_children(tx, session.key):
        if task.awaited == "any" and same_audience(session, task, run):
            tasks.set_awaited(tx, task, "no")

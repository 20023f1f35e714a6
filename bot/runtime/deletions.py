"""What a message's deletion or edit does to the bot's copies of it.

One transaction changes the store. The JSONL copy and the files follow from rows, so a crash loses nothing.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from uuid import uuid4

from bot.agent.window import paged
from bot.config.config import Config
from bot.core.channel import Content
from bot.core.channel_history import attachments_folder
from bot.core.entries import Entry, Input, Reply, ToolResult, decode, encode
from bot.core.markdown import shorten
from bot.core.quoting import RUNTIME
from bot.core.routes import decode_route
from bot.runtime.inbox import Said, stored_words
from bot.sessions import exposure, history, posts
from bot.sessions.message_text import (
    DELETED,
    DELETED_QUOTE,
    quoted_files_folder,
    saved_input_name,
    without_quote,
    without_quoted_files,
    without_read_message,
)
from bot.subagents import completions, lifecycle, stopping
from bot.subagents.targets import LONGEST_LABEL
from storage import (
    history_reads,
    mail,
    message_copies,
    outbox,
    runs,
    saved_files,
    search,
    sessions,
    tasks,
    transcripts,
    trees,
)
from storage.owners import GATEWAY
from storage.tables import Mail, Origin, Post, SavedFile, Session, Task, Transcript, TranscriptEntry
from storage.transaction import Transaction

# How far back a dropped summary is written again, which bounds what one deletion can cost.
MAX_RESUMMARISED_CHARACTERS = 400_000
FILES_REMOVED = f"{RUNTIME} Its sender removed an attachment, so none was kept. Ask for what you need."

_CUT = "(The start of the conversation was cut, because a message in it was deleted.)"
_CUT_NOTICE = (
    "-# A message was deleted, so I dropped the summary that may have retold it. I no longer have the "
    "oldest part of this conversation in mind, but `/search` still finds it."
)
_ATTACHMENTS = "attachments/"
_WITHDRAWN = "Its message was deleted."
_FILE_DELETED = "This was read from a message that has been deleted."


def delete(tx: Transaction, config: Config, message_keys: Iterable[str]) -> None:
    """Withdraws or erases these messages. One that the bot never saw costs four lookups, and no write."""
    for key in message_keys:
        quotes, entries = message_copies.quotes(tx, key), message_copies.entries(tx, key)
        for quote in quotes:
            _erase_quoted_files(tx, quote.quoted_in, key)
            _erase_quote(tx, quote.quoted_in, quote.line)
        if was_accepted := bool(entries) or trees.exists(tx, key):
            _erase_message(tx, config, key, entries)
        if quotes or was_accepted:
            message_copies.forget_quotes(tx, key)
        if (message_id := _id_in(key)).isdecimal():
            _erase_history_reads(tx, message_id)


def discard_files(tx: Transaction, message_key: str, images: Iterable[str]) -> None:
    saved = saved_files.of_source(tx, message_key)
    saved_files.erase(tx, [it for it in saved if it.name.startswith(_ATTACHMENTS)], images)


def discard_quoted_files(tx: Transaction, quoted_in: str, message_key: str, images: Iterable[str]) -> None:
    """Removes the copies of a message's files that were made for one quote of it."""
    folder = _quoted_folder(quoted_in, message_key)
    saved_files.erase(tx, [it for it in saved_files.of_source(tx, quoted_in) if it.name == folder], images)


def edit(tx: Transaction, config: Config, message_key: str, said: Said) -> None:
    """Replaces the words of a message that waits. One that has been read stays as it was read."""
    for letter in message_copies.unread(tx, message_key):
        if not letter.layout:  # a command, or a note about the message
            continue
        from_start, from_end, files = letter.layout
        before, after = (
            letter.text[: len(letter.text) - from_start],
            letter.text[len(letter.text) - from_end :],
        )
        if said.files < files:
            discard_files(tx, message_key, letter.images or ())
            tx.update(Mail, letter.id, images=None)
            after, files = f"\n{FILES_REMOVED}", 0
        exposure.of_message(tx, sessions.get(tx, letter.session_key), said.text, said.provenance)  # its URLs
        words = stored_words(config, said)
        layout = [len(words) + len(after), len(after), files]
        tx.update(Mail, letter.id, text=before + words + after, layout=layout)
        if letter.kind == "task":
            tx.update(Task, letter.task_id, text=config.redact.known(said.text))


def _erase_quote(tx: Transaction, quoted_in: str, line: int) -> None:
    for letter in message_copies.unread(tx, quoted_in):
        tx.update(Mail, letter.id, text=without_quote(letter.text, line))
    for row in message_copies.entries(tx, quoted_in):
        _rewrite(tx, row, partial(without_quote, line=line))


def _erase_quoted_files(tx: Transaction, quoted_in: str, key: str) -> None:
    for letter in message_copies.unread(tx, quoted_in):
        text, images = without_quoted_files(letter.text, letter.images or (), key)
        if letter.layout and text != letter.text:
            from_start, from_end, files = letter.layout
            change = len(text) - len(letter.text)
            layout = [from_start + change, from_end + change, files]
            tx.update(Mail, letter.id, text=text, images=list(images) or None, layout=layout)
            discard_quoted_files(tx, quoted_in, key, {*(letter.images or ())} - {*images})
    for row in message_copies.entries(tx, quoted_in):
        entry = decode(row.body)
        assert isinstance(entry, Input)
        text, images = without_quoted_files(entry.text, entry.images, key)
        if text != entry.text:
            discard_quoted_files(tx, quoted_in, key, {*entry.images} - {*images})
            _store(tx, row, entry, replace(entry, text=text, images=images), row.message_key)
            if session := _session_of(tx, row.transcript_id):
                _erase_readings(tx, session, row, _quoted_folder(quoted_in, key))


def _id_in(message_key: str) -> str:
    return message_key.rpartition(":")[2]


def _quoted_folder(quoted_in: str, message_key: str) -> str:
    return _ATTACHMENTS + quoted_files_folder(_id_in(quoted_in), _id_in(message_key))


def _erase_message(tx: Transaction, config: Config, key: str, entries: Sequence[TranscriptEntry]) -> None:
    accepted, waiting = message_copies.accepted(tx, key), message_copies.unread(tx, key)
    discard_files(tx, key, (accepted and accepted.images) or ())
    if accepted:
        tx.update(Mail, accepted.id, images=None)
    if thread := outbox.find(tx, f"thread:{key}"):  # which was named for the message
        tx.update(Post, thread.id, content=posts.encode(Content("", thread_name="Conversation")))
    readers = {transcripts.get(tx, row.transcript_id).session_key for row in entries}
    # A task is the message itself if that was said in its thread, or was a command.
    given_to = {it.session_key for it in (accepted, *waiting) if it and it.kind == "task"}
    for row in entries:
        if _erase_entry(tx, key, row).source == "task":
            given_to.add(transcripts.get(tx, row.transcript_id).session_key)
    caused = sorted(tasks.of_tree(tx, key), key=lambda it: it.created_at)
    if not (accepted or entries):  # a command, whose mail is gone if its task was cancelled unread
        given_to |= {it.child_key for it in caused[:1]}
    for task in caused:
        if task.child_key in given_to:
            _erase_task_text(tx, task)
    _withdraw(tx, config, waiting)
    for session in filter(None, (sessions.find(tx, it) for it in readers)):
        _stop_if_nothing_is_asked(tx, config, session)


def _withdraw(tx: Transaction, config: Config, waiting: Sequence[Mail]) -> None:
    mail.remove(tx, waiting)
    for letter in waiting:
        if letter.kind == "task" and not _has_mail(tx, letter.session_key, letter.task_id):
            stopping.cancel(tx, config, tasks.get(tx, str(letter.task_id)), _WITHDRAWN)
        lifecycle.advance(tx, config, sessions.get(tx, letter.session_key))


def _erase_entry(tx: Transaction, key: str, row: TranscriptEntry) -> Input:
    """Leaves a note in its place, and returns what it was."""
    entry = decode(row.body)
    assert isinstance(entry, Input)
    if session := _session_of(tx, row.transcript_id):
        files = saved_files.named(tx, session.root_key, _ATTACHMENTS + _id_in(key))
        saved_files.erase(tx, files)
        for file in (*files, *_saved_copies(tx, session, entry)):
            _erase_readings(tx, session, row, file.name)
    _rewrite(tx, row, lambda _: DELETED, is_whole=True)
    return entry


def _erase_readings(tx: Transaction, session: Session, message: TranscriptEntry, file_name: str) -> None:
    """Erases the results of later calls that name one of the message's files, also in sub-agents."""
    starts = dict.fromkeys(
        message_copies.transcripts_of_children(tx, session.root_key, message.created_at), 0
    )
    for transcript_id, start in (starts | {message.transcript_id: message.position}).items():
        _erase_results_of_calls(tx, transcript_id, file_name, start)


def _erase_results_of_calls(tx: Transaction, transcript_id: str, file_name: str, start: int = 0) -> None:
    for row in message_copies.entries_containing(tx, transcript_id, file_name, start):
        if not isinstance(reply := decode(row.body), Reply):
            continue
        calls = {call.id for call in reply.calls if file_name in call.arguments}
        stop = row.position + 1 + len(reply.calls)
        for later in transcripts.entries(tx, transcript_id, row.position + 1, stop):
            if isinstance(result := decode(later.body), ToolResult) and result.call_id in calls:
                _rewrite(tx, later, lambda _: _FILE_DELETED, is_whole=True)


def _erase_history_reads(tx: Transaction, message_id: str) -> None:
    """Removes the files in which `discord_read` saved it, and blanks it in the results that show it."""
    transcript_ids: set[str] = set()
    for read in history_reads.holding(tx, int(message_id)):
        if read.file:
            saved_files.erase(tx, saved_files.named(tx, read.root_key, read.file))
        transcript_ids.update(message_copies.transcripts_of(tx, read.root_key), [read.transcript_id])
        transcript_ids.update(message_copies.transcripts_of_children(tx, read.root_key, read.created_at))
    files = str(attachments_folder(int(message_id)))
    for transcript_id in transcript_ids:
        for row in message_copies.entries_containing(tx, transcript_id, message_id):
            if isinstance(entry := decode(row.body), ToolResult) and files in entry.text:
                _rewrite(tx, row, lambda _: _FILE_DELETED, is_whole=True)
            elif isinstance(entry, ToolResult):
                _rewrite(tx, row, partial(without_read_message, message_id=message_id))
        _erase_results_of_calls(tx, transcript_id, files)


def _erase_task_text(tx: Transaction, task: Task) -> None:
    """Also where its requester was shown it: with its result, and in lists of sub-agents."""
    excerpts = completions.excerpts_of(task.text)
    tx.update(Task, task.id, text=DELETED_QUOTE)
    if task.label == shorten(task.text, LONGEST_LABEL):
        excerpts |= completions.excerpts_of(task.label)
        tx.update(Session, task.child_key, label=DELETED_QUOTE)
        for labelled in tasks.of_child(tx, task.child_key):
            tx.update(Task, labelled.id, label=DELETED_QUOTE)

    def without_excerpts(text: str) -> str:
        for excerpt in excerpts:
            text = text.replace(excerpt, f'"{DELETED_QUOTE}"')
        return text

    for letter in mail.unread(tx, task.requester_key):
        if letter.kind == "completion" and task.child_key in letter.text:
            tx.update(Mail, letter.id, text=without_excerpts(letter.text))
    requesters = message_copies.transcripts_of(tx, task.requester_key)
    root_key = sessions.get(tx, task.child_key).root_key
    for transcript_id in {
        *requesters,
        *message_copies.transcripts_of_children(tx, root_key, task.created_at),
    }:
        for row in message_copies.entries_containing(tx, transcript_id, task.child_key):
            _rewrite(tx, row, without_excerpts)


def _rewrite(
    tx: Transaction, row: TranscriptEntry, change: Callable[[str], str], *, is_whole: bool = False
) -> None:
    """Changes an entry's text. Only whole entries' words are indexed."""
    entry = decode(row.body)
    if isinstance(entry, Reply) or (text := change(entry.text)) == entry.text:
        return
    if is_whole:
        search.forget(tx, row.transcript_id, row.position + 1, row.position)
        saved_files.erase(tx, images=entry.images)
    changed = replace(entry, text=text, images=() if is_whole else entry.images)
    _store(tx, row, entry, changed, None if is_whole else row.message_key)


def _store(
    tx: Transaction, row: TranscriptEntry, entry: Entry, changed: Entry, message_key: str | None
) -> None:
    """Puts `changed` in the place of `entry`, and voids all that was made from that."""
    message_copies.rewrite(tx, row, encode(changed), message_key)
    if (session := _session_of(tx, row.transcript_id)) and isinstance(entry, Input):
        saved_files.erase(tx, _saved_copies(tx, session, entry))
    if row.position < (transcript := transcripts.get(tx, row.transcript_id)).kept_from:
        _drop_summary(tx, transcript)
    _reload(tx, transcript)


def _drop_summary(tx: Transaction, transcript: Transcript) -> None:
    """Brings back the entries that it stood for, which the next run summarises again if it must."""
    if transcript.summary == _CUT:  # which retells nothing
        return
    start = history.start_of_last(tx, transcript.id, transcript.kept_from, MAX_RESUMMARISED_CHARACTERS)
    transcripts.summarise(tx, transcript.id, _CUT if start or transcript.summary_from else "", start)
    if start:
        _tell_of_cut(tx, transcript)
    _reload(tx, transcript)
    for fork in message_copies.forks_with_summary_of(tx, transcript.id):
        _drop_summary(tx, fork)


def _tell_of_cut(tx: Transaction, transcript: Transcript) -> None:
    session = sessions.find(tx, transcript.session_key)
    if not (session and session.id == transcript.id and session.last_route) or session.depth:
        return
    if not (route := decode_route(session.last_route)).is_local:
        origin = Origin(tree_id="", asker="", route=session.last_route, owner=GATEWAY)
        posts.put(tx, origin, uuid4().hex, route, Content(_CUT_NOTICE), "passing")


def _reload(tx: Transaction, transcript: Transcript) -> None:
    """Has a run that holds the history in memory load it again before its next model call."""
    session, run = sessions.find(tx, transcript.session_key), runs.live(tx, transcript.session_key)
    if session and run and run.state == "running" and session.id == transcript.id and not session.harness:
        runs.note_history_changed(tx, run)


def _stop_if_nothing_is_asked(tx: Transaction, config: Config, session: Session) -> None:
    run = runs.live(tx, session.key)
    if not (run and run.asked) or run.hands_over:
        return
    if {it.text for it in history.asked_of(tx, session, run)} != {DELETED}:
        return
    if not run.task_id:
        runs.stop(tx, run, "cancelled")
        lifecycle.advance(tx, config, session)
    elif not _has_mail(tx, session.key, run.task_id):
        stopping.cancel(tx, config, tasks.get(tx, run.task_id), _WITHDRAWN)


def _has_mail(tx: Transaction, session_key: str, task_id: str | None) -> bool:
    return any(letter.task_id == task_id for letter in mail.unread(tx, session_key))


def _session_of(tx: Transaction, transcript_id: str) -> Session | None:
    return sessions.find(tx, transcripts.get(tx, transcript_id).session_key)


def _saved_copies(tx: Transaction, session: Session, entry: Input) -> Sequence[SavedFile]:
    """Returns the file that it was saved in, if it was too long for the model."""
    return saved_files.named(tx, session.root_key, saved_input_name(paged(entry.text)))

"""Brings the index up to date. The words are made ready on a snapshot, so the writer only inserts them."""

from typing import NamedTuple

from bot.config.config import Config
from bot.sessions.search import passages
from bot.sessions.search.words import words_of
from storage import database, search, sessions, tasks, transcripts
from storage.search import NewPassage, Stretch
from storage.store import Store
from storage.tables import Transcript
from storage.transaction import Transaction

ENTRIES_AT_ONCE = 100
CHARACTERS_AT_ONCE = 100_000


class Batch(NamedTuple):
    stretches: list[Stretch]
    is_last: bool


async def catch_up(store: Store, config: Config) -> None:
    while True:
        batch = await store.read(next_batch, config)
        if batch.stretches:
            await store.write(search.add, batch.stretches)
        if batch.is_last:
            return


def catch_up_alone(config: Config) -> None:
    while True:
        with database.snapshot(config.store) as tx:
            batch = next_batch(tx, config) if tx else Batch([], is_last=True)
        if batch.stretches:
            with database.exclusively(config.store) as tx:
                search.add(tx, batch.stretches)
        if batch.is_last:
            return


def next_batch(tx: Transaction, config: Config) -> Batch:
    stretches, entries, characters = [], ENTRIES_AT_ONCE, CHARACTERS_AT_ONCE
    for transcript in search.unindexed(tx, ENTRIES_AT_ONCE):
        stretches.append(stretch := _stretch(tx, config, transcript, entries, characters))
        entries -= stretch.stop - stretch.start
        characters -= sum(len(passage.words) for passage in stretch.passages)
        if entries <= 0 or characters <= 0:
            return Batch(stretches, is_last=False)
    return Batch(stretches, is_last=True)


def _stretch(tx: Transaction, config: Config, transcript: Transcript, most: int, room: int) -> Stretch:
    if not (session := sessions.find(tx, transcript.session_key)):  # retention has taken it
        return Stretch(transcript.id, transcript.indexed_length, transcript.length, (), transcript.revision)
    start = max(transcript.indexed_length, transcript.inherited)
    stop, found = min(transcript.length, start + most), []
    marks = list(passages.marks_of_session(tx, session))
    its_tasks = tasks.of_child(tx, session.key) if session.depth else ()
    for entry in transcripts.entries(tx, transcript.id, start, stop):
        if (saying := passages.saying_in(entry.body, config.redact)) and (words := words_of(saying.text)):
            task = passages.task_at(its_tasks, entry.created_at)
            text = " ".join([*words, *marks, *(passages.marks_of_task(session, task) if task else ())])
            found.append(NewPassage(entry.created_at, transcript.id, entry.position, text))
            if (room := room - len(text)) <= 0:
                stop = entry.position + 1
                break
    return Stretch(transcript.id, transcript.indexed_length, stop, found, transcript.revision)

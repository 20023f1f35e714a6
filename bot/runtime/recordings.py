"""Transcribes the audio of accepted messages, whose mail is not read until that has been tried.

The wait is a row: it takes no run's slot, keeps nobody else waiting, and goes on after a crash.
"""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from loguru import logger

from bot.config.config import Config
from bot.core.background import Background
from bot.core.errors import UserError
from bot.core.quoting import RUNTIME, as_data
from bot.runtime.services import Services
from bot.sessions.transcriber import Job, Transcriber, Transcript
from bot.subagents import lifecycle
from storage import mail, sessions
from storage.errors import StoreError
from storage.tables import Mail, Recording, Session
from storage.topics import Topic
from storage.transaction import Transaction

MAX_ATTEMPTS = 3  # each may be paid for, and the file may be what ends the bot
MAX_CHARACTERS = 30_000
RETRY_SECONDS = 5


class RecordingWorker:
    """Works on one recording of each person at a time, oldest first."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._background = Background()
        self._tasks: dict[tuple[int, str], asyncio.Task[None]] = {}  # by mail and path

    def start(self) -> None:
        owner = self._services.owner
        self._subscription = self._services.store.subscribe(
            Topic.RECORDINGS, lambda tx: mail.with_recordings(tx, owner), self._sync
        )

    async def close(self) -> None:
        self._subscription.cancel()
        await self._background.close()

    def _sync(self, letters: Sequence[Mail]) -> None:
        """Starts what is due, and cancels the work on messages that have been deleted or stopped."""
        oldest = {letter.asker: letter for letter in reversed(letters)}.values()
        due = {(it.id, it.recordings[0]["path"]): it for it in oldest if it.recordings}
        for key in self._tasks.keys() - due.keys():
            self._tasks.pop(key).cancel()
        for key in due.keys() - self._tasks.keys():
            self._tasks[key] = self._background.start(self._work(due[key]))

    async def _work(self, letter: Mail) -> None:
        services = self._services
        while True:
            try:
                if begun := await services.store.write(_begin, services.config, letter):
                    note = await self._describe(letter, *begun)
                    await services.store.write(_finish, services.config, letter, note)
                return
            except StoreError as error:
                logger.warning(
                    "A transcript is not stored yet; trying again in {} s. {}", RETRY_SECONDS, error
                )
                await asyncio.sleep(RETRY_SECONDS)

    async def _describe(self, letter: Mail, session: Session, recording: Recording) -> str:
        """Returns what the model is told: the transcript, or why there is none."""
        services, path = self._services, Path(recording["path"])
        job = Job(services.config, services.store, session, letter)
        try:
            if recording["attempts"] >= MAX_ATTEMPTS:
                raise UserError(f"The bot was restarted during each of {MAX_ATTEMPTS} attempts.")
            return _transcribed(await services.holdings.shared(Transcriber).transcribe(job, path))
        except StoreError:
            raise
        except UserError as error:
            reason = services.config.redact(str(error))
        except Exception:
            logger.exception("Transcribing {} failed", path)
            reason = "Something went wrong; the details are in the bot's log."
        return (
            f"{RUNTIME} It was not transcribed, so you do not know what it says. {reason} "
            "Tell the sender. Reading the file tries again."
        )


def _transcribed(transcript: Transcript) -> str:
    if not transcript.text:
        return f"{RUNTIME} No speech was heard in it."
    is_cut = len(transcript.text) > MAX_CHARACTERS
    extent = f", cut after {MAX_CHARACTERS} characters (read the file for the rest)" if is_cut else ""
    return f"{RUNTIME} {transcript.heading}{extent}:\n{as_data(transcript.text[:MAX_CHARACTERS])}"


def _begin(tx: Transaction, config: Config, letter: Mail) -> tuple[Session, Recording] | None:
    """Counts an attempt at the first recording, and returns that as it was before."""
    current = tx.find(Mail, letter.id)
    if not (current and current.recordings):
        return None
    first, *rest = current.recordings
    if first["line"] not in current.text:  # the file was removed, or the quoted message that it came from
        _finish(tx, config, letter, "")
        return None
    mail.set_recordings(tx, current, [{**first, "attempts": first["attempts"] + 1}, *rest])
    return sessions.get(tx, current.session_key), first


def _finish(tx: Transaction, config: Config, letter: Mail, note: str) -> None:
    """Puts the note after the first recording's line, if that is still there, and lets the mail be read."""
    current = tx.find(Mail, letter.id)
    if not (current and current.recordings):
        return
    first, *rest = current.recordings
    mail.set_file_text(tx, current, current.text.replace(first["line"], f"{first['line']}\n{note}", 1))
    mail.set_recordings(tx, current, rest)
    lifecycle.advance(tx, config, sessions.get(tx, current.session_key))

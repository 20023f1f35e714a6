"""Turns an audio file into text for a session, within the limits on size, duration and spending."""

import asyncio
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakValueDictionary

from loguru import logger

from bot.agent.budget import Estimate, obstacle
from bot.agent.outcome import Limited
from bot.config.config import Config
from bot.converters import audio
from bot.converters.process import Converter
from bot.core.amounts import duration
from bot.core.errors import UserError
from bot.core.recent import Recent
from bot.core.routes import decode_route
from bot.models import transcription, whisper
from bot.models.transcription import AudioModel, Clip, Transcription, TranscriptionError
from bot.models.wire import well_formed
from bot.sessions import folders
from bot.sessions.choices import models_of
from bot.sessions.usage import allowances
from storage import spend
from storage.store import Store
from storage.tables import Origin, Session
from storage.transaction import Transaction

MAX_BYTES = 100 * 1024**2  # whatever `maxBytes` says: the file is held in memory
MAX_AT_ONCE, MAX_LOCAL_AT_ONCE = 8, 2
MAX_REMEMBERED = 16
MAX_CHARACTERS = 500_000  # an hour of speech has a tenth of it


@dataclass(frozen=True, slots=True)
class Transcript:
    """The words of a recording, with the bot's secrets redacted."""

    text: str
    seconds: float

    @property
    def heading(self) -> str:
        return f"Automatic transcript of {duration(self.seconds)} of audio, which may have misheard words"


@dataclass(frozen=True, slots=True)
class Job:
    """Whom a transcription is for, and who pays for it."""

    config: Config
    store: Store
    session: Session
    origin: Origin


class Transcriber:
    """The transcriptions of one process. Only a few run at once, and one for each person."""

    def __init__(self) -> None:
        self._by_asker: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._slots = asyncio.Semaphore(MAX_AT_ONCE)
        self._local_slots = asyncio.Semaphore(MAX_LOCAL_AT_ONCE)
        # By conversation and content, so that reading on in a file is not paid for again.
        self._latest: Recent[tuple[str, bytes], Transcript] = Recent(MAX_REMEMBERED)

    async def close(self) -> None:
        """Does nothing, as each transcription ends with its caller."""

    async def transcribe(self, job: Job, path: Path) -> Transcript:
        """Tries each model in turn. Raises `UserError` with every reason if none gives a transcript."""
        config, session = job.config, job.session
        models = transcription.audio_models(config, session.agent_id, models_of(config, session)[0])
        if not config.tools.media.audio.scope.allows(decode_route(job.origin.route), session.root_key):
            raise UserError("Audio is not transcribed here. An admin can change tools.media.audio.scope.")
        async with self._by_asker.setdefault(job.origin.asker, asyncio.Lock()), self._slots:
            clip = await asyncio.to_thread(_load, path, max(model.options.max_bytes for model in models))
            key = (session.root_key, (await asyncio.to_thread(hashlib.sha256, clip.data)).digest())
            if key not in self._latest:
                text = well_formed((await self._first_answer(job, models, clip))[:MAX_CHARACTERS]).strip()
                self._latest[key] = Transcript(config.redact.known(text), clip.seconds)
            return self._latest[key]

    async def _first_answer(self, job: Job, models: Sequence[AudioModel], clip: Clip) -> str:
        problems = []
        for model in models:
            try:
                _require_usable(model, clip)
                return await self._ask_and_charge(job, model, clip)
            except TranscriptionError as error:
                logger.warning("No transcript: {}", error)
                problems.append(str(error))
        raise UserError(" ".join(dict.fromkeys(problems)))

    async def _ask_and_charge(self, job: Job, model: AudioModel, clip: Clip) -> str:
        """Counts the estimate first, so that neither a crash nor calls side by side get past the limits."""
        usd = await asyncio.to_thread(transcription.price, model, clip.seconds)
        estimate = clip.seconds / 3600 * transcription.ASSUMED_USD_PER_HOUR if usd is None else usd
        await job.store.write(_admit, job, estimate)
        is_billed = True
        try:
            answer = await self._ask(job.config, model, clip)
            usd = await asyncio.to_thread(transcription.price, model, clip.seconds, answer.usage)
        except TranscriptionError as error:
            is_billed = error.may_be_billed
            raise
        finally:
            await job.store.write(_settle, job, model.ref, estimate, usd, is_billed)
        return answer.text

    async def _ask(self, config: Config, model: AudioModel, clip: Clip) -> Transcription:
        if model.provider:
            return await transcription.ask_provider(config, model, clip)
        hints = {"language": model.options.language, "prompt": model.options.prompt}
        try:
            async with self._local_slots, asyncio.timeout(model.timeout):
                text = await whisper.transcribe(model.id, clip.data, max_seconds=model.max_seconds, **hints)
        except TimeoutError:
            raise TranscriptionError(
                f"Whisper took over {duration(model.timeout)}; choose a smaller model, "
                "or raise tools.media.audio.timeoutSeconds."
            ) from None
        except (UserError, OSError) as error:
            raise TranscriptionError(str(error)) from None
        return Transcription(text=text)


def _load(path: Path, max_bytes: int) -> Clip:
    limit = min(max_bytes, MAX_BYTES)
    try:
        with folders.opened(path) as stream:
            data = stream.read(limit + 1)
    except OSError as error:
        raise UserError(f"The file could not be opened ({error.strerror}).") from None
    if len(data) > limit:
        raise UserError(_too_large(limit))
    return Clip(data, audio.format_of(path.name) or "", float(Converter("audio").convert("The audio", data)))


def _require_usable(model: AudioModel, clip: Clip) -> None:
    if model.problem:
        raise TranscriptionError(model.problem)
    if len(clip.data) > model.options.max_bytes:
        raise TranscriptionError(_too_large(model.options.max_bytes))
    if clip.seconds > model.max_seconds + 1:
        raise TranscriptionError(
            f"It lasts {duration(clip.seconds)}, and {model.ref} is given up to "
            f"{model.max_seconds // 60} minutes. Shorter parts would do."
        )


def _too_large(limit: int) -> str:
    return f"It is larger than the limit of {limit:,} bytes (tools.media.audio.maxBytes)."


def _admit(tx: Transaction, job: Job, usd: float) -> None:
    limits = allowances.in_dollars(tx, job.config, job.origin, job.session)
    if isinstance(reached := obstacle(limits, Estimate(usd)), Limited):
        raise UserError(reached.reason)
    spend.count_toward_limits(tx, job.origin, job.session.agent_id, usd)


def _settle(tx: Transaction, job: Job, ref: str, counted: float, usd: float | None, is_billed: bool) -> None:
    """Corrects what `_admit` has counted, and records the call for `/usage`."""
    if not is_billed:
        spend.count_toward_limits(tx, job.origin, job.session.agent_id, -counted)
        return
    if usd is not None:
        spend.count_toward_limits(tx, job.origin, job.session.agent_id, usd - counted)
    spend.record(tx, job.origin, job.session, ref, spend.Cost(usd=usd or 0, unpriced_calls=int(usd is None)))
    allowances.warn_owners(tx, job.config, job.origin, job.session)

"""Transcribes with a Whisper model, in a capped process that ends with its one job. `main` is that side.

The process reads a line of JSON and the audio, and answers with JSON. It ends when its stdin closes,
as that does however the bot ends.
"""

import asyncio
import io
import json
import os
import resource
import sys
import threading
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Any

from bot.core.errors import UserError

MAX_MEMORY = 6 * 1024**3
MAX_THREADS = 4

_SAMPLE_RATE = 16_000  # what Whisper takes
_CONTAINERS = "flac,mov,mp3,ogg,wav"  # FFmpeg's others include playlists, which open files and addresses
# What a download needs. The process parses a stranger's file, so it gets none of the bot's other secrets.
_VARIABLES = ("HF_", "HOME", "XDG_CACHE_HOME", "SSL_CERT_", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")


async def transcribe(model: str, data: bytes, **options: object) -> str:
    """Returns the words, or raises `UserError`. `options` are those of `_transcribe`."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", __name__),
        env={name: value for name, value in os.environ.items() if name.upper().startswith(_VARIABLES)},
        stdin=PIPE,
        stdout=PIPE,
        stderr=DEVNULL,
        start_new_session=True,
    )
    assert process.stdin
    assert process.stdout
    try:
        process.stdin.write(json.dumps({"model": model, "size": len(data), **options}).encode() + b"\n")
        process.stdin.write(data)
        output = await process.stdout.read()
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        process.stdin.close()
        await process.wait()
    try:
        answer = json.loads(output)
    except ValueError:
        raise UserError("Whisper crashed, perhaps for lack of memory; choose a smaller model.") from None
    if "error" in answer:
        raise UserError(answer["error"])
    return str(answer["text"])


def main() -> None:
    for kind, limit in ((resource.RLIMIT_DATA, MAX_MEMORY), (resource.RLIMIT_CORE, 0)):
        with suppress(ValueError):  # it is lower already, or macOS refuses it
            resource.setrlimit(kind, (limit, limit))
    os.nice(10)  # the bot's own work comes first
    job = json.loads(sys.stdin.buffer.readline())
    data = sys.stdin.buffer.read(job.pop("size"))
    threading.Thread(target=_end_with_the_bot, daemon=True).start()
    try:
        answer = {"text": _transcribe(data, **job)}
    except UserError as error:
        answer = {"error": str(error)}
    print(json.dumps(answer), flush=True)
    os._exit(0)  # freeing the model would only take time


def _end_with_the_bot() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _transcribe(data: bytes, model: str, max_seconds: int, language: str | None, prompt: str | None) -> str:
    samples = _decode(data, max_seconds)
    whisper = _load(model)
    if language and language not in whisper.supported_languages:
        raise UserError(f"Whisper {model} does not know {language!r}; correct tools.media.audio.language.")
    # Whisper makes up words for silence, and can repeat itself endlessly if it is shown its earlier ones.
    segments, _ = whisper.transcribe(
        samples, language=language, initial_prompt=prompt, vad_filter=True, condition_on_previous_text=False
    )
    return "".join(segment.text for segment in segments)


def _decode(data: bytes, max_seconds: int) -> Any:
    """Returns mono samples. It stops at the limit, whatever duration the file's headers claim."""
    import av
    import numpy as np

    resampler = av.AudioResampler(format="flt", layout="mono", rate=_SAMPLE_RATE)
    samples = bytearray()
    try:
        with av.open(io.BytesIO(data), container_options={"format_whitelist": _CONTAINERS}) as container:
            for frame in container.decode(audio=0):
                for resampled in resampler.resample(frame):
                    samples += resampled.to_ndarray().tobytes()
                if len(samples) > (max_seconds + 1) * _SAMPLE_RATE * np.float32().itemsize:
                    raise UserError(f"It is longer than the limit of {max_seconds // 60} minutes.")
    except (av.FFmpegError, IndexError, ValueError):
        raise UserError("The audio is damaged.") from None
    return np.frombuffer(samples, np.float32)


def _load(model: str) -> Any:
    from faster_whisper import WhisperModel

    threads = min(MAX_THREADS, max(1, (os.cpu_count() or 1) // 2))
    try:
        return WhisperModel(_folder_of(model), device="cpu", compute_type="int8", cpu_threads=threads)
    except RuntimeError:
        raise UserError(
            f"Whisper {model} could not be loaded; check that it is a whole model in CTranslate2's format."
        ) from None


def _folder_of(model: str) -> str:
    """Downloads a model only if it is not here, so that it works offline and never changes by itself."""
    from faster_whisper import download_model

    if model.startswith(("/", "~")):
        if not (path := Path(model).expanduser()).is_dir():
            raise UserError(f"There is no folder {model}; correct tools.media.audio.models.")
        return str(path)
    with suppress(OSError, ValueError):
        if Path(folder := download_model(model, local_files_only=True), "model.bin").exists():
            return str(folder)
    try:
        return str(download_model(model))
    except Exception as error:  # the hub's client lets its HTTP library's errors through
        raise UserError(
            f"Whisper {model} could not be downloaded from Hugging Face ({type(error).__name__}); check its "
            "name and the connection, or name a model's folder in tools.media.audio.models."
        ) from None


if __name__ == "__main__":
    main()

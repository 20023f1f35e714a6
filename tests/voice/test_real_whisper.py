"""A real Whisper model on real speech."""

import io
import shutil

import psutil
import pytest

from bot.core.errors import UserError
from bot.models import whisper
from tests.voice.clips import SPEECH, audio_settings, silence, speak

pytestmark = pytest.mark.real_model

WORDS = "call the doctor tomorrow morning"


@pytest.fixture(scope="module")
def tiny():
    from tests.harness.real_whisper import cached_whisper  # its dependency group is optional

    return str(cached_whisper())


async def transcribe(model, data, max_seconds=60, language=None):
    return await whisper.transcribe(model, data, max_seconds=max_seconds, language=language, prompt=None)


def speech_as(container, codec, times=1):
    import av

    with av.open(stream := io.BytesIO(), "w", format=container) as target:
        track = target.add_stream(codec, rate=48_000, layout="stereo")
        for _ in range(times):
            with av.open(io.BytesIO(SPEECH)) as source:
                for frame in source.decode(audio=0):
                    frame.pts = None
                    target.mux(track.encode(frame))
        target.mux(track.encode(None))
    return stream.getvalue()


async def test_a_voice_message_and_files_of_each_format_reach_the_model_as_words(scene, tiny):
    await scene.bot.start(audio_settings(models=[{"type": "local", "model": tiny}]))
    formats = {
        "mp3": ("mp3", "mp3"),
        "m4a": ("ipod", "aac"),
        "flac": ("flac", "flac"),
        "wav": ("wav", "pcm_s16le"),
    }

    speak(scene)
    await scene.model.wait_for_input(WORDS, within=120)
    scene.discord.mention("Listen", files={f"a.{suffix}": speech_as(*it) for suffix, it in formats.items()})

    assert (await scene.model.wait_for_input("Listen", within=240)).latest.count(WORDS) == len(formats)


async def test_no_words_are_made_up_for_silence(tiny):
    assert await transcribe(tiny, silence(40, rate=8000)) == ""


async def test_a_model_that_is_in_the_hubs_cache_needs_no_network(tiny, tmp_path, monkeypatch, model_server):
    repository, commit = tmp_path / "models--Systran--faster-whisper-tiny", "0" * 40
    shutil.copytree(tiny, repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("HF_ENDPOINT", model_server.base_url)  # which has no models

    assert WORDS in await transcribe("tiny", SPEECH)
    with pytest.raises(UserError, match="could not be downloaded"):
        await transcribe("base", SPEECH)


async def test_what_cannot_be_transcribed_is_explained(tiny, tmp_path):
    for model, data, options, reason in (
        (tiny, SPEECH[:60], {}, "damaged"),
        (tiny, speech_as("adts", "aac"), {}, "damaged"),  # a container that is not on the list
        (tiny, silence(70), {}, "longer than the limit"),
        (tiny, SPEECH, {"language": "klingon"}, "does not know"),
        (str(tmp_path), SPEECH, {}, "could not be loaded"),
        (str(tmp_path / "missing"), SPEECH, {}, "no folder"),
    ):
        with pytest.raises(UserError, match=reason):
            await transcribe(model, data, **options)


async def test_whisper_ends_when_the_bot_is_killed(world, tiny):
    def whispers():
        return [it for it in psutil.Process(world.bot.pid).children() if whisper.__name__ in it.cmdline()]

    await world.bot.start(audio_settings(models=[{"type": "local", "model": tiny}]))
    world.discord.mention("Listen", files={"long.mp3": speech_as("mp3", "mp3", times=100)})
    [process] = await world.eventually(whispers, within=60)
    await world.eventually(lambda: process.num_threads() > 1)
    used = process.cpu_times().user
    await world.bot.kill()

    def has_ended():
        nonlocal used
        try:
            used = process.cpu_times().user
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    await world.eventually(has_ended, within=60)
    assert used < 5, "it went on to transcribe"

"""Audio for the tests, and the ways in which it reaches the bot."""

import io
import wave
from pathlib import Path

# "Please remind me to call the doctor tomorrow morning.", spoken by espeak-ng, as Ogg Opus like Discord's.
SPEECH = Path(__file__).with_name("speech.ogg").read_bytes()


def silence(seconds, rate=100):
    with wave.open(stream := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 1, rate, 0, "NONE", ""))
        writer.writeframes(b"\x80" * seconds * rate)
    return stream.getvalue()


def audio_settings(**settings):
    return {"tools": {"media": {"audio": settings}}}


def speak(scene, channel=None, *, by=None, data=SPEECH, **details):
    """Send a voice message, in a DM unless a channel is given."""
    channel = channel or scene.discord.dm(by or scene.discord.owner)
    return scene.discord.say("", channel, by=by, files={"voice-message.ogg": data}, **details)

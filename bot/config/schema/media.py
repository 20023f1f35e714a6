"""`tools.media`: how audio is transcribed."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, StrictBool, model_validator

from bot.config.schema.base import LowerName, Name, Positive, Range, Section, section
from bot.config.schema.models import web_address
from bot.core.routes import Route

Action = Literal["allow", "deny"]


class AudioOptions(Section):
    """What can be set for all transcription models, and again for each."""

    language: Name | None = None
    prompt: str | None = None
    max_bytes: Positive = 20 * 1024**2
    timeout_seconds: Annotated[float, Range(1)] | None = None
    base_url: Annotated[Name, AfterValidator(web_address)] | None = None
    headers: dict[str, str] = Field(default_factory=dict, repr=False)


class AudioModelEntry(AudioOptions):
    """One way to transcribe."""

    type: Literal["provider", "local", "cli"] = "provider"
    provider: LowerName | None = None
    model: Name | None = None

    @classmethod
    def respell(cls, written: dict[str, Any]) -> dict[str, Any]:
        implied = {"type": "cli"} if "command" in written else {}
        return implied | {key: value for key, value in written.items() if key != "capabilities"}

    @model_validator(mode="after")
    def _names_a_provider(self) -> Self:
        if self.type == "provider" and not self.provider:
            raise ValueError('needs a provider, or type: "local"')
        return self


class ScopeMatch(Section):
    """The conversations that a rule is about. What is left out matches all."""

    channel: LowerName | None = None
    chat_type: Literal["direct", "dm", "group", "channel", "room"] | None = None
    key_prefix: LowerName | None = None

    def fits(self, route: Route, session_key: str) -> bool:
        return (
            self.channel in (None, route.channel)
            and (not self.chat_type or route.is_direct == (self.chat_type in ("direct", "dm")))
            and session_key.lower().startswith(self.key_prefix or "")
        )


class ScopeRule(Section):
    """Allows or denies transcription in some conversations."""

    action: Action
    match: ScopeMatch = section()


class Scope(Section):
    """Where audio is transcribed. The first rule that matches decides."""

    default: Action = "allow"
    rules: tuple[ScopeRule, ...] = ()

    def allows(self, route: Route, session_key: str) -> bool:
        actions = (rule.action for rule in self.rules if rule.match.fits(route, session_key))
        return next(actions, self.default) == "allow"


class Audio(AudioOptions):
    """`tools.media.audio`."""

    enabled: StrictBool = True
    models: tuple[AudioModelEntry, ...] = ()
    scope: Scope = section()


class Media(Section):
    """`tools.media`. Its sections for images and video are not read."""

    audio: Audio = section()

    @classmethod
    def respell(cls, written: dict[str, Any]) -> dict[str, Any]:
        """Appends the audio models of OpenClaw's list for all media to `audio.models`."""
        shared, audio = written.get("models"), written.get("audio", {})
        if not (isinstance(shared, list) and isinstance(audio, dict)):
            return written
        if isinstance(own := audio.get("models", []), list):
            audio = audio | {"models": [*own, *filter(_is_for_audio, shared)]}
        return {key: value for key, value in written.items() if key != "models"} | {"audio": audio}


def _is_for_audio(entry: object) -> bool:
    match entry:
        case {"capabilities": [*capabilities]}:
            return "audio" in capabilities
        case {"provider": "groq" | "deepgram" | "mistral"}:  # which OpenClaw uses for nothing else
            return True
    return False

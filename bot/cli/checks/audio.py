"""Says how audio is transcribed. Nothing is sent, and no model is loaded."""

from collections.abc import Iterator

from bot.cli.checks.finding import Finding, Status
from bot.config.config import Config
from bot.models.catalogue import host_of
from bot.models.transcription import AudioModel, TranscriptionError, audio_models


def check_audio(config: Config) -> Iterator[Finding]:
    """Yields each finding once, with the agents' names if it does not hold for all of them."""
    agents: dict[Finding, list[str]] = {}
    for agent in config.agents_by_id.values():
        for finding in _findings(config, agent.id, next(iter(agent.models), "")):
            agents.setdefault(finding, []).append(agent.id)
    for finding, ids in agents.items():
        whose = "" if set(ids) == set(config.agents_by_id) else f"For {', '.join(ids)}: "
        yield Finding("audio", finding.status, whose + finding.message)


def _findings(config: Config, agent_id: str, chat_ref: str) -> Iterator[Finding]:
    try:
        models = audio_models(config, agent_id, chat_ref)
    except TranscriptionError as error:
        yield Finding("audio", "ok", str(error))  # it is optional
        return
    if ways := [_way(model) for model in models if not model.problem]:
        yield Finding("audio", "ok", f"Audio is transcribed by {', or else by '.join(ways)}.")
    status: Status = "warning" if config.tools.media.audio.models else "ok"  # the model has its own check
    for problem in filter(None, (model.problem for model in models)):
        yield Finding("audio", status, f"A way to transcribe audio is unusable: {problem}")


def _way(model: AudioModel) -> str:
    if model.provider:
        return f"{model.ref} at {host_of(model.provider)}"
    return f"Whisper {model.id} on this machine"

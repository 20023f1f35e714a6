"""What a script asks for. The command line sends its flags as they are, so that it needs no config."""

from dataclasses import dataclass

from bot.core.thinking import Thinking


@dataclass(frozen=True, slots=True)
class TurnRequest:
    run_id: str  # made by the client, which can then look for it in the store whatever happens
    message: str
    agent: str | None = None
    to: str | None = None
    session_key: str | None = None
    session_id: str | None = None
    channel: str | None = None
    model: str | None = None
    thinking: Thinking | None = None
    verbose: str | None = None
    deliver: bool = False
    no_wait: bool = False
    reply_to: str | None = None
    reply_channel: str | None = None
    reply_account: str | None = None
    timeout: float | None = None
    cwd: str | None = None
    output_schema: str | None = None

    @property
    def waits_for_all(self) -> bool:
        """Whether a gateway waits for every sub-agent. Only a delivery could bring a later result."""
        return not (self.deliver or self.no_wait)

    @property
    def is_to_on_discord(self) -> bool:
        return bool(self.to) and (self.channel or "discord").lower() == "discord"

    @property
    def delivery_channel(self) -> str:
        return (self.reply_channel or self.channel or "discord").lower()


def fallback_id(run_id: str) -> str:
    return f"{run_id}-fallback"

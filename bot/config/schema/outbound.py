"""`channels.<name>`: a service that the bot only sends to."""

from pydantic import StrictBool

from bot.config.schema.base import Secret, Section


class Outbound(Section):
    enabled: StrictBool = True
    url: Secret = None  # in Apprise's form
    bot_token: Secret = None


def is_outbound(written: object) -> bool:
    """Any other section of OpenClaw's has nothing that we could send with."""
    return isinstance(written, dict) and ("url" in written or "botToken" in written)

"""When a file or a command's output counts as outside text."""

import re

from bot.subagents.caller import Caller

# As the bot names them. An attachment's folder is named for its message.
_SAVED = re.compile(r"\battachments/(\d{15}|\*)|\bscreenshots/[0-9a-f]{8}\.png|\bdiscord/history-")


def names_saved_file(caller: Caller, arguments: str, result: str) -> bool:
    """Whether a call has named an attachment, a screenshot or saved messages, found one, or works there."""
    return any(map(_SAVED.search, (arguments, result, caller.session.folder or "")))


def command_is_outside(caller: Caller, arguments: str, result: str) -> bool:
    """A sandbox with the network can print any page."""
    return caller.agent.sandbox.network or names_saved_file(caller, arguments, result)

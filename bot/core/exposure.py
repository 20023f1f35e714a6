"""What a model's context holds, as far as that decides which of its calls a person must confirm."""

from enum import IntFlag
from typing import NamedTuple


class Exposure(IntFlag):
    """The kinds of text that a session has read, or that a message or a tool's result would add."""

    NONE = 0
    OUTSIDE = 1  # a page, a search hit, an MCP result, an attachment, a bot's or another person's words
    PRIVATE = 2  # a conversation, a file, a note, a command's output or an MCP result
    BOTH = OUTSIDE | PRIVATE

    @property
    def is_marked(self) -> bool:
        """Whether somebody other than the asker may be giving the model orders."""
        return Exposure.OUTSIDE in self

    @property
    def can_leak(self) -> bool:
        """Whether such orders could also make it give something away."""
        return Exposure.BOTH in self


class Provenance(NamedTuple):
    """Whose words a chat message brings with it, as its channel has found out."""

    is_from_bot: bool = False
    has_outside_text: bool = False  # an attachment, something forwarded, or somebody else's words
    quoted_people: str = ""  # what people wrote in the messages that it quotes, for the URLs in it
    own_quote_at: float | None = None  # if it quotes a post of the bot's own, when that was made

"""Sorts Discord's errors into those that may pass, those about one message and those about a place."""

from enum import IntEnum

import discord

from bot.core.channel import MessageRefused, TemporaryFailure, Undeliverable


class Code(IntEnum):
    """The JSON error codes that the code acts on by name."""

    NONE = 0
    UNKNOWN_CHANNEL = 10003
    UNKNOWN_MESSAGE = 10008
    REQUEST_TOO_LARGE = 40005
    NO_PERMISSION = 50013
    FILE_TOO_LARGE = 50045
    THREAD_EXISTS = 160004
    AUTOMOD = 200000
    HARMFUL_LINK = 240000
    UPLOADS_LIMITED = 400001


_MAY_PASS = {
    20016,  # slow mode
    20022,  # the rate limit on edits of announcements
    20028,  # the channel's rate limit on writes
    20029,  # the server's
    30046,  # too many edits of old messages
    40003,  # DMs opened too fast
    40004,  # sending is disabled for now
    40006,  # a feature is disabled for now
    40062,  # a service is rate limited
    40333,  # Cloudflare blocks the request
    110001,  # the application is not available yet
    130000,  # overloaded
}
_NO_DM = "The person does not accept DMs from me."
_NO_MESSAGES = "This kind of channel takes no messages."
_NO_THREADS = "This kind of channel has no threads."
_TOO_MANY_THREADS = "The server has as many active threads as Discord allows. Archive some."
_ABOUT_THE_PLACE: dict[int, str] = {
    Code.UNKNOWN_CHANNEL: "The channel no longer exists.",
    10004: "I am no longer in that server.",
    Code.UNKNOWN_MESSAGE: "The message that it belongs to was deleted.",
    10013: "Discord does not know that person.",
    30033: "The thread has as many members as Discord allows.",
    40058: _NO_MESSAGES,
    40066: "The forum requires a tag, and only moderators may set its tags.",
    40067: "The forum requires a tag.",
    50001: "I cannot see the channel. Give me the **View Channel** permission.",
    50003: _NO_THREADS,
    50007: _NO_DM,
    50008: _NO_MESSAGES,
    50009: "The server's verification level is too high for me.",
    50024: _NO_THREADS,
    50033: _NO_DM,
    50083: "The thread is archived.",
    50278: "The person shares no server with me, so I cannot send them a DM.",
    160005: "The thread is locked. Unlock it, or give me the **Manage Threads** permission.",
    160006: _TOO_MANY_THREADS,
    160007: _TOO_MANY_THREADS,
}
_ABOUT_THE_MESSAGE: dict[int, str] = {
    20009: "Discord took it for explicit content.",
    20031: "Discord does not allow a word in its name.",
    Code.REQUEST_TOO_LARGE: "It is too large for Discord.",
    50006: "Discord took it for empty.",
    Code.AUTOMOD: "The server's AutoMod blocked it.",
    200001: "The server's AutoMod blocked its name.",
    Code.HARMFUL_LINK: "Discord blocked a link in it as harmful.",
    Code.UPLOADS_LIMITED: "Discord has limited uploads in this server.",
}
_BAD_REQUEST_STATUSES = (400, 413, 414, 415, 422, 431)


def classify(error: discord.HTTPException, needed: str) -> TemporaryFailure | Undeliverable:
    """Returns what the error means for the sender. `needed` is the permission that the request took.

    An unknown code counts against the message. If the place is at fault, it refuses the notice too.
    """
    if may_pass(error):
        return TemporaryFailure(str(error))
    if error.code == Code.NO_PERMISSION:
        return Undeliverable(f"Give me the **{permission_name(needed)}** permission there.")
    if reason := _ABOUT_THE_PLACE.get(error.code):
        return Undeliverable(reason)
    # Not Discord's own words, which could quote what it has refused.
    unknown = f"Discord refused it with error {error.code or error.status}."
    return MessageRefused(_ABOUT_THE_MESSAGE.get(error.code, unknown))


def may_pass(error: discord.HTTPException) -> bool:
    """Whether the same request could succeed later."""
    return _has_passing_status(error) or error.code in _MAY_PASS or is_refused_on_the_way(error)


def is_refused_on_the_way(error: discord.HTTPException) -> bool:
    """Whether a proxy, which gives no code, refused a request without calling it malformed."""
    is_malformed = error.status in _BAD_REQUEST_STATUSES
    return error.code == Code.NONE and not (is_malformed or _has_passing_status(error))


def _has_passing_status(error: discord.HTTPException) -> bool:
    return error.status >= 500 or error.status in (401, 408, 429)


def is_blocked_text(error: BaseException | None) -> bool:
    """Whether AutoMod or Discord's link filter refused something that the message says."""
    return isinstance(error, discord.HTTPException) and error.code in (Code.AUTOMOD, Code.HARMFUL_LINK)


def permission_name(flag: str) -> str:
    """From discord.py's name to the one in Discord's settings."""
    return flag.replace("_", " ").title().replace(" In ", " in ")

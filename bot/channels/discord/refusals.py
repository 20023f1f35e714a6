"""Discord's error codes, and what a person can do about each."""

from enum import IntEnum

import discord


class Code(IntEnum):
    UNKNOWN_CHANNEL = 10003
    UNKNOWN_MESSAGE = 10008
    REQUEST_TOO_LARGE = 40005
    NO_ACCESS = 50001
    DM_REFUSED = 50007
    NO_PERMISSION = 50013
    WRONG_KIND_OF_CHANNEL = 50024
    THREAD_EXISTS = 160004
    THREAD_LOCKED = 160005
    TOO_MANY_THREADS = 160006


_REASONS: dict[int, str] = {
    Code.UNKNOWN_CHANNEL: "The channel no longer exists.",
    Code.NO_ACCESS: "I cannot see the channel. Give me the **View Channel** permission.",
    Code.DM_REFUSED: "The person does not accept DMs from me.",
    Code.WRONG_KIND_OF_CHANNEL: "This kind of channel has no threads.",
    Code.THREAD_LOCKED: "The thread is locked. Unlock it, or give me the **Manage Threads** permission.",
    Code.TOO_MANY_THREADS: "The server has as many active threads as Discord allows. Archive some.",
}


def is_final(error: discord.HTTPException) -> bool:
    """An answer without one of Discord's codes comes from something in between, and may pass."""
    return error.status < 500 and error.status not in (401, 408, 429) and error.code != 0


def reason(error: discord.HTTPException, needed: str) -> str:
    """`needed` is the permission that the request took, by discord.py's name for it."""
    if error.code == Code.NO_PERMISSION:
        return f"Give me the **{permission_name(needed)}** permission there."
    return _REASONS.get(error.code, f"Discord refused it: {error.text}.")


def permission_name(flag: str) -> str:
    """From discord.py's name to the one in Discord's settings."""
    return flag.replace("_", " ").title().replace(" In ", " in ")

"""Discord ids, however they are written, as strings of digits."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, ValidatorFunctionWrapHandler, WrapValidator

ANY = "*"

_OTHER_SERVICE = re.compile(
    r"\+\d+$|(channel:)?(telegram|tg|slack|whatsapp|signal|imessage|matrix|msteams|googlechat|irc|e164):"
)


def server_or_channel_id(written: str) -> str | None:
    return _digits(written, prefix="guild:|channel:", mention="#")


def _digits(written: str, *, prefix: str, mention: str) -> str | None:
    text = written.strip().lower()
    if mention and (mentioned := re.fullmatch(f"<{mention}(.*)>", text)):
        text = mentioned[1]
    found = re.fullmatch(f"(?:discord:)?(?:{prefix})?([0-9]{{1,20}})", text)
    return found[1] if found else None


def _id_of(
    kind: str, *, prefix: str, mention: str = "", wildcard: bool = True, hint: str = ""
) -> BeforeValidator:
    or_any = f' or "{ANY}"' if wildcard else ""

    def digits(written: object) -> str:
        text = str(written) if isinstance(written, str | int) else ""
        if wildcard and text.strip() == ANY:
            return ANY
        if found := _digits(text, prefix=prefix, mention=mention):
            return found
        raise ValueError(
            f"must be a {kind} id{or_any}, as names cannot be matched safely; "
            f"turn on Developer Mode in Discord, right-click the {kind} and copy its id{hint}"
        )

    return BeforeValidator(digits)


def is_elsewhere(written: object) -> bool:
    return isinstance(written, str) and _OTHER_SERVICE.match(written) is not None


def _on_discord(written: object) -> object:
    """Leaves out people on other chat services, who share some lists with those on Discord."""
    if isinstance(written, dict):
        return {key: value for key, value in written.items() if not is_elsewhere(key)}
    if isinstance(written, list):
        return [item for item in written if not is_elsewhere(item)]
    return written


def _distinct(written: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    if len(by_id := validate(written)) < len(written):
        raise ValueError("names the same id twice, in different spellings; keep one")
    return by_id


OnDiscord = BeforeValidator(_on_discord)
DistinctKeys = WrapValidator(_distinct)

_LOOK_UP = ". With the bot's token, `threadwright setup` looks up servers under guilds, and their channels"
_USER = "user:|id:|channel:discord:|@"
UserId = Annotated[str, _id_of("user", prefix=_USER, mention="@!?")]
OwnerId = Annotated[str, _id_of("user", prefix=_USER, mention="@!?", wildcard=False)]
RoleId = Annotated[str, _id_of("role", prefix="role:", mention="@&")]
ChannelId = Annotated[str, _id_of("channel", prefix="channel:", mention="#", hint=_LOOK_UP)]
OneChannelId = Annotated[str, _id_of("channel", prefix="channel:", mention="#", wildcard=False)]
PeerId = Annotated[str, _id_of("user or channel", prefix=f"{_USER}|channel:", mention="(?:@!?|#)")]
OneGuildId = Annotated[str, _id_of("server", prefix="guild:", wildcard=False)]
GuildId = Annotated[str, _id_of("server", prefix="guild:", hint=_LOOK_UP)]

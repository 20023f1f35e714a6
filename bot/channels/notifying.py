"""The calls to Apprise. They block, and so does importing this."""

import logging
import re
from collections.abc import Sequence
from typing import Any

from apprise import Apprise, AppriseAsset, AppriseAttachment, NotifyBase, NotifyFormat
from apprise.attachment.memory import AttachMemory
from apprise.plugins import url_to_dict

from bot.core.channel import Content, File
from bot.core.errors import UserError
from bot.core.media import LARGEST_UPLOAD
from bot.sessions import folders

SEND_SECONDS = 20

# Apprise makes a Slack mention of "!here>" even without its opening bracket.
_MENTION = re.compile(
    r"(?<=<)[!@]|(?<![\w/])@(?=\w)|@(?=(?:all|channel|everyone|here|room)\b)"
    r"|[!@](?=[^\s|>]{1,80}[ \t]{0,80}(?:[|>]|&gt;))|tg:(?=//user)",
    re.IGNORECASE,
)
_STATUS = re.compile(r"error=(\d{3})\b")
_ASSET = AppriseAsset(app_id="Threadwright", app_desc="Threadwright", image_url_mask="", image_url_logo="")

# Its messages can quote the URL, which holds the token.
logging.getLogger("apprise").propagate = False


def service_at(name: str, url: str, target: str) -> NotifyBase | None:
    """None if the service has no such target. That never becomes part of the URL, so it stays text."""
    parsed: dict[str, Any] | None = url_to_dict(url)  # type: ignore[no-untyped-call]
    if parsed:
        parsed["overflow"] = "split"
        if target and "targets" in parsed:
            parsed["targets"] = [target]
        if "detect_owner" in parsed:  # Telegram would send to whoever has written to the bot
            parsed["detect_owner"] = False
    if not parsed or (service := Apprise.instantiate(parsed, _ASSET)) is None:
        raise UserError(f"Apprise cannot use the url or botToken in channels.{name}. Correct it.")
    return None if target and parsed.get("targets") and getattr(service, "targets", None) == [] else service


def notify(name: str, url: str, target: str, content: Content) -> None:
    """Raises a UserError if trying again will not help."""
    if (service := service_at(name, url, target)) is None:
        raise UserError(f"{name} has no target {target}.")
    is_webhook = name == "slack" and not getattr(service, "access_token", True)
    room = LARGEST_UPLOAD if service.attachment_support and not is_webhook else 0
    attached, notes = _attach(content.files, room)
    text = _MENTION.sub("\\g<0>\u200b", "\n".join([content.text, *notes]).strip())
    with Apprise(service, _ASSET).notify(
        text,
        body_format=NotifyFormat.MARKDOWN,
        attach=attached or None,
        timeout=SEND_SECONDS,
        log_level=logging.WARNING,
    ) as result:
        if result:
            return
        statuses = [int(it) for entry in result.logs() for it in _STATUS.findall(entry.message)]
    if statuses and all(status < 500 and status not in (408, 429) for status in statuses):
        how = f" (HTTP {statuses[0]})" if statuses[0] >= 400 else ""  # Slack refuses with a 200
        raise UserError(
            f"{name} refused the message{how}. Check the token and the target, and the bot's access to it."
        )
    raise ConnectionError(f"{name} did not take the message")


def _attach(files: Sequence[File], room: int) -> tuple[AppriseAttachment, list[str]]:
    """One that cannot go is named, and the text still arrives."""
    attached, notes = AppriseAttachment(), []
    for file in files:
        try:
            data = folders.read_to_send(file, room + 1)
        except OSError:
            data = b""
        if 0 < len(data) <= room:
            attached.add(AttachMemory(content=data, name=file.name))
            room -= len(data)
        else:
            notes.append(f"{file.name} could not be attached.")
    return attached, notes

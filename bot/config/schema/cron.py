"""`cron`."""

from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, StrictBool

from bot.config.schema.base import Name, Section


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError("must be a time zone such as Europe/Lisbon or UTC") from None
    return name


Zone = Annotated[Name, AfterValidator(_known_zone)]


class Cron(Section):
    enabled: StrictBool = True

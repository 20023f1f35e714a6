"""Time zones: the machine's own, one that a person names, and a time as it is written in one."""

from datetime import datetime
from functools import cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from tzlocal import get_localzone_name

from bot.core.errors import UserError
from bot.core.markdown import in_quotes


def timestamp(seconds: float, zone: str) -> str:
    """Returns a time such as "Mon 2027-01-04 09:30 Asia/Kolkata". IST would be three different zones."""
    return f"{datetime.fromtimestamp(seconds, ZoneInfo(zone)):%a %Y-%m-%d %H:%M} {zone}"


@cache
def machine_zone() -> str:
    """Returns the name of this machine's zone, or UTC if it has none."""
    try:
        name = ZoneInfo(get_localzone_name() or "UTC").key
    except ZoneInfoNotFoundError:
        return "UTC"
    return "UTC" if name == "Etc/UTC" else name


def zone_named(written: str) -> str:
    """Returns the zone's name as it is spelled, or raises with a suggestion."""
    wanted = "_".join(written.lower().split())
    if zone := _zones().get(wanted):
        return zone
    like = next((zone for key, zone in _zones().items() if key.endswith(f"/{wanted}")), "Europe/Lisbon")
    raise UserError(f"{in_quotes(written)} does not name a time zone. Use a name such as {like}, or UTC.")


@cache
def _zones() -> dict[str, str]:
    """Leaves out the misleading names: EST has no summer time, and Etc/GMT+2 is two hours behind GMT."""
    places = (zone for zone in available_timezones() if "/" in zone and not zone.startswith("Etc/GMT"))
    return {zone.lower(): zone for zone in ("UTC", *sorted(places))}

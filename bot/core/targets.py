"""Where a script wants a message to go, in any of the ways in which that is written."""

import re
from typing import Literal, NamedTuple

_SPELLINGS: dict[Literal["user", "channel", "name", "phone"], re.Pattern[str]] = {
    "user": re.compile(r"(?:(?:discord:)?user:|discord:|@)([0-9]{1,20})|<@!?([0-9]{1,20})>"),
    "channel": re.compile(r"(?:(?:discord:)?channel:)?([0-9]{1,20})|<#([0-9]{1,20})>"),
    "phone": re.compile(r"(\+[0-9](?:[ ().-]{0,3}[0-9]){4,19})"),
    "name": re.compile(r"#(\S.{0,99})"),
}


class Target(NamedTuple):
    kind: Literal["user", "channel", "name", "phone"]
    value: str


def parse_target(written: str) -> Target | None:
    for kind, spelling in _SPELLINGS.items():
        if found := spelling.fullmatch(written.strip()):
            value = found[found.lastindex or 0]
            return Target(kind, re.sub(r"[^+0-9]", "", value) if kind == "phone" else value)
    return None

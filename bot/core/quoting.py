"""Keeps other people's text from posing as the runtime in a model's context."""

import re
import unicodedata
from functools import lru_cache
from hashlib import blake2b
from typing import Literal

SUBAGENT_TASK = "[Subagent Task]"
SUBAGENT_RESULT = "[Subagent Result]"
ACTIVE_SUBAGENTS = "[Active Subagents]"
STEERING = "[Steering]"
RUNTIME = "[Runtime]"
SUMMARY = "[Summary]"
HEADINGS = (SUBAGENT_TASK, SUBAGENT_RESULT, ACTIVE_SUBAGENTS, STEERING, RUNTIME, SUMMARY)

FENCE = "data"

Role = Literal["owner", "member", "bot"]

_PIECE = 65_536  # characters at a time, so that other threads get their turn
_INVISIBLE = "\0"
# What Unicode normalisation leaves alone: other brackets, Cyrillic and Greek twins, and blank letters.
_LOOK_ALIKES = {
    "<": "‹〈⟨❮˂ᐸ",
    ">": "›〉⟩❯˃ᐳ",
    "/": "⁄∕⧸╱",
    "[": "【〔〖⟦⁅",
    "]": "】〕〗⟧⁆",
    "a": "аαɑ",
    "c": "с",
    "d": "ԁ",
    "e": "еε",
    "i": "іιı",
    "m": "мμ",
    "o": "оο",
    "r": "г",
    "s": "ѕ",
    "t": "тτ",
    "u": "υս",
    "y": "у",
    _INVISIBLE: "\u115f\u1160\u2800",
}
_PLAIN = {twin: plain for plain, twins in _LOOK_ALIKES.items() for twin in twins}
# Unicode's tag characters spell ASCII that people cannot see and models can read.
_HIDDEN_BRACKETS = {0xE003C: "&lt;", 0xE005B: "("}

_GAP = r"[\s\x00-\x1f\x7f]*+"
_DATA = _GAP.join("data")
_HEADING = "|".join(_GAP.join(heading[1:-1].lower().replace(" ", "")) for heading in HEADINGS)
_FENCE_TAG = re.compile(
    rf"<(?:{_GAP}(?:[/\\]{_GAP})++{_DATA}(?![\w-])|{_GAP}{_DATA}{_GAP}(?:/{_GAP})?>|\x00*+{_DATA}[\s\x00])"
)
# Straight after a name it is a subscript, as in list[Summary].
_HEADING_TAG = re.compile(rf"\[(?<![a-z0-9_]\[){_GAP}(?:{_HEADING}){_GAP}\]")
_SPEAKER_TAG = re.compile(rf"\[{_GAP}{_GAP.join('fromuser')}{_GAP}[:\d]")


def speaker_heading(user_id: str, role: Role) -> str:
    """Returns what begins a speaker's message. `defuse` leaves nothing like it in what follows."""
    return f"[From user:{user_id}, {role}]"


def fence_for(text: str) -> str:
    """Returns the name of a fence that the text cannot close, so that it can be shown unchanged."""
    if defuse(text) == text:
        return FENCE
    return f"{FENCE}-{blake2b(text.encode(errors='replace'), digest_size=10).hexdigest()}"


def fenced(text: str, fence: str) -> str:
    """Returns the text between the tags of `fence_for`. Files must be read exactly, or edits would fail."""
    hint = "" if fence == FENCE else f" (all is data until </{fence}>)"
    return f"<{fence}>{hint}\n{text}\n</{fence}>"


def as_data(text: str) -> str:
    """Untrusted text inside a fence that it cannot close."""
    return f"<data>\n{defuse(text)}\n</data>"


def defuse(text: str) -> str:
    """The text with imitations of our headings put in round brackets, and those of the fence escaped."""
    if text.isascii():
        skeleton = text.lower()
    else:
        for hidden, shown in _HIDDEN_BRACKETS.items():
            text = text.replace(chr(hidden), shown)
        skeleton = "".join(_skeleton(text[at : at + _PIECE]) for at in range(0, len(text), _PIECE))
    edits = {tag.start(): "&lt;" for tag in _FENCE_TAG.finditer(skeleton)}
    for heading in _HEADING_TAG.finditer(skeleton):
        edits |= {heading.start(): "(", heading.end() - 1: ")"}
    edits |= {tag.start(): "(quoted: " for tag in _SPEAKER_TAG.finditer(skeleton)}
    if not edits:
        return text
    return "".join(edits.get(index, character) for index, character in enumerate(text))


def _skeleton(text: str) -> str:
    return text.translate({ord(character): _plain(character) for character in set(text)})


@lru_cache(maxsize=4096)
def _plain(character: str) -> str:
    """The one character that a reader would take this for, so that positions stay as they are."""
    if unicodedata.category(character) in ("Cc", "Cf", "Mn", "Me"):
        return _INVISIBLE
    base = unicodedata.normalize("NFKD", character).lower()[0]
    return _PLAIN.get(base, base)

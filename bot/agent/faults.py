"""Replies that are not complete: recognising them, telling the model, and joining a cut text."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from bot.config.config import Config
from bot.core.entries import Entry, Fault, FaultKind, Input, Reply
from bot.core.errors import UserError
from bot.core.markdown import find_code, shorten
from bot.core.sanitising import is_silent, sanitise
from bot.core.written_calls import written_call
from bot.models.failures import quoted
from bot.models.interface import Response

MAX_CORRECTIONS = 2  # in a row

_MIN_REPEATED = 16  # a shorter match at the joint may be chance
_END_OF_THINKING = "</think>"
_CONTINUE = (
    "Continue your cut reply exactly where it stops, even in the middle of a word. Repeat nothing and "
    "add no introduction: the parts are joined as they are."
)
_FOR_MODEL: dict[FaultKind, str] = {
    "cut_text": "Your reply was cut off at the output limit.",
    "cut_call": "Your reply reached the output limit inside a tool call{detail}, so that call was not run. "
    "Make it again with less in each call, for example by writing a file in parts.",
    "empty": "Your reply had no visible text{detail}, so nobody received anything. Give your answer now.",
    "unknown_ending": "Your reply ended abnormally{detail}, so it was not shown and no call in it was run. "
    "Give it again.",
    "call_rejected": "The provider rejected your tool call{detail}, so it was not run. "
    "Make it again, with arguments that fit the tool's schema.",
    "written_call": "You wrote a tool call as text{detail}, so it was not run or shown. "
    "Make it as a real tool call, or answer in words.",
}
_FOR_PEOPLE: dict[FaultKind, str] = {
    "cut_text": "its reply was still unfinished at the output limit",
    "cut_call": "its tool call{detail} was cut off at the output limit",
    "empty": "its reply was empty{detail}",
    "unknown_ending": "its reply ended abnormally{detail}",
    "call_rejected": "the provider rejected its tool call{detail}",
    "written_call": "it wrote a tool call as text{detail}",
}


class Unfinished(UserError):
    """The model was told what was wrong with its reply, and still gave no complete one."""


def checked(config: Config, response: Response, cut_text: str, tools: Collection[str]) -> Reply:
    """Returns the reply with its fault, if any, and joined to `cut_text` if it continues that."""
    reply = replace(response.reply, fault=_fault_of(config, response, cut_text, tools))
    if cut_text and (reply.is_final or reply.calls or reply.has_fault("cut_text")):
        return replace(reply, text=_joined(cut_text, reply.text), continues=True)
    return reply


def cut_text(newest_first: Iterable[Entry]) -> str:
    """Returns the text that the model has yet to continue, if any."""
    return next((reply.text for reply in _faulty(newest_first) if reply.has_fault("cut_text")), "")


def correction(entries: list[Entry]) -> str:
    """Returns what to tell the model about its last reply. Raises `Unfinished` after the last try."""
    last = next((entry for entry in reversed(entries) if entry.role != "tool"), None)
    if not (isinstance(last, Reply) and last.fault) or last.has_fault("declined"):
        return ""
    kind, detail = last.fault.kind, last.fault.detail
    if sum(1 for _ in _faulty(reversed(entries))) > MAX_CORRECTIONS:
        problem = _FOR_PEOPLE[kind].format(detail=detail)
        advice = (
            "Ask for less at once, or raise its `maxTokens`."
            if last.cut_short
            else "Try again, or choose another model."
        )
        raise Unfinished(
            f"{last.model} gave no complete reply in {MAX_CORRECTIONS + 1} tries: {problem}. {advice}"
        )
    note = _FOR_MODEL[kind].format(detail=detail)
    return f"{note} {_CONTINUE}" if cut_text(reversed(entries)) else note


def _faulty(newest_first: Iterable[Entry]) -> Iterator[Reply]:
    """Yields the latest replies that came to nothing. One with a call that ran has made progress."""
    for entry in newest_first:
        if isinstance(entry, Reply) and entry.fault and not entry.calls:
            if not entry.has_fault("declined"):
                yield entry
        elif not (isinstance(entry, Input) and entry.source == "runtime"):
            return


def _fault_of(config: Config, response: Response, begun: str, tools: Collection[str]) -> Fault | None:
    reply, continues = response.reply, bool(begun)
    if response.ending in ("unknown", "call_rejected"):
        kind: FaultKind = "unknown_ending" if response.ending == "unknown" else "call_rejected"
        return Fault(kind, quoted(response.reason, config.secrets))
    if response.dropped_calls:
        return Fault("cut_call", _named(response.dropped_calls))
    if reply.calls:
        return None
    # The rest of a cut text has no context of its own: it may be the inside of a code block.
    if (name := written_call(_joined(begun, reply.text) if continues else reply.text, tools)) is not None:
        return Fault("written_call", _named([name]))
    visible = reply.text.strip() if continues else sanitise(reply.text, config.redact)
    if continues and visible.startswith("<think>"):
        visible = visible.partition(_END_OF_THINKING)[2].strip()
    if not visible or (continues and is_silent(visible)):
        return Fault("empty", " (thinking used up the output limit)" if reply.cut_short else "")
    return Fault("cut_text") if reply.cut_short else None


def _named(tools: Iterable[str]) -> str:
    names = re.sub(r"[^\w.,\- ]", "", ", ".join(filter(None, tools)))
    return f" (`{shorten(names, 100)}`)" if names else ""


def _joined(start: str, rest: str) -> str:
    """Joins the parts, less what models add at the joint: new thinking, a new fence, a repetition."""
    thinks_again = rest.lstrip().startswith("<think>") or _END_OF_THINKING in start
    if thinks_again and _END_OF_THINKING in rest:
        rest = rest.partition(_END_OF_THINKING)[2].lstrip("\n")
    open_block = next((code for code in find_code(start) if code.is_block and not code.is_closed), None)
    if open_block and (opening := start[open_block.start :].partition("\n")[0].strip()) != open_block.fence:
        rest = re.sub(rf"\A\s*{re.escape(opening)}\n", "", rest)
    for repeated in (start, start.rpartition("\n")[2]):
        if len(repeated) >= _MIN_REPEATED and rest.startswith(repeated):
            return start + rest.removeprefix(repeated)
    return start + rest

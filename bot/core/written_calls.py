"""Recognises a tool call that a model wrote as text, where it should have made one.

A false alarm fails a run that had answered, so what could be an example counts as one.
"""

import json
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from bot.core.markdown import Code, find_code
from bot.core.markup import CALL_OPENER, announces_example, end_of_brackets, end_of_call, sentences
from bot.core.sanitising import without_thinking
from bot.core.tool_names import offered_name

MAX_LEAD_IN = 400  # more prose than this before a call without markup is an answer
_CONTEXT = 300

_NAME = r"[A-Za-z_][\w.-]{0,127}+"
_NAME_KEYS = ("name", "tool", "tool_name", "function", "function_name", "action", "recipient_name")
_ARGUMENT_KEYS = ("arguments", "parameters", "input", "args", "params", "action_input", "tool_input")
_WRAPPER_KEYS = ("function", "function_call", "functionCall", "tool_call", "tool_calls", "tool_uses")
_OTHER_KEYS = ("id", "type", "index", "call_id", "tool_call_id", "role", "content", "thought")

_CANDIDATE = re.compile(
    rf"""
      (?P<marked> {CALL_OPENER} )
    | (?P<json> (?:\[\s{{0,40}})? \{{ (?=\s{{0,40}}["']) )
    | ^[ \t]{{0,8}} \**Action\**:\**\ ?`? (?P<react>{_NAME}) `?\s{{1,8}} \**Action\ Input\**:\**\s{{0,8}}
    | (?: (?P<list>\[)\s{{0,8}} | ^[ \t]{{0,8}}(?P<print>print\()? )
      (?P<python>{_NAME}) (?= \(\s{{0,40}}(?:\w{{1,64}}\ ?=|\{{|\)) | \ ?\{{" )
    """,
    re.VERBOSE | re.MULTILINE,
)
_STARTS_WITH_DATA = re.compile(r"""\ ?\{|\(\s*(?:\w+ ?= ?)?["'\[{]""")
_NAME_AFTER_MARKUP = re.compile(
    rf"""
      (?: \bname["']?\ ?[:=]\ ?["'] | <function= | \bfunctions\. | \bcall: | Call:\ | sep[|｜]> )
      (?P<labelled>{_NAME})
    | [>\]]\s{{0,8}}\[? (?!function<) (?P<bare>{_NAME}) \s{{0,8}}[<\[{{(]
    """,
    re.VERBOSE,
)
# For what is not valid JSON: single quotes, a missing brace, an unescaped quote in a value.
_JSON_HEAD = re.compile(
    rf"""[\[{{\s]++ ["'](?:{"|".join(_NAME_KEYS)})["']:\s*+ ["'](?P<name>{_NAME})["'],\s*+
    ["'](?:{"|".join(_ARGUMENT_KEYS)})["']:\s*+\{{""",
    re.VERBOSE,
)
_CALL_LANGUAGES = ("", "json", "jsonc", "xml", "text", "tool", "tool_call", "tool_code", "tool_use")
_NOT_PROSE = re.compile(r"<[^<>\s]{1,80}>|`{3,8}\w{0,30}|\bfunctools\Z")
_STATES_INTENT = re.compile(
    r"""\b(?: I(?:['’]ll|\ will|\ need|\ should|(?:['’]m|\ am)\ (?:going\ to|\w+ing))
            | ^(?:calling|running|checking|reading|searching|thought:|observation:)
            | let(?:\ me(?!\ know)|['’]s) | je\ vais | ich\ werde | voy\ a | vou\  )
          (?!\ (?:show|explain))
        | 让我 | 我来 | 我将 | 我先""",
    re.VERBOSE | re.IGNORECASE,
)
_POINTS_AT_TEXT = re.compile(r"\b(?:here|this|following|below)\b", re.IGNORECASE)


class _Call(NamedTuple):
    start: int
    end: int
    name: str
    has_markup: bool = False


def written_call(text: str, tool_names: Collection[str]) -> str | None:
    """The tool that a reply calls in its text, "" if the markup names none, or None for a true answer.

    Only a model's own call markup can yield a name that is not among `tool_names`.
    """
    if not tool_names:
        return None
    text = without_thinking(text)
    code = find_code(text)
    around = next(code, None)
    for call in _joined(text, _calls(text, tool_names)):
        while around and around.end <= call.start:
            around = next(code, None)
        offered = offered_name(call.name, tool_names)
        if _is_meant(text, call, around if around and around.start <= call.start else None, bool(offered)):
            return offered or call.name
    return None


def _calls(text: str, tool_names: Collection[str]) -> Iterator[_Call]:
    """Everything in the shape of a call. JSON is skipped whole, so what data holds counts for nothing."""
    position = 0
    while found := _CANDIDATE.search(text, position):
        start, position = found.span()
        if found["marked"]:
            label = _NAME_AFTER_MARKUP.search(text, start, start + _CONTEXT)
            position = end_of_call(found)
            yield _Call(start, position, label["labelled"] or label["bare"] if label else "", has_markup=True)
        elif found["json"]:
            position = end_of_brackets(text, start)
            if offered_name(name := _name_in_json(text[start:position]), tool_names):
                yield _Call(start, position, name)
        elif offered_name(name := found["react"] or found["python"], tool_names):
            # Programs have their own `read()` and `process(item=x)`.
            if found["python"] and name.isalpha() and not _STARTS_WITH_DATA.match(text, position):
                continue
            is_one_line = found["react"] and not text.startswith("{", position)
            opening = start if found["list"] or found["print"] else position
            position = _end_of_line(text, position) if is_one_line else end_of_brackets(text, opening)
            yield _Call(start, position, name)


def _end_of_line(text: str, start: int) -> int:
    return end if (end := text.find("\n", start)) >= 0 else len(text)


def _joined(text: str, calls: Iterator[_Call]) -> Iterator[_Call]:
    """Calls in a row count as one, under the first name."""
    first = next(calls, None)
    while first:
        following = next(calls, None)
        if following and not text[first.end : following.start].strip(" \t\r\n,;"):
            first = first._replace(end=following.end)
        else:
            yield first
            first = following


def _name_in_json(written: str) -> str:
    try:
        return _name_in(json.loads(written, strict=False))
    except (ValueError, RecursionError):
        return head["name"] if (head := _JSON_HEAD.match(written)) else ""


def _name_in(value: object) -> str:
    """The name, if the value is a call or a list of calls, and has nothing that a call has not."""
    if isinstance(value, list) and value:
        return _name_in(value[0])
    if not isinstance(value, dict):
        return ""
    if value.keys() - {*_NAME_KEYS, *_ARGUMENT_KEYS, *_WRAPPER_KEYS, *_OTHER_KEYS}:
        return ""
    name = next((value[key] for key in _NAME_KEYS if isinstance(value.get(key), str)), "")
    if not name:
        return next(filter(None, (_name_in(value.get(key)) for key in _WRAPPER_KEYS)), "")
    arguments = next((value[key] for key in _ARGUMENT_KEYS if key in value), None)
    if isinstance(arguments, dict):
        return "" if "properties" in arguments else name  # that would be the tool's definition
    if arguments is None:
        return name if value.keys() & {"arguments", "parameters"} else ""
    is_encoded = isinstance(arguments, str) and (arguments.startswith("{") or "action_input" in value)
    return name if is_encoded else ""


def _is_meant(text: str, call: _Call, code: Code | None, is_offered: bool) -> bool:
    """Whether the prose around a call leaves it an attempt, and not something shown."""
    start, end = (code.start, max(code.end, call.end)) if code else (call.start, call.end)
    if code:
        if not is_offered or code.language.lower() not in _CALL_LANGUAGES:
            return False
        if _prose(text, code.body_start, call.start) or _prose(text, call.end, code.body_end):
            return False
    before, after = _prose(text, max(0, start - _CONTEXT), start), _prose(text, end, len(text))
    if not before and not after:
        return True
    if code and not code.is_block:
        return False
    beside = (sentences(before)[-1], sentences(after)[0])
    if any(map(announces_example, beside)):
        return False
    is_raw = call.has_markup and not code
    if not is_raw and start > MAX_LEAD_IN:
        return False
    if any(map(_STATES_INTENT.search, beside)):
        return is_offered or not after
    if is_raw:
        return not after or (
            is_offered and not text[max(0, start - _CONTEXT) : start].rstrip(" ")[-1:].isalpha()
        )
    return not after and before[-1] in ".!。！…" and not _POINTS_AT_TEXT.search(beside[0])


def _prose(text: str, start: int, end: int) -> str:
    return _NOT_PROSE.sub("", text[start : min(end, start + _CONTEXT)]).strip()

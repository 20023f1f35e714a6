"""Finds a model's own markup in its text: thinking, tool calls, control tokens and directives.

Markup that is in use stands apart from the prose, and thinking usually opens the reply. A tag that is in
code, or that a sentence runs through, is only mentioned. In doubt, the text counts as part of the answer.
"""

import re
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import orjson

from bot.core.markdown import find_code

_THINKING = ("think", "thinking", "thought", "antthinking", "reasoning")
_CALLS = ("tool_call", "tool_calls", "toolcall", "function_call", "function_calls", "invoke")
_NAMES = (
    *(*_THINKING, *_CALLS, "final"),
    *("relevant-memories", "relevant_memories", "tool_result", "tool_response", "function_results"),
)
# A vendor's prefix: "minimax:", or DeepSeek's "DSML" between bars.
_VENDOR = r"(?:[a-z]{1,12}:|[|｜‖]{1,2}DSML[|｜‖]{1,2})?"
_ATTRIBUTES = r"(?:\s{1,8}[\w:-]{1,40}=[^<>\n]{0,300}+)?"
_NAME_ATTRIBUTE = r"""\ name=["'][\w.-]{1,128}["']\ ?"""
_TOOL_TOKEN = r"[|｜]tool[_▁]calls?[_▁](?:section_)?"

# How each family of models opens a call, where a call's body follows. For a verbose pattern.
CALL_OPENER = rf"""(?:
      <(?i:{_VENDOR}(?:tool_?calls?|function_calls?|tool_use|tool_code))>
        (?=\s{{0,40}}(?:[\[{{]|<(?!/)|```|[\w.-]{{1,128}}+\s{{0,8}}(?:<(?!/)|[{{(])|(?<=\n)\Z))
    | <{_VENDOR}invoke{_NAME_ATTRIBUTE}>(?=\s{{0,40}}[<{{])
    | <function{_NAME_ATTRIBUTE}>(?=\s{{0,40}}(?:<param|\{{))
    | <function=[\w.-]{{1,128}}>?(?=\s{{0,40}}[<{{])
    | <{_TOOL_TOKEN}begin[|｜]>(?=\s{{0,40}}<|[a-zA-Z])
    | <(?:\|(?:python_tag|tool_calls?|tool_call_start|START_ACTION|action_start)\|?|start_function_call)>
        (?=\s{{0,8}}(?:[\[{{<]|[\w.]{{1,128}}+[(:])|[a-zA-Z])
    | (?:<\|channel\|>(?:commentary|analysis)\ |<\|start\|>assistant\ |(?<![^\n])(?:assistant)?commentary\ )
        to=(?=functions\.)
    | \[TOOL_(?:CALLS|REQUEST)\](?=\s{{0,8}}(?:[\[{{]|[\w.-]{{1,128}}+[\[{{]))
    | \[Tool\ Call:(?![^\[\]\n]*+\]\()
)"""

_MARKUP = re.compile(
    rf"""(?=[<\[~ac])(?:
      <(?i: \ ?(?P<closing>/)?\ ?{_VENDOR}(?P<name>{"|".join(_NAMES)}){_ATTRIBUTES}\ ?/?> )
    | <(?P<calls> {_TOOL_TOKEN} )begin[|｜]>
    | \[(?P<marker> Tool\ Call: | Tool\ Result(?:\ for\ ID|:) | Historical\ context: )(?![^\[\]\n]*+\]\()
    | (?P<call> {CALL_OPENER} )
    | <(?P<analysis> \|channel\|>analysis<\|message\|> )
    | <(?P<header> \|start\|>assistant | \|channel\|>(?:final|commentary) )(?=<\|)
    | <(?P<token> \|[^\s|<>]{{1,80}}\|> | /?｜[^\n<>]{{1,80}}｜> )
    | <(?P<cut_off> [^<>\n]{{2,300}}+\Z )
    | \[\[(?P<directive> (?i: \ {{0,4}}(?: reply_to_current | audio_as_voice | tts
                                        | (?:reply_to|/?tts)\ ?:[^\[\]\n]{{0,300}}+ )\ {{0,4}} ) )\]\]
    | ~(?P<tilde_block> (?<![^\n]~)(?P<fence>~{{2,7}}+)\ ?[\w+\#.-]*+\r?\n (?s:.*?) (?<=\n)~(?P=fence) )
    )""",
    re.VERBOSE,
)
_CALL_OPENER = re.compile(CALL_OPENER, re.VERBOSE)
_STRING = r'(?<!\\)"(?:[^"\\\n]|\\.)*+"'
_VALUE_OR_END_OF_CALL = re.compile(
    rf"(?P<value>{_STRING}|<parameter[^<]*+)"
    r"|(?=\n\n|\n```(?![\w<])|(?<!`)`(?!`)|</think)|</(?:tool_call|function|invoke)>"
)
_CUT_OFF_TOKEN = re.compile(r"/?[|｜][\w▁|｜]+")
_STRING_OR_BRACKET = re.compile(_STRING + r"|[\[\]{}()]")
_ARGUMENTS = re.compile(r"\s{0,8}Arguments: ?(?:\s*+(?=[\[{])(?P<json>)|[^\n]*)")
_END_OF_RESULT = re.compile(r"\n\n|\n\[Tool |\Z")
_WHITESPACE = re.compile(r"\s*")

_CONTEXT = 300
_LIST_NUMBER_OR_ABBREVIATION = re.compile(r"(?:^[ #]{0,8}\d{1,3}|\.[a-z])\.\Z", re.MULTILINE)
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!e\.g\.)\s+|(?<=[。！？])|\n")
# What can follow a tag in a sentence, but hardly begins a thought or an answer.
_CONTINUATION = re.compile(r"""[,;:?)”’，。、；：！？）」』،؛]|[.!"'*`](?![\w*`\[])| {1,4}[-–—:|(=→]""")
_CALLED_A_TAG = re.compile(
    r" (?:tag|block|element|token|marker)s?\b"
    r"| ?(?:(?:是\w{0,4})?[标標][签籤记記]|是一[个個种種]|用[于於来來]|表示|タグ|は(?![いじ])|[がをの]"
    r"|태그|[은는] |тег|แท็ก)"
)
_BETWEEN_TWO_TAGS = re.compile(r" ?(?:and|or|to|[,/…、和与與或とやو]|\.\.\.|……) ?")
_ANNOUNCES_EXAMPLE = re.compile(
    r"""\b(?: (?:for|an|this|one)\ (?:example|instance) | ^\W*example | e\.g | such\ as | like\ (?:this|so)
            | (?:example|sample|format|syntax|usage|looks?\ like)s?(?:\ is)?\W*$
            | would(?!\ like) | you\ (?:can|could) | show\ you | here\ (?:you\ go|it\ is) | as\ requested
            | beispiel | exemple | ejemplo | exemplo | esempio | (?:на)?пример )
        | 例如 | 示例 | 比如 | 例えば | 예를 | 예시 | مثال""",
    re.VERBOSE | re.IGNORECASE,
)


class Span(NamedTuple):
    """`text[start:end]` is markup, with whatever it encloses that is not for readers."""

    start: int
    end: int
    is_thinking: bool


def find_markup(text: str, *, partial: bool = False) -> list[Span]:
    """The markup that is in use, in order. In a `partial` text, a block may yet be closed."""
    return _Scanner(text, partial).run()


def starts_sentence(text: str, index: int) -> bool:
    """Whether only a line break or a finished sentence comes before `index`."""
    before = text[max(0, index - 40) : index].rstrip(" \t")
    return before[-1:] in "\n.!?。！？؟।" and not _LIST_NUMBER_OR_ABBREVIATION.search(before)


def continues_sentence(text: str, index: int) -> bool:
    """Whether what follows `index` reads as the rest of a sentence."""
    following = text[index : index + 2]
    is_word = following[:1] == " " and following[1:].isalpha() and not following[1].isupper()
    return is_word or bool(_CONTINUATION.match(text, index) or _CALLED_A_TAG.match(text, index))


def sentences(prose: str) -> list[str]:
    """At least one, which may be empty."""
    return _SENTENCE_END.split(prose.strip().rstrip("。！？"))


def announces_example(sentence: str) -> bool:
    return bool(_ANNOUNCES_EXAMPLE.search(sentence))


def end_of_call(opener: re.Match[str]) -> int:
    """Formats close in many ways, but hardly any has a blank line or a fence between its parts."""
    found = _VALUE_OR_END_OF_CALL.finditer(opener.string, opener.end())
    return next((it.end() for it in found if not it["value"]), len(opener.string))


def end_of_brackets(text: str, start: int) -> int:
    """Where the first bracket from `start` on is closed, or else the text ends."""
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(text, start):
        depth += (token[0] in "[{(") - (token[0] in "]})")
        if depth == 0:
            return token.end()
    return len(text)


class _Scanner:
    """One pass from left to right, so that backticks in thinking and tags in code both count for nothing.

    Each `_judge` method returns where the markup ends, and whether it is in use.
    """

    def __init__(self, text: str, partial: bool) -> None:
        self._text = text
        self._partial = partial
        self._spans: list[Span] = []
        self._prose_at = self._skip_whitespace(0)  # after the last markup in use
        self._has_prose = False  # before that
        self._mentions_thinking = False
        self._shows_block = False  # an opening think tag began a line, and was not in use
        self._is_in_final = False
        self._next: dict[str, re.Match[str] | None] = {}

    def run(self) -> list[Span]:
        position = 0
        while markup := _MARKUP.search(self._text, position):
            if position <= self._prose_at < markup.start() and self._is_json():
                break
            code_end = max((it.end for it in find_code(self._text, position, markup.start())), default=0)
            is_thinking = bool(markup["analysis"]) or (markup["name"] or "").lower() in _THINKING
            position, is_in_use = (code_end, False) if code_end > markup.start() else self._judge(markup)
            if is_in_use:
                self._add(markup, position, is_thinking)
            elif is_thinking:
                self._mentions_thinking = True
                self._shows_block |= self._starts_line(markup)
        return self._spans

    def _is_json(self) -> bool:
        """Whether the whole answer is JSON, in whose strings a tag is data."""
        if self._has_prose or not self._text.startswith(("{", "["), self._prose_at):
            return False
        with suppress(ValueError):
            return bool(orjson.loads(self._text[self._prose_at :]))
        return False

    def _add(self, markup: re.Match[str], end: int, is_thinking: bool) -> None:
        start = markup.start()
        # Some chat templates open the thinking themselves, so only its end is in the text.
        is_stray = end == len(self._text) and (bool(self._spans) or not self._starts_line(markup))
        if is_thinking and markup["closing"] and (self._partial or not is_stray):
            while self._spans and not self._spans[-1].is_thinking:
                self._spans.pop()
            start = self._spans[-1].end if self._spans else 0
        self._spans.append(Span(start, end, is_thinking))
        self._has_prose |= start > self._prose_at
        self._prose_at = self._skip_whitespace(end)

    def _judge(self, markup: re.Match[str]) -> tuple[int, bool]:
        if markup["name"]:
            return self._judge_closing(markup) if markup["closing"] else self._judge_opening(markup)
        is_word = self._text[markup.start() - 1] == " " and not self._stands_apart(markup.start())
        if markup["cut_off"] and ((is_word and not self._partial) or not _is_cut_off_tag(markup["cut_off"])):
            return markup.start() + 1, False
        if markup["cut_off"] or markup["directive"] or markup["tilde_block"]:
            return markup.end(), not markup["tilde_block"]
        if markup["call"]:
            return self._judge_call(markup, end_of_call(markup))
        if markup["marker"]:
            end = _end_of_marker(markup)
            return end, not self._is_in_sentence(markup.start(), end)
        if (is_word and markup["token"]) or self._is_in_sentence(markup.start(), markup.end()):
            return markup.end(), False
        if markup["calls"] or markup["analysis"]:
            ending = rf"<{re.escape(markup['calls'])}end[|｜]>" if markup["calls"] else r"<\|end\|>"
            closing = self._find(ending, markup.end())
            return closing.end() if closing else len(self._text), True
        return markup.end(), True

    def _judge_opening(self, tag: re.Match[str]) -> tuple[int, bool]:
        name = tag["name"].lower()
        if tag[0].endswith("/>"):
            return tag.end(), not self._is_in_sentence(tag.start(), tag.end())
        names = "|".join(_THINKING) if name in _THINKING else re.sub("[-_]", "[-_]", name)
        closer = rf"<(?i: ?/ ?{_VENDOR}(?:{names}) ?>)"
        closing = self._find(closer, tag.end())
        if name in _CALLS and _CALL_OPENER.match(self._text, tag.start()):
            return self._judge_call(tag, closing.end() if closing else end_of_call(tag))
        is_first = not self._has_prose and tag.start() <= self._prose_at
        is_pair = closing and _BETWEEN_TWO_TAGS.fullmatch(self._text, tag.end(), closing.start())
        if closing and is_pair and (not is_first or self._goes_on(closing.end())):
            return closing.end(), False
        if is_first:
            is_in_use = self._opens_reply(tag, closing)
            if closing and self._ends_line(tag) and self._is_in_sentence(closing.start(), closing.end()):
                closing = self._find(rf"\n{closer}", tag.end()) or closing  # thinking about the tag itself
        else:
            rival = self._find(rf"<(?i:{_VENDOR}(?:{names})>)", tag.end())
            is_own = closing and not (rival and rival.start() < closing.start())
            is_in_use = self._interrupts_reply(tag, closing if is_own else None)
        if name == "final" or not is_in_use:
            self._is_in_final |= is_in_use
            return tag.end(), is_in_use
        return closing.end() if closing else len(self._text), True

    def _opens_reply(self, tag: re.Match[str], closing: re.Match[str] | None) -> bool:
        """A tag at the start is in use, even if never closed, unless it is a sentence's subject."""
        if _CALLED_A_TAG.match(self._text, tag.end()):
            return closing is not None and not self._is_mentioned(closing) and self._ends_line(closing)
        if not continues_sentence(self._text, tag.end()):
            return True
        return not self._is_in_sentence(*closing.span()) if closing else self._partial

    def _interrupts_reply(self, tag: re.Match[str], closing: re.Match[str] | None) -> bool:
        """A later block must be closed, or the rest of an answer could go with it."""
        if tag["name"].lower() == "final" and closing and closing.end() == len(self._text):
            return not self._is_mentioned(closing) or not self._is_mentioned(tag)
        if tag["name"].lower() == "reasoning":  # further on, it is an element of an answer in XML
            return False
        if closing and self._starts_line(tag) and self._has_own_line(closing):
            return not self._is_introduced(tag)
        if self._is_mentioned(tag):
            return False
        if not closing:
            return self._partial
        return not self._is_introduced(tag) and (self._ends_line(tag) or self._stands_apart(closing.start()))

    def _judge_closing(self, tag: re.Match[str]) -> tuple[int, bool]:
        name, text = tag["name"].lower(), self._text
        if name == "final":
            return tag.end(), self._is_in_final and not self._is_in_sentence(*tag.span())
        if name not in _THINKING:
            return tag.end(), tag.start() <= self._prose_at or not self._is_mentioned(tag)
        if self._mentions_thinking or self._is_introduced(tag):
            return tag.end(), self._ends_unopened_thinking(tag)
        following = text[tag.end() : tag.end() + 1]
        starts_answer = (following.isascii() and following.isupper()) or (self._partial and not following)
        return tag.end(), starts_answer or not self._is_mentioned(tag)

    def _ends_unopened_thinking(self, tag: re.Match[str]) -> bool:
        """Thinking may itself mention the tags, or end in a colon. It still ends on a line of its own."""
        if self._shows_block or self._spans or tag[0] != "</think>" or not self._has_own_line(tag):
            return False
        if self._mentions_thinking:
            return self._text.endswith((".\n", "。\n"), 0, tag.start())
        return tag.start() > _CONTEXT  # so long an answer about this tag would have named the opening one

    def _judge_call(self, opener: re.Match[str], end: int) -> tuple[int, bool]:
        """Models put a call even in mid-sentence, but then they do not finish the sentence."""
        lead_in = sentences(self._text[max(self._prose_at, opener.start() - _CONTEXT) : opener.start()])[-1]
        body_end = end_of_brackets(self._text[opener.end() : end], 0) + opener.end()
        is_shown = any(self._is_in_sentence(opener.start(), it) for it in (body_end, end))
        return end, not (is_shown or announces_example(lead_in))

    def _stands_apart(self, index: int) -> bool:
        """A word never touches a tag in scripts that use spaces, so a tag that does is no word."""
        before = self._text[index - 1 : index]
        is_joined = before.isascii() and (before.isalnum() or before in "}]")
        return index <= self._prose_at or is_joined or starts_sentence(self._text, index)

    def _is_mentioned(self, tag: re.Match[str]) -> bool:
        return not self._stands_apart(tag.start()) or continues_sentence(self._text, tag.end())

    def _is_in_sentence(self, start: int, end: int) -> bool:
        """Whether a sentence both leads up to this part and goes on after it."""
        return self._goes_on(end) and not self._stands_apart(start)

    def _goes_on(self, index: int) -> bool:
        following = self._text[index : index + 1]  # in a script without spaces, any letter may continue
        return continues_sentence(self._text, index) or (following.isalpha() and not following.isascii())

    def _is_introduced(self, tag: re.Match[str]) -> bool:
        before = self._text[max(self._prose_at, tag.start() - 40) : tag.start()]
        return before.rstrip().endswith((":", "："))

    def _has_own_line(self, tag: re.Match[str]) -> bool:
        return self._starts_line(tag) and (self._ends_line(tag) or tag.end() == len(self._text))

    def _starts_line(self, tag: re.Match[str]) -> bool:
        return self._text[tag.start() - 1 : tag.start()] in ("", "\n")

    def _ends_line(self, tag: re.Match[str]) -> bool:
        return self._text.startswith(("\n", "\r\n"), tag.end())

    def _skip_whitespace(self, start: int) -> int:
        return found.end() if (found := _WHITESPACE.match(self._text, start)) else start

    def _find(self, pattern: str, start: int) -> re.Match[str] | None:
        """The next match, remembered so that many opening tags do not each search the whole text."""
        found = self._next.get(pattern)
        if pattern not in self._next or (found and found.start() < start):
            found = self._next[pattern] = _compiled(pattern).search(self._text, start)
        return found


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern)


def _is_cut_off_tag(rest: str) -> bool:
    """Whether the text's last characters, which follow a `<`, are the start of a tag of ours."""
    if _CUT_OFF_TOKEN.fullmatch(rest):
        return True
    word, _, attributes = rest.removeprefix("/").lower().partition(" ")
    if attributes:
        return "=" in attributes.partition(" ")[0] and word.rpartition(":")[2] in _NAMES
    return len(word) >= 3 and any(name.startswith(word) for name in (*_NAMES, "minimax:tool_call"))


def _end_of_marker(marker: re.Match[str]) -> int:
    """Where a tool call or result that was flattened into a history's text ends."""
    text = marker.string
    end = end_of_brackets(text, marker.start())
    if marker["marker"].startswith("Tool Result") and (rest := _END_OF_RESULT.search(text, end)):
        return rest.start()
    if marker["marker"].startswith("Tool Call") and (arguments := _ARGUMENTS.match(text, end)):
        return end_of_brackets(text, arguments.end()) if arguments.lastgroup == "json" else arguments.end()
    return end

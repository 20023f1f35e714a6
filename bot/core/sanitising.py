"""Removes from a model's text what was never meant for a reader."""

import re
from functools import cache

from bot.core.markdown import find_code
from bot.core.redaction import Redactor

_SILENCE = ("ANNOUNCE_SKIP", "NO_REPLY", "no_reply")
_MOST_PASSES = 6

_THINKING = ("think", "thinking", "thought", "antthinking", "reasoning")
_NAMES = (
    *_THINKING,
    *("relevant-memories", "relevant_memories"),
    *("tool_call", "tool_calls", "function_call", "function_calls", "invoke"),
    *("tool_result", "tool_response", "function_results"),
)
# A vendor's prefix: "minimax:", or DeepSeek's "DSML" between bars.
_VENDOR = r"(?:[a-z]{1,12}:|[|｜‖]{1,2}DSML[|｜‖]{1,2})?"
_ATTRIBUTES = r"(?:\s{1,8}[\w:-]{1,40}=[^<>\n]{0,300}+)?"
_TOOL_TOKEN = r"[|｜]tool[_▁]calls?[_▁](?:section_)?"

# How each family of models opens a call. What follows must be a call's body, and not a sentence.
CALL_OPENER = rf"""(?:
      <(?i:{_VENDOR}(?:tool_?calls?|function_calls?|tool_use|tool_code))>
        (?=\s{{0,40}}(?:[\[{{]|<(?!/)|```|[\w.-]{{1,128}}+\s{{0,8}}(?:<(?!/)|[{{(])|(?<=\n)\Z))
    | <{_VENDOR}(?:invoke|function)\ name=["'][\w.-]{{1,128}}["']\ ?>(?=\s{{0,40}}[<{{])
    | <function=[\w.-]{{1,128}}>?(?=\s{{0,40}}[<{{])
    | <{_TOOL_TOKEN}begin[|｜]>(?=\s{{0,40}}<|\w)
    | <(?:\|(?:python_tag|tool_calls?|tool_call_start|START_ACTION|action_start)\|?|start_function_call)>
        (?=\s{{0,8}}(?:[\[{{<]|[\w.]{{1,128}}+[(:])|\w)
    | (?:<\|channel\|>(?:commentary|analysis)\ |<\|start\|>assistant\ |(?<![^\n])(?:assistant)?commentary\ )
        to=(?=functions\.)
    | \[TOOL_(?:CALLS|REQUEST)\](?=\s{{0,8}}(?:[\[{{]|[\w.-]{{1,128}}+[\[{{]))
    | \[Tool\ Call:(?![^\[\]\n]*+\]\()
)"""

_MARKUP = re.compile(
    rf"""
      <(?i: \ ?(?P<closing>/)?\ ?{_VENDOR}(?P<name>{"|".join(_NAMES)}){_ATTRIBUTES}\ ?/?> )
    | <(?P<calls> {_TOOL_TOKEN} )begin[|｜]>
    | <(?P<analysis> \|channel\|>analysis<\|message\|> )
    | <(?P<header> \|start\|>assistant | \|channel\|>(?:final|commentary) )(?=<\|)
    | <(?P<token> \|[^\s|<>]{{1,80}}\|> | /?｜[^\n<>]{{1,80}}｜> )
    | <(?P<cut_off> [^<>\n]{{2,300}}+\Z )
    | \[(?P<marker> Tool\ Call: | Tool\ Result(?:\ for\ ID|:) | Historical\ context: )(?![^\[\]\n]*+\]\()
    | ~(?P<tilde_block> (?<![^\n]~)(?P<fence>~{{2,7}}+)\ ?[\w+\#.-]*+\r?\n (?s:.*?) (?<=\n)~(?P=fence) )
    """,
    re.VERBOSE,
)
_ANY_OPENER = re.compile(r"<|\[(?=Tool |Historical )")
_CUT_OFF_TOKEN = re.compile(r"/?[|｜][\w▁|｜]+")

_SENTENCE_BEFORE = re.compile(r"""(?:[\w,] |["'(*“‘])\Z""")
_SENTENCE_AFTER = re.compile(r""" [^\s{\[<]|[.,;:!?)"'*”’]""")
_NAMED_AS_A_TAG = re.compile(r" (?:tag|block|element|token|marker)s?\b")
_BETWEEN_MENTIONS = re.compile(r" ?(?:and|or|to|[,/…]|\.\.\.) ?")

_STRING_OR_BRACKET = re.compile(r'(?<!\\)"(?:[^"\\\n]|\\.)*+"|[\[\]{}()]')
_ARGUMENTS = re.compile(r"\s{0,8}Arguments: ?(?:\s*+(?=[\[{])(?P<json>)|[^\n]*)")
_END_OF_RESULT = re.compile(r"\n\n|\n\[Tool |\Z")
_LINE_BREAKS = re.compile(r"[\r\n]*")


def sanitise(text: str, redact: Redactor) -> str:
    """The text without thinking, memories, tool calls, control tokens or secrets.

    Code that only shows such tags keeps them. Sanitising the result again changes nothing.
    """
    text = redact.known(text.strip())  # first, since a secret may itself look like markup
    for _ in range(_MOST_PASSES):
        # What a removal joins up may be a new tag or a secret.
        cleaned = redact(_Sweep(text).run().strip())
        if cleaned == text:
            return text
        text = cleaned
    # Only text built for it nests this deep, and peeling it all would take quadratic time.
    return redact(_ANY_OPENER.sub("‹", text))


def without_thinking(text: str) -> str:
    """The text with all its other markup."""
    return _Sweep(text, only_thinking=True).run().strip()


def is_silent(text: str) -> bool:
    """Whether the model chose to say nothing."""
    return text.strip() in _SILENCE


class _Sweep:
    """One pass from left to right, so that backticks in thinking and tags in code both count for nothing."""

    def __init__(self, text: str, *, only_thinking: bool = False) -> None:
        self._text = text
        self._only_thinking = only_thinking
        self._kept: list[str] = []
        self._kept_before_thinking = 0
        self._next: dict[str, re.Match[str] | None] = {}

    def run(self) -> str:
        text = self._text
        position = copied = 0
        while markup := _MARKUP.search(text, position):
            code_end = max((code.end for code in find_code(text, position, markup.start())), default=0)
            if code_end > markup.start():
                position = code_end
                continue
            position, remove = self._judge(markup)
            if remove:
                self._keep(text[copied : markup.start()], markup)
                if text[markup.start() - 1] == "\n" and (breaks := _LINE_BREAKS.match(text, position)):
                    position = breaks.end()
                copied = position
        return "".join(self._kept) + text[copied:]

    def _keep(self, before: str, markup: re.Match[str]) -> None:
        self._kept.append(before)
        if (markup["name"] or "").lower() in _THINKING:
            # Some chat templates open the thinking themselves, so only its end is in the text.
            if markup["closing"] and markup.end() < len(self._text):
                del self._kept[self._kept_before_thinking :]
            self._kept_before_thinking = len(self._kept)

    def _judge(self, markup: re.Match[str]) -> tuple[int, bool]:
        """Where this markup ends, and whether it goes."""
        if self._only_thinking and not (markup["analysis"] or (markup["name"] or "").lower() in _THINKING):
            return markup.end(), False
        if markup["name"]:
            return self._judge_tag(markup)
        if markup["marker"]:
            return _end_of_marker(markup), True
        if markup["calls"] or markup["analysis"]:
            ending = rf"<{re.escape(markup['calls'])}end[|｜]>" if markup["calls"] else r"<\|end\|>"
            closing = self._find(ending, markup.end())
            return closing.end() if closing else len(self._text), True
        if markup["cut_off"] and not _is_cut_off_tag(markup["cut_off"]):
            return markup.start() + 1, False
        return markup.end(), not markup["tilde_block"]

    def _judge_tag(self, tag: re.Match[str]) -> tuple[int, bool]:
        text, name = self._text, tag["name"].lower()
        mentioned = _reads_as_mention(tag)
        if tag["closing"] or tag[0].endswith("/>"):
            return tag.end(), not mentioned
        names = "|".join(_THINKING) if name in _THINKING else re.sub("[-_]", "[-_]", name)
        closing = self._find(rf"<(?i: ?/ ?{_VENDOR}(?:{names}) ?>)", tag.end())
        if not closing:
            return (tag.end(), False) if mentioned else (len(text), True)
        if mentioned:
            if _BETWEEN_MENTIONS.fullmatch(text, tag.end(), closing.start()):
                return closing.end(), False
            rival = self._find(rf"<(?i:{_VENDOR}(?:{names})>)", tag.end())
            closes_another = rival and rival.start() < closing.start()
            if closes_another or text[closing.start() - 1] == "`" or _NAMED_AS_A_TAG.match(text, tag.end()):
                return tag.end(), False
        return closing.end(), True

    def _find(self, pattern: str, start: int) -> re.Match[str] | None:
        """The next match, remembered so that many opening tags do not each search the whole text."""
        found = self._next.get(pattern)
        if pattern not in self._next or (found and found.start() < start):
            found = self._next[pattern] = _compiled(pattern).search(self._text, start)
        return found


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern)


def _reads_as_mention(tag: re.Match[str]) -> bool:
    """Whether a sentence runs through the tag, as in "models emit <think> before they answer"."""
    text = tag.string
    inside_sentence = _SENTENCE_BEFORE.search(text, max(0, tag.start() - 2), tag.start())
    return bool(
        _NAMED_AS_A_TAG.match(text, tag.end()) or (inside_sentence and _SENTENCE_AFTER.match(text, tag.end()))
    )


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


def end_of_brackets(text: str, start: int) -> int:
    """Where the first bracket from `start` on is closed, or else the text ends."""
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(text, start):
        depth += (token[0] in "[{(") - (token[0] in "]})")
        if depth == 0:
            return token.end()
    return len(text)

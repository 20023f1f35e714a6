"""Removes from a model's text what was never meant for a reader, and recognises chosen silence."""

import re
from collections.abc import Iterable

from bot.core.markup import Span, continues_sentence, find_markup, starts_sentence
from bot.core.redaction import Redactor

_MAX_PASSES = 6
_ANY_OPENER = re.compile(r"<|\[(?=Tool |TOOL_|Historical |\[)")
_LINE_BREAKS = re.compile(r"[\r\n]*")

_WORD = r"(?:NO\\?_REPLY|ANNOUNCE\\?_SKIP|HEARTBEAT\\?_OK)"
_SILENCE = re.compile(rf"(?<![^\W_]){_WORD}(?![^\W_])", re.IGNORECASE)
# Signs of any kind but a question mark, HTML tags, a code fence's language and a list's number.
_DECORATION = r"</?[a-z]{1,8}>|```[a-z]{1,12}\n|\d{1,2}[.)](?!\S)|[^\w?？]|_"
_NO_CONTENT = re.compile(rf"(?:{_WORD}|{_DECORATION})*+", re.IGNORECASE)
# Beside an answer, the word counts only in capitals, and not as a list's item or in quotes.
_AT_EDGE = re.compile(rf"(?P<emphasis>[*_`]{{0,3}}){_WORD}[.!]?(?P=emphasis)(?P<stop>[.!]?)")
_DASH_BEFORE_SENTENCE = re.compile(r" [-–—](?= [A-Z])")


def sanitise(text: str, redact: Redactor, *, partial: bool = False) -> str:
    """The text without thinking, memories, tool calls, control tokens, directives or secrets.

    A text that only shows or mentions a tag keeps it. A silence word goes if it stands beside an answer.
    Sanitising the result again changes nothing. A `partial` text is still being written.
    """
    text = redact.known(text.strip())  # first, since a secret may itself look like markup
    for _ in range(_MAX_PASSES):
        # What a removal joins up may be a new tag or a secret.
        cleaned = redact(_without_silence_word(_without(text, find_markup(text, partial=partial))))
        if cleaned == text:
            return text
        text = cleaned
    # Only text built for it nests this deep, and peeling it all would take quadratic time.
    return redact(_ANY_OPENER.sub("‹", text))


def without_thinking(text: str) -> str:
    """The text with all its other markup."""
    return _without(text, (span for span in find_markup(text) if span.is_thinking))


def is_silent(text: str) -> bool:
    """Whether the model chose to say nothing: the text is a silence word, however it is decorated."""
    return may_be_silent(text) and bool(_SILENCE.search(text))


def may_be_silent(text: str) -> bool:
    """Whether the text so far has nothing but decoration and silence words."""
    return bool(_NO_CONTENT.fullmatch(text))


def _without(text: str, spans: Iterable[Span]) -> str:
    """The gap that a span leaves is closed: no blank line and no second space."""
    kept, copied = [], 0
    for start, end, _ in spans:
        if start > copied:
            kept.append(text[copied:start])
        copied, before = max(copied, end), kept[-1][-1] if kept else "\n"
        if before == "\n" and (breaks := _LINE_BREAKS.match(text, copied)):
            copied = breaks.end()
        if before in " \n" and text.startswith(" ", end):
            copied = max(copied, end + 1)
    return ("".join(kept) + text[copied:]).strip()


def _without_silence_word(text: str) -> str:
    """Drops the word if it stands apart before or after an answer. One that has it twice is about it."""
    if not (word := _AT_EDGE.search(text)) or is_silent(text):
        return text
    if word.start() == 0:
        dash = _DASH_BEFORE_SENTENCE.match(text, word.end())
        rest = text[(dash or word).end() :]
        is_finished = word["stop"] or "." in word[0] or not continues_sentence(rest, 0)
        stands_apart = rest[:1].isspace() and is_finished
    else:
        rest = text[: word.start()]
        is_last = word.end() == len(text) and not rest.rstrip().endswith((":", "："))
        stands_apart = is_last and starts_sentence(text, word.start())
    return rest.strip() if stands_apart and not _SILENCE.search(rest) else text

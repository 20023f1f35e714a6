"""Cuts text into words, in the same way for messages and queries, and for either database."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache

from Stemmer import Stemmer

from bot.core.errors import WrongUsage
from bot.core.markdown import grapheme_start, shorten
from storage.search_index import Phrase

LONGEST_QUERY = 200
LONGEST_TEXT = 200_000
MOST_BYTES = 1_000_000  # once folded, which is what fits into a tsvector
LONGEST_WORD = 64
SNIPPET, BEFORE_MATCH = 200, 60

_TERM = re.compile(r'["“„]([^"“”]*)["”“]|([^\s"“”„]+)')
# Accents, the vowel points of Hebrew and Arabic, and variation selectors.
_OPTIONAL_MARK = re.compile(r"[\u0300-\u036f\u05b0-\u05bd\u05c1\u05c2\u064b-\u065f\ufe00-\ufe0f]")
# Scripts in which no space marks a word's end: Thai, Lao, Myanmar, Khmer, Chinese, Japanese and Korean.
_UNSPACED = re.compile(
    r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u9fff\uac00-\ud7af\U00020000-\U0003ffff]"
)


def words_of(text: str) -> list[str]:
    folded = _folded(_composed(text[:MOST_BYTES])).encode()[:MOST_BYTES].decode(errors="ignore")
    return _stems(folded.split())


def parse(query: str) -> list[Phrase]:
    """Quotes make a phrase, and so does whatever has no space in it, such as a path."""
    if len(query) > LONGEST_QUERY:
        raise WrongUsage(f"A search can be at most {LONGEST_QUERY} characters long.")
    phrases = dict.fromkeys(tuple(words_of(quoted or bare)) for quoted, bare in _TERM.findall(query))
    if not (wanted := [phrase for phrase in phrases if phrase]):
        raise WrongUsage("Give a word to search for. Punctuation is ignored.")
    return wanted


def snippet(text: str, phrases: Sequence[Phrase]) -> str:
    """One line, from a little before the first match of the longest phrase."""
    text = _composed(text)
    words = list(re.finditer(r"\S+", _folded(text)))
    longest = max(phrases, key=lambda phrase: len(" ".join(phrase)))
    before, found, _ = _joined(_stems([word[0] for word in words])).partition(_joined(longest))
    at = words[len(before.split())].start() if found else 0
    if not text.isascii():  # folding has moved it
        at = bisect_left(range(len(text)), at, key=lambda stop: len(_folded(text[:stop])))
    if at <= BEFORE_MATCH or len(text) <= SNIPPET:
        return shorten(text[: SNIPPET * 10], SNIPPET)
    start = text.find(" ", at - BEFORE_MATCH, at) + 1 or grapheme_start(text, at - BEFORE_MATCH)
    return "…" + shorten(text[start : start + SNIPPET * 10], SNIPPET)


def has_all(text: str, phrases: Sequence[Phrase]) -> bool:
    words = _joined(words_of(text))
    return all(_joined(phrase) in words for phrase in phrases)


def _joined(words: Sequence[str]) -> str:
    return f" {' '.join(words)} "


def _stems(words: Sequence[str]) -> list[str]:
    """Without English endings. A query loses the same ones, so a word of any language still finds itself."""
    stems: list[str] = Stemmer("english", 0).stemWords([word[:LONGEST_WORD] for word in words])
    return stems


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text[:LONGEST_TEXT])


def _folded(text: str) -> str:
    return text.translate({ord(character): _fold(character) for character in set(text)})


@lru_cache(maxsize=8192)
def _fold(character: str) -> str:
    plain = _OPTIONAL_MARK.sub("", unicodedata.normalize("NFKD", character).casefold())
    return "".join(map(_spaced, unicodedata.normalize("NFC", plain)))


def _spaced(character: str) -> str:
    kind = unicodedata.category(character)
    if kind[0] in "LNM":
        return f" {character} " if _UNSPACED.match(character) else character
    return {"So": f" {character} ", "Cf": ""}.get(kind, " ")  # an emoji is a word

"""Takes configured secrets, and anything shaped like a credential, out of text."""

import json
import re
from collections.abc import Callable, Iterable
from functools import cache
from urllib.parse import quote, quote_plus

REDACTED = "[redacted]"

# Local model servers want some key, and people give them an ordinary word.
_PLACEHOLDERS = {"anything", "changeme", "llamacpp", "lm-studio", "lmstudio", "password", "placeholder"}
_PLACEHOLDERS |= {"postgres"}  # the usual password of a database for development
_UNMISTAKABLE_LENGTH = 8

# A word also starts after an escape: \n in JSON, %20 in a URL, a colour code in a terminal.
_WORD_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2})|(?<=[\[;]\dm)|(?<=[\[;]\d\dm))"
_ASSIGNED = r"""(?:\\?["'])?(?: ?= ?|: |:(?=\\?["']))(?:\\?["'])?"""
_ASSIGNED_VALUE = _ASSIGNED + r"(?P<suspect>[\w+][\w+/-]{15,}+=*+)(?![(\[]|\.\w)"
_BASE64 = "[A-Za-z0-9+/=]"
_PEM_BEGIN = r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
_PEM_END = _PEM_BEGIN.replace("BEGIN", "END")
_PEM_TEXT = r"(?:(?!-----)[\s\S])"
# Some base64 must follow, or it is prose or code that names the two lines.
_PEM_BODY = rf"(?>(?:\r?\n|\\n){_BASE64}{{3}}|{_PEM_TEXT}{{0,200}}?{_BASE64}{{20}}){_PEM_TEXT}*+"
_PEM_CUT_OFF = rf"(?:(?:\s|\\[nr])*+{_BASE64}{{16,}}+)++(?:\s{_BASE64}++\Z)?"


def _token(pattern: str) -> str:
    return f"{_WORD_START}(?P<secret>{pattern})"


# A pattern runs only if its clue is in the lower-cased text, which is far cheaper to find out.
# Each ends in the group to replace, unless that is a placeholder. A `suspect` is one if it reads as words.
_SHAPES = (
    ("private key", rf"(?P<secret>{_PEM_BEGIN}(?:{_PEM_BODY}{_PEM_END}|{_PEM_CUT_OFF}))"),
    ("://", r"""://[^\s/:@"\\]*+:(?![$%{*])(?P<password>[^\s/?#"`<>\\]+)(?=@)"""),
    ("webhooks", r"discord(?:app)?\.com/api/(?:v\d+/)?webhooks/\d+/(?P<secret>[\w-]{20,})"),
    ("hooks.slack", r"hooks\.slack\.com/(?:services|workflows|triggers)/(?P<secret>[\w/]{20,})"),
    (".", r"(?P<suspect>[MNO][\w-]{22,27}\.[\w-]{6,7}\.[\w-]{27,})"),  # a Discord bot's token
    ("eyj", _token(r"(?<![_-])eyJ[\w-]{8,}+\.[\w-]{3,}+\.[\w-]*+(?:\.[\w-]{16,}+)*+")),  # JWT
    ("sk-", _WORD_START + r"(?P<suspect>sk-[\w-]{16,})"),  # OpenAI, Anthropic, OpenRouter, DeepSeek
    ("sk_", _token(r"gsk_[A-Za-z0-9]{32,}")),  # Groq
    ("k_live_", _token(r"[sr]k_live_[A-Za-z0-9]{16,}")),  # Stripe
    ("xai-", _token(r"xai-[A-Za-z0-9]{32,}")),
    ("pplx-", _token(r"pplx-[A-Za-z0-9]{32,}")),
    ("nvapi-", _token(r"nvapi-[\w-]{32,}")),
    ("hf_", _token(r"hf_[A-Za-z0-9]{30,}")),
    ("_", r"(?P<secret>gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{22,})"),
    ("glpat-", _token(r"glpat-[\w-]{20,}")),
    ("npm_", _token(r"npm_[A-Za-z0-9]{36,}")),
    ("pypi-", _token(r"pypi-AgE[\w-]{40,}")),
    ("xox", _token(r"xox[abeprs]-\d[\w-]{9,}")),  # Slack
    ("xapp-", _token(r"xapp-\d-[\w-]{10,}")),
    ("akia", _token(r"AKIA[A-Z0-9]{16}\b")),  # AWS
    ("asia", _token(r"ASIA[A-Z0-9]{16}\b")),
    ("secret", rf"(?i:secret_?access_?key){_ASSIGNED}(?P<secret>{_BASE64}{{40,}})"),
    ("aiza", _token(r"AIza[\w-]{30,}")),  # Google
    ("ya29.", _token(r"ya29\.[\w-][\w.-]{20,}")),
    ("gocspx-", _token(r"GOCSPX-[\w-]{20,}")),
    ("bearer ", r"(?i:bearer) (?P<suspect>[\w.~+/-]{11,}[\w+/-]=*)"),
    ("authorization", rf"(?i:authorization{_ASSIGNED}(?:basic|token|bot)) (?P<suspect>[\w.+/-]{{8,}}=*)"),
    ("key", r"(?i:(?:api|secret)[_-]?key)" + _ASSIGNED_VALUE),
    ("secret", r"(?i:secret)" + _ASSIGNED_VALUE),
    ("password", r"(?i:password)" + _ASSIGNED_VALUE),
    # Not every "token": agents need the ones that page through results.
    ("token", r"(?i:(?:access|api|auth|bot|refresh|session)[_-]?token)" + _ASSIGNED_VALUE),
)

_SEPARATORS = re.compile(r"[-_./]+")
_WORD = re.compile(r"(?:[A-Z]{1,15}|[A-Z]?[a-z]{1,15}(?:[A-Z][a-z]{2,15}){0,5})?\d{0,4}")
# What examples put where a credential goes: a run of x, a word that says so, or something to fill in.
_EXAMPLE = re.compile(r"(?i:x{8}|example)|0{12}|(?:\A|[-_])(?i:your)[-_]|\A(?:\[.*\]|[.…]+|[xX]+)\Z")
_EXAMPLE_PASSWORD = re.compile(
    r"(?i:(?:my|your|some|the|db|test|dev|app|root|user)?[-_]?"
    r"(?:pass(?:w(?:or)?d)?|pwd?|secret|token|(?:api[-_]?)?key|change[-_]?(?:me|this|it))(?:[-_]?here)?"
    r"|postgres|mysql|redis|root|admin|guest|test|dev|bar)"
)
_JSON_STRING_OR_NUMBER = re.compile(r'"(?:[^"\\]++|\\.)*+"|[-\d][\d.eE+-]*+')


class Redactor:
    """Replaces secrets with `[redacted]`. Valid JSON stays valid."""

    def __init__(self, secrets: Iterable[str]) -> None:
        real = filter(_is_worth_hiding, map(str.strip, secrets))
        spellings = {spelling for secret in real for spelling in _spellings(secret)}
        self._spellings = sorted(spellings, key=lambda spelling: (-len(spelling), spelling))

    def __call__(self, text: str) -> str:
        """The text without configured secrets or anything shaped like a credential."""
        return _keeping_json(text, lambda text: _hide_shapes(self._hide_known(text)))

    def known(self, text: str) -> str:
        """The text without configured secrets."""
        return _keeping_json(text, self._hide_known)

    def without_begun(self, text: str) -> str:
        """The text without an ending that more text could turn into a configured secret."""
        cut = len(text)
        for spelling in self._spellings:
            at = max(len(text) - len(spelling), -1)
            while (at := text.find(spelling[0], at + 1, cut)) >= 0:
                if spelling.startswith(text[at:]):
                    cut = at
        return text[:cut]

    def _hide_known(self, text: str) -> str:
        for spelling in self._spellings:
            if len(spelling) >= _UNMISTAKABLE_LENGTH:
                text = text.replace(spelling, REDACTED)
            elif spelling in text:  # it may be a chance part of a hash or an id
                text = re.sub(rf"{_WORD_START}{re.escape(spelling)}(?![A-Za-z0-9])", REDACTED, text)
        return text


def _is_worth_hiding(secret: str) -> bool:
    shortest = _UNMISTAKABLE_LENGTH if secret.isalpha() else 5
    return len(secret) >= shortest and secret.lower() not in _PLACEHOLDERS and secret not in REDACTED


def _spellings(secret: str) -> set[str]:
    in_json = {json.dumps(secret, ensure_ascii=ascii_only)[1:-1] for ascii_only in (True, False)}
    in_nested_json = {json.dumps(spelling, ensure_ascii=False)[1:-1] for spelling in in_json}
    with_escaped_slashes = {spelling.replace("/", r"\/") for spelling in in_json}
    raw = secret.encode(errors="replace")
    in_url = {quote(raw), quote(raw, safe=""), quote_plus(raw)}
    return {secret} | in_json | in_nested_json | with_escaped_slashes | in_url


def _hide_shapes(text: str) -> str:
    lowered = text.lower()
    for clue, pattern in _SHAPES:
        if clue in lowered:
            text = _compiled(pattern).sub(_hide_match, text)
    return text


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


def _hide_match(match: re.Match[str]) -> str:
    return match[0] if _is_placeholder(match) else match.string[match.start() : match.start(1)] + REDACTED


def _is_placeholder(match: re.Match[str]) -> bool:
    value = match[1]
    if match.lastgroup == "suspect" and all(map(_WORD.fullmatch, _SEPARATORS.split(value))):
        return True  # a name, or words such as YOUR_API_KEY_HERE
    if match.lastgroup == "password" and (
        _EXAMPLE_PASSWORD.fullmatch(value) or match[0] == f"://{value}:{value}"
    ):
        return True
    # A private key's body is long enough to hold such a run by its format.
    return not value.startswith("-----") and bool(_EXAMPLE.search(value))


def _keeping_json(text: str, hide: Callable[[str], str]) -> str:
    hidden = hide(text)
    if hidden == text or not _is_json(text) or _is_json(hidden):
        return hidden

    # A secret was a number, or reached across a quote or an escape: go value by value.
    def hide_value(match: re.Match[str]) -> str:
        value = json.loads(match[0]) if match[0][0] == '"' else match[0]
        hidden_value = hide(value)
        return match[0] if hidden_value == value else json.dumps(hidden_value)

    return _JSON_STRING_OR_NUMBER.sub(hide_value, text)


def _is_json(text: str) -> bool:
    if not text.lstrip().startswith(("{", "[", '"')):
        return False
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True

"""The parsers that a text passes on its way to a reader or a model."""

import json
import re
import unicodedata
from collections import Counter
from urllib.parse import quote

from bot.core.markdown import code_block, escape, find_code, inline_code, shorten
from bot.core.media import split_media
from bot.core.quoting import HEADINGS, as_data, defuse
from bot.core.redaction import REDACTED, Redactor
from bot.core.sanitising import sanitise
from bot.core.splitting import split_message
from bot.core.tables import align_tables
from bot.core.written_calls import written_call
from tests.fuzzing.target import Target

RANDOM = "a1B2c3D4e5F6g7H8i9J0" * 2
SECRETS = ("hunter2-Zq81", 'pa"ss/wö\\rd 77', "31415926535", "k<think>9x!pq")
TOKEN = "ghp_" + RANDOM
CODE = ("`", "``", "```", "```py\n", "\n```\n", "````", "\\", "\n\n")
redact = Redactor(SECRETS)


def is_subsequence(part, whole):
    rest = iter(whole)
    return all(character in rest for character in part)


def assert_no_secret(text):
    assert not [secret for secret in (*SECRETS, TOKEN) if secret in text], text


def check_sanitiser(text):
    clean = sanitise(text, redact)
    assert_no_secret(clean)
    assert sanitise(clean, redact) == clean, "a second pass changed it"
    assert is_subsequence(re.sub(r'\[?redacted\]?|["‹]', "", clean), text) or "\\u" in clean, "invented"
    if not re.search(r"[<\[]|to=functions|_REPLY|_SKIP|_OK", text):
        assert clean == redact(text.strip()), "plain text was lost"
    if "<" not in text:
        assert sanitise(f"<think>\n{text}</think>Answer", redact) == "Answer"


def check_written_calls(text):
    assert written_call(text, ()) is None
    if "<" not in text:
        assert written_call(f"<think>\n{text}</think>Answer", ["read"]) is None
    assert written_call(json.dumps({"answer": text}), ["read"]) is None or "</" in text


def check_media(text):
    rest, paths = split_media(text)
    assert is_subsequence(rest, text)
    assert all(paths)
    assert paths or rest == text


def check_redaction(text):
    hidden = redact(text)
    assert_no_secret(hidden)
    assert redact(hidden) == hidden, "a second pass changed it"
    assert hidden == text or REDACTED in hidden, "changed without a mark"
    for value in json.loads(redact(json.dumps([text, json.dumps(text)]))):
        assert_no_secret(value)
    shown = redact.without_begun(text)
    assert text.startswith(shown)
    for secret in SECRETS:
        assert all(
            len(shown) <= len(text) - end for end in range(1, len(secret)) if text.endswith(secret[:end])
        )


def check_fencing(text):
    inside = as_data(text).removeprefix("<data>\n").removesuffix("\n</data>")
    assert defuse(inside) == inside, "a second pass changed it"
    seen = unicodedata.normalize("NFKC", inside).lower()
    seen = "".join(it for it in seen if unicodedata.category(it) != "Cf")
    assert not re.search(r"<\s*/?\s*data\s*>", seen), "the fence can be closed"
    assert not [it for it in HEADINGS for line in seen.splitlines() if line.strip().startswith(it.lower())]
    assert is_subsequence(filter(str.isalnum, text), inside), "words were lost"
    for quoted in (code_block(text), inline_code(text)):
        assert [(code.start, code.end) for code in find_code(quoted)] == [(0, len(quoted))], quoted
    assert not list(find_code(escaped := escape(text)))
    assert not re.search(r"@everyone|@here|<@[!&]?\d|\n", escaped)
    assert len(shorten(text, 20)) <= 20


def check_splitter(text):
    for limit, max_lines in ((100, None), (100 + len(text) % 40, 1 + len(text) % 7)):
        parts = split_message(text, limit=limit, max_lines=max_lines)
        assert all(part.strip() and len(part) <= limit for part in parts), parts
        # A block with nothing in it may go, with its language.
        kept = text
        for code in reversed(list(find_code(text.rstrip()))):
            if code.is_block:
                kept = kept[: code.start] + kept[code.body_start :]
        assert is_subsequence(re.sub(r"[\s`]", "", kept), "".join(parts)), parts
        if "`" not in text:
            assert "".join("".join(parts).split()) == "".join(text.split())
            assert all(part.count("\n") < (max_lines or limit) for part in parts), parts


def check_tables(text):
    aligned = align_tables(text)
    if "http" not in text:  # a link that comes twice is listed once
        had, has = (Counter(filter(str.isalnum, re.sub("<br ?/?>", "", it))) for it in (text, aligned))
        assert not had - has, aligned
    if "`" not in text:
        assert all(code.is_closed for code in find_code(aligned)), aligned
        assert align_tables(aligned) == aligned, "a second pass changed it"
    assert len(aligned) <= 50 * len(text)


_TAGS = ("think", "thinking", "tool_call", "invoke", "relevant-memories", "minimax:tool_call")
_MARKUP = (
    *(f"<{slash}{name}>" for name in _TAGS for slash in ("", "/")),
    *("<thi", "nk>", "<", ">", "</", "<invoke name=", " tag", " and ", "use ", "<|", "|>", "｜", "<|end|>"),
    *("<|channel|>analysis<|message|>", "<|start|>assistant", "<|tool_calls_begin|>", "<|tool_calls_end|>"),
    *("[Tool Call: ", "[Tool Result for ID ", "[Historical context: ", "Arguments: ", "](", "~~~\n", "\n~~~"),
    *("<final>", "</final>", "[[reply_to_current]]", "[[tts:", "]]", "NO_REPLY", "**", ". ", ":", "标签"),
    *("[TOOL_CALLS]", "<function=read>", '{"name": "read", "arguments": ', "read(a=", "- "),
    *'[]{}()"',
)
_CREDENTIALS = (
    *(*SECRETS, TOKEN, RANDOM, RANDOM[:16], "hunter2", "-Zq81", quote(SECRETS[1]), REDACTED),
    *("sk-", "ghp_", "eyJ", "AKIA", "A1B2" * 4, "xoxb-1", "hf_", "ya29.", "M", "Bearer ", "https://", "u:"),
    *("password", "api_key", "secret", "Authorization: ", "Basic ", "\\n", "%20", "\x1b[0m", '["', '"]'),
    *(f"-----{edge} PRIVATE " + "KEY-----" for edge in ("BEGIN", "END")),
    *'=:@."\\-_',
)
_FENCES = (
    *(*HEADINGS, "<data>", "</data>", "data", "Runtime", "Summary", "@everyone", "<@1>", "\U000e003c"),
    *"<>/[]＜＞／［］【】‹аｄ\0",
)
_PROSE = ("word ", "x" * 45, "    ", "\t", "。", "[a b](https://c.d)", "https://e.f/", "> ", "👨\u200d👩")
_TABLES = (
    *("a|b\n-|-\n", "|", "|", "\n|", "|\n", "---"),
    *(":-:", "\\|", "**", "*", "<br>", "x" * 30, "[a](http://b)"),
)

TARGETS = {
    "sanitiser": Target(
        lambda text: sanitise(text, redact), check_sanitiser, (*_MARKUP, *CODE, *_CREDENTIALS[:9])
    ),
    "written_calls": Target(
        lambda text: written_call(text, ["read"]), check_written_calls, (*_MARKUP, *CODE)
    ),
    "media": Target(split_media, check_media, ("MEDIA:", "\nmedia: ", "a.png", "](", *"*_[]()<>.-", *CODE)),
    "redaction": Target(redact, check_redaction, _CREDENTIALS),
    "fencing": Target(lambda text: (as_data(text), escape(text)), check_fencing, (*_FENCES, *CODE)),
    "splitter": Target(split_message, check_splitter, (*_PROSE, *CODE)),
    "tables": Target(align_tables, check_tables, (*_TABLES, *CODE)),
}

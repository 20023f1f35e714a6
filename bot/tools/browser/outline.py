"""Playwright's ARIA snapshot, without what a model would pay for and not use."""

import re

from bot.core.markdown import shorten

LONGEST_URL = 300

_POINTER = " [cursor=pointer]"
_WRAPPER = re.compile(r"(document|generic|rowgroup|listitem|paragraph|list)( \[active\])?( \[ref=\w+\])?:?")
# Roles that take no click and no text, unless the page makes them look as if they did.
_INERT_REF = re.compile(
    r"('?(?:heading|paragraph|list|listitem|table|row|cell|rowheader|code|strong|emphasis|superscript|term"
    r"|definition|blockquote|main|navigation|banner|contentinfo|article|region|separator|caption|iframe)\b"
    r'(?: "(?:[^"\\]|\\.)*+")?(?: \[(?!ref=)[\w=]+\])*+) \[ref=\w+\](?! \[cursor)'
)


def compact(snapshot: str) -> str:
    lines: list[str] = []
    above: list[int] = []  # how far each of a line's shown ancestors was indented
    for line in snapshot.split("\n"):
        text = line.lstrip(" ")
        indent, text = len(line) - len(text), text.removeprefix("- ")
        while above and above[-1] >= indent:
            above.pop()
        if _WRAPPER.fullmatch(text) and (text.endswith(":") or not text.startswith("generic")):
            continue
        if text.startswith("/url: ") and lines:
            lines[-1] += f" {shorten(text.removeprefix('/url: '), LONGEST_URL)}"
            continue
        if inert := _INERT_REF.match(text):
            text = inert[1] + text[inert.end() :]
        lines.append(" " * len(above) + text.replace(_POINTER, "").removeprefix("text: "))
        above.append(indent)
    return "\n".join(lines)

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.core.markdown import (
    code_block,
    escape,
    find_code,
    inline_code,
    plain_text,
    shorten,
    with_marks_closed,
)

quick = settings(derandomize=True, database=None, deadline=None, max_examples=150)
awkward = st.text("`\\*_[]<>@#-.:/ \na1")
FAMILY = "👨\u200d👩\u200d👧"


@pytest.mark.parametrize(
    ("text", "bodies"),
    [
        ("a `b` and ``c ` d``", ["b", "c ` d"]),
        ("a stray ` here\nand ` there", []),
        (r"\`escaped\`", []),
        ("```py\nx\n```\n```\ny\n```", ["x\n", "y\n"]),
        ("Run ```ls``` now", ["ls"]),
        ("```py\nx = 1``` and so on", ["x = 1"]),
        ('```py\ns.strip("```")\n```', ['s.strip("```")\n']),
        ("````md\n```py\nx\n```\n````", ["```py\nx\n```\n"]),
        ("Type ``` to open a block", []),
        ("Here: ```py\ncut off", ["cut off"]),
    ],
)
def test_find_code(text, bodies):
    assert [text[code.body_start : code.body_end] for code in find_code(text)] == bodies


@pytest.mark.parametrize(
    ("text", "escaped"),
    [
        ("v1.2 (draft) - a@b.org", "v1.2 (draft) - a@b.org"),
        ("review_docs", r"review\_docs"),
        ("**a** ||b|| ~~c~~ `d` \\", r"\*\*a\*\* \|\|b\|\| \~\~c\~\~ \`d\` " + "\\\\"),
        ("[bank](https://example.com)", r"\[bank\](https\://example.com)"),
        ("# Big\n\n> quote", r"\# Big > quote"),
        (" -# small", r"\-# small"),
        ("1. first", r"1\. first"),
        ("@everyone <@&12> <#34>", "@\u200beveryone \\<@\u200b&12> \\<#34>"),
        ("a\u2028b\u202ec", "a b c"),
    ],
)
def test_escape(text, escaped):
    assert escape(text) == escaped


@quick
@given(awkward)
def test_escaped_text_renders_as_it_was_written(text):
    assert re.sub(r"\\(.)", r"\1", escape(text)).replace("\u200b", "") == " ".join(text.split())


def test_code_is_wrapped_plainly_where_it_can_be():
    assert inline_code("ls\n-l") == "`ls -l`"
    assert inline_code("`a`") == "`` `a` ``"
    assert code_block("  x = ``\n", "py") == "```py\n  x = ``\n```"


@quick
@given(awkward)
def test_nothing_breaks_out_of_code(text):
    for wrapped in (inline_code(text), code_block(text)):
        assert [(code.start, code.end) for code in find_code(wrapped)] == [(0, len(wrapped))]
    assert code_block(text).count("```") == 2


@pytest.mark.parametrize(
    ("text", "limit", "short"),
    [
        (" one\n two ", 7, "one two"),
        ("one two three", 9, "one two…"),
        ("one", 1, "…"),
        ("one", 0, ""),
        (f"hi{FAMILY}!", 6, "hi…"),
        ("🇫🇷🇩🇪🇮🇹", 4, "🇫🇷…"),
    ],
)
def test_shorten(text, limit, short):
    assert shorten(text, limit) == short


@pytest.mark.parametrize(
    ("markdown", "shown"),
    [
        ("## Plan\n> **Bold `a*b*` too**, _this_ and ~~that~~", "Plan\nBold a*b* too, this and that"),
        ("[The **docs**](https://a.example/x_(y)) <https://b.example>", "The docs https://b.example"),
        (r"snake_case_name, 2*3*4, \*stars\*", "snake_case_name, 2*3*4, *stars*"),
        ("| a | b |\n|-|-|\n| 1 | **2** |", "a, b;\n\n1, 2;"),
        ("a | b\n--|:-:\n```py\n# **kept**\n```", "a | b\n\n# **kept**\n"),
    ],
)
def test_plain_text_has_the_words_without_their_formatting(markdown, shown):
    assert plain_text(markdown) == shown


@pytest.mark.parametrize(
    ("begun", "closing"),
    [
        ("We **book the", "**"),
        ("Use `ls *.py -", "`"),
        ("It was ||the\n**old *butler", "***||"),
        ("**Run `ls` and", "**"),
        ("~~Not this", "~~"),
        ("**Done** and *so* and **very *much***", ""),
        ("* 2 * 3, 2**8, a || b and \\*this", ""),
        ("*args\nand more", ""),
        ("`**` is bold", ""),
        ("```py\nf(**kwargs", ""),
        ("Type ```py to", ""),
    ],
)
def test_marks_that_are_still_open_are_closed(begun, closing):
    assert with_marks_closed(begun) == begun + closing

"""Markdown tables as code blocks or lists."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.core.markdown import find_code
from bot.core.tables import WIDEST, align_tables


def lines(*each):
    return "\n".join(each)


def test_columns_line_up_as_the_rule_asks_and_the_text_around_stays():
    table = lines("| Name | Qty | Ok |", "|:--|--:|:-:|", "| Tea | 5 | y |", "| Coffee | 1200 | yes |")
    assert align_tables(f"Before\n{table}\n\nAfter") == lines(
        "Before\n```",
        "Name     Qty  Ok",
        "------  ----  ---",
        "Tea        5   y",
        "Coffee  1200  yes",
        "```\n\nAfter",
    )


@pytest.mark.parametrize(
    ("cell", "width"), [("東京", 4), ("e\u0301", 1), ("✅", 2), ("⚠️", 2), ("👩🏽‍💻", 2), ("🇫🇷", 2), ("é", 1)]
)
def test_a_cell_is_as_wide_as_it_is_drawn(cell, width):
    assert f"\n{cell}{' ' * (8 - width)}x\n" in align_tables(f"abcdef | b\n-|-\n{cell} | x")


@pytest.mark.parametrize(
    ("cell", "shown"),
    [
        (r"a \| b", "a | b"),
        ("`a | b`", "a | b"),
        (r"`a \| *b*`", "a | *b*"),
        ("**bold** *and* ***both***", "bold and both"),
        ("**`x`**", "x"),
        ("2*3*4, __init__, ~~no~~", "2*3*4, __init__, ~~no~~"),
        ("one<br>two", "one two"),
        (r"C:\temp", r"C:\temp"),
    ],
)
def test_markup_that_a_code_block_would_show_is_taken_off(cell, shown):
    assert align_tables(f"| a | b |\n|-|-|\n| x | {cell} |").splitlines()[3] == f"x  {shown}"


def test_links_are_listed_below_where_they_can_be_followed():
    table = "| Site |\n|-|\n| [**A**](https://a.example/x_(y)) |\n| [B](https://a.example/x_(y)) |"
    assert align_tables(table).endswith("A [1]\nB [1]\n```\n-# [1] https://a.example/x_(y)")


def test_a_table_too_wide_for_a_phone_becomes_a_line_for_each_row():
    why = r"It is **cheap**,<br>see [this](https://a.example) or `a \| b`"
    table = lines(
        "|Drink|Why|*Notes* from the very last tasting|", "|-|-|-|", f"|Tea|{why}|", "|Milk||ok|more|"
    )
    assert align_tables(table).splitlines() == [
        "-# Notes from the very last tasting",
        "- Drink: **Tea** · Why: It is **cheap**, see [this](https://a.example) or `a | b`",
        "- Drink: **Milk** · Notes from the very las…: ok · more",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "a | b\nc | d",
        "a | b\n---",
        "Heading\n|---|",
        "a | b\n| |",
        "||spoiler||\n- item",
        "```\na | b\n-|-\n```",
        "```md\na | b\n-|-\n1 | 2",
    ],
)
def test_what_is_not_a_table_or_is_in_code_stays(text):
    assert align_tables(text) == text


@pytest.mark.parametrize(
    "text",
    [
        "|" + "x" * 50_000 + "|b|\n|-|-|\n" + "|1|2|\n" * 10_000,
        "|a" * 20_000 + "\n|-|\n" + "|1\n" * 20_000,
        "a|b\n-|-\n" + "|".join(piece * 5000 for piece in ("*a ", "[", "` ", "[a](http://", "\\")),
        "a|b\n-|-\n\n```\nx\n```\n" * 5000,
    ],
    ids=["long cell", "many columns", "open markup", "many tables"],
)
def test_a_huge_table_grows_by_a_bounded_factor(text):
    assert len(text) // 2 < len(align_tables(text)) < len(text) * 10


cells = st.lists(
    st.sampled_from(["", "a", "Word", "東京", "12", r"x\|y", "**b**", "`c`", "*", "a longer run of words"]),
    max_size=2,
).map(" ".join)
rows = st.lists(cells, min_size=1, max_size=5).map(lambda row: f"| {' | '.join(row)} |")
tables = st.builds(lambda top, body: lines(top, "|-|--:|", *body), rows, st.lists(rows, max_size=4))
others = st.sampled_from(["Some prose.", "a | b", "```\nq | r\n-|-\n```"])


@given(st.lists(tables | others, max_size=4))
@settings(derandomize=True, database=None, deadline=None, max_examples=120)
def test_no_word_is_lost_no_fence_is_left_open_and_a_second_pass_changes_nothing(parts):
    text = "\n\n".join(parts)
    aligned = align_tables(text)

    assert set(re.findall(r"\w+", text)) <= set(re.findall(r"\w+", aligned))
    for word in ("Word", "12", "東京"):
        assert aligned.count(word) >= text.count(word)
    blocks = [code for code in find_code(aligned) if code.is_block]
    assert len(blocks) <= sum("-|" in part for part in parts)
    assert all(block.is_closed for block in blocks)
    assert all(len(line) <= WIDEST for line in aligned.splitlines() if line.startswith("--"))
    assert align_tables(aligned) == aligned

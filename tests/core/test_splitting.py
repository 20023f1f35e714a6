import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.core.splitting import split_message

quick = settings(derandomize=True, database=None, deadline=None, max_examples=150)


def split(text, **options):
    return split_message(text, limit=100, **options)


def words(count):
    return " ".join(["word"] * count)


def fenced(*lines):
    return "\n".join(["```py", *lines, "```"])


def test_what_fits_is_one_part_and_blank_text_is_none():
    assert split_message("😀" * 2000) == ["😀" * 2000]
    assert split_message("a\n" * 500 + "b") == ["a\n" * 500 + "b"]
    assert split_message(" \n\t") == []


@pytest.mark.parametrize(
    ("parts", "separator"),
    [
        ([words(4), f"{words(9)}\n{words(9)}"], "\n\n"),
        ([words(12), "    " + words(12)], "\n"),
        ([words(20), words(5)], " "),
        (["x" * 100, "x" * 5], ""),
        (["See", "https://example.com/" + "a" * 79], " "),
        ([words(16), "[a link with words](https://example.com) end"], " "),
        ([words(18), "`ls -l /srv/app` end"], " "),
        (["字" * 90, "https://example.com/a"], ""),
        (["字" * 70 + "。", "字" * 70], ""),
        (["x" * 98, "👨\u200d👩\u200d👧"], ""),
        (["x" * 99, "e\u0301"], ""),
        (["x" * 97 + "🇫🇷", "🇩🇪"], ""),
        ([words(6), fenced("a" * 35, "", "b" * 35)], "\n"),
    ],
)
def test_the_cut_falls_at_the_best_place(parts, separator):
    assert split(separator.join(parts)) == parts


def test_a_heading_is_not_sent_alone_before_a_paragraph_that_must_be_cut_anyway():
    assert split(f"# Plan\n\n{words(30)}") == [f"# Plan\n\n{words(18)}", words(12)]


def test_a_long_block_is_closed_and_reopened_with_its_language_and_indentation():
    line = "    " + "x" * 36
    assert split(f"Code:\n{fenced(*[line] * 5)}\nDone.") == [
        f"Code:\n{fenced(line, line)}",
        fenced(line, line),
        f"{fenced(line)}\nDone.",
    ]


def test_no_part_is_an_empty_code_block():
    parts = split(fenced(*[""] * 300, "a", *[""] * 300))
    assert [part.split() for part in parts] == [["```py", "a", "```"]]


def test_an_unclosed_fence_is_closed_but_a_mention_of_one_is_not():
    assert split("```py\nx = 1\n") == [fenced("x = 1")]
    assert split("Type ``` first.") == ["Type ``` first."]


def test_lines_are_limited_on_request():
    assert split("a\nb\nc\nd\ne", max_lines=2) == ["a\nb", "c\nd", "e"]
    assert split(fenced("a", "b", "c"), max_lines=4) == [fenced("a", "b"), fenced("c")]
    assert split(fenced("a", "b"), max_lines=1) == [fenced("a"), fenced("b")]


def texts(*fragments):
    runs = st.tuples(st.sampled_from(fragments), st.sampled_from([1, 1, 1, 2, 7, 45, 120]))
    return st.lists(runs, max_size=12).map(lambda runs: "".join(text * times for text, times in runs))


PLAIN = ("a", "word ", " ", "\n", "\n\n", "    b\n", "\r\n", "\u0301", "[c d](http://e)")
limits = st.integers(100, 140)
line_limits = st.none() | st.integers(3, 9)


@quick
@given(st.lists(texts(*PLAIN) | texts(*PLAIN).map(fenced), max_size=4).map("\n".join), limits, line_limits)
def test_no_text_is_lost_and_code_stays_code(text, limit, max_lines):
    def prose_and_code(*messages):
        pieces = [re.split("```(?:py)?", message) for message in messages]
        return ["".join("".join("".join(each[kind::2]) for each in pieces).split()) for kind in (0, 1)]

    parts = split_message(text, limit=limit, max_lines=max_lines)
    assert prose_and_code(*parts) == prose_and_code(text)
    assert all(part.count("```") % 2 == 0 for part in parts)
    assert all(len(part) <= limit and part.count("\n") < (max_lines or limit) for part in parts)


@quick
@given(texts(*PLAIN, "`", "```", "\n```\n", "```py\n", "````\n", "\\", "\0"), limits, line_limits)
def test_any_backticks_give_parts_that_can_be_sent(text, limit, max_lines):
    parts = split_message(text, limit=limit, max_lines=max_lines)
    assert all(part.strip() and len(part) <= limit for part in parts)
    assert "".join(parts).count("a") == text.count("a")

import re
import time

import pytest

from bot.cli.chat import drawing
from bot.cli.chat.markup import as_plain_text
from bot.core.markdown import escape

ATTACKS = [
    "a\x1b]0;title\x07b\x9b2J\rc\x08",
    "```\n\x1b[2J\n```",
    "&#27;[2J &#x202e;",
    "<https://example.com/%1b[2J%07>",
    "[a](https://example.com/&#27;c)",
    "| a |\n|-|\n| <https://example.com/%1bc> |",
]


def unstyled(drawn):
    return re.sub(r"\x1b\[[0-9;]*m", "", drawn)


@pytest.mark.parametrize("text", ATTACKS)
def test_no_text_can_send_the_terminal_an_escape(text):
    task = {"number": 1, "label": text, "depth": 0, "activity": text, "runtime": "1s"}
    drawn = drawing.message(text, 80) + drawing.progress([task], text, 80) + drawing.typed("> ", text, 80)

    assert (unstyled(drawn) + as_plain_text(text)).replace("\n", "").isprintable()


def test_a_model_cannot_set_a_style_either():
    assert "\x1b[8m" not in drawing.message("\x1b[8mhidden <https://example.com/%1b[8m>", 80)


@pytest.mark.parametrize("show", [as_plain_text, lambda text: unstyled(drawing.message(text, 80))])
def test_discords_markup_reads_naturally(show):
    name, clock = "my_file* <b> [x] https://a.b", time.strftime("%H:%M:%S", time.localtime(1700000000))

    assert show(f"{escape(name)}\n-# at <t:1700000000:T>\nnext") == f"{name}\nat {clock}\nnext"
    assert "-# a\\_b <t:1:T>" in show("```\n-# a\\_b <t:1:T>\n```")


def test_small_print_is_dim_to_the_end_of_its_line():
    assert drawing.message("-# small\nlarge", 80) == "\x1b[2msmall\x1b[0m\nlarge"


def test_a_long_task_list_is_cut_and_no_row_wraps():
    tasks = [
        {"number": n, "label": "長" * 60, "depth": 0, "activity": "queued", "runtime": "0s"}
        for n in range(20)
    ]
    rows = unstyled(drawing.progress(tasks, "", 40)).split("\n")

    assert (len(rows), rows[-1]) == (drawing.MOST_TASKS + 1, "… and 12 more")


@pytest.mark.parametrize(
    "text",
    [
        "Short",
        "A **bold** paragraph.\n\n" * 60,
        "```python\n" + "# not a heading\nx = a * b * c\n" * 60,
        "x" * 4000,
    ],
    ids=["short", "prose", "open code", "one line"],
)
def test_a_drafts_ending_looks_as_in_the_whole_and_is_all_that_is_drawn(text, monkeypatch):
    whole, drawn = drawing.message(text, 40), []
    draw = drawing.message
    monkeypatch.setattr(drawing, "message", lambda text, width: drawn.append(text) or draw(text, width))

    assert drawing.ending(text, 40, 10).split("\n") == whole.split("\n")[-10:]
    assert len(drawn[0]) <= 2 * 40 * 10 + len("```python\n")

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.core.redaction import Redactor
from bot.core.sanitising import is_silent, sanitise

SECRET = "labbench-key"
redact = Redactor([SECRET, "odd<|x|>secret"])
CALL = '{"name": "read", "arguments": {"path": "a"}}'
BLOCKS = "think thinking thought relevant-memories relevant_memories tool_call tool_calls function_call"
BLOCKS += " function_calls minimax:tool_call tool_result ｜DSML｜function_calls"


@pytest.mark.parametrize("tag", BLOCKS.split())
def test_a_block_goes_whole_or_cut_off(tag):
    assert sanitise(f"Before.\n\n<{tag}>\n{CALL}\n</{tag}>\n\nAfter.", redact) == "Before.\n\nAfter."
    assert sanitise(f"Let me look <{tag}>{CALL[:20]}", redact) == "Let me look"


@pytest.mark.parametrize(
    "text",
    [
        '<THINK depth="2">hm</Thinking >Answer.',
        "<think>a stray ` and\n```py\nan open fence</think>Answer.",
        "<think>a<think>b</think>c</think>Answer.",
        "opened by the chat template\n</think>\n\nAnswer.",
        "Answer.</think>",
        "Answer. <think> Should I add",
        "<tool_calls><tool_call>a</tool_call><tool_call>b</tool_call></tool_calls>Answer.",
        '<invoke name="read">\n<parameter name="path">a</parameter>\n</invoke>\n</minimax:tool_call>Answer.',
        "<tool_call/>Answer.",
        "<|im_start|>Answer.<|im_end|><｜end▁of▁sentence｜>",
        "Answer.<｜tool▁calls▁begin｜>function<｜tool▁sep｜>read\n```json\n{}\n```<｜tool▁calls▁end｜>",
        "<|tool_calls_section_begin|>functions.read:0<|tool_calls_section_end|>Answer.",
        "<|channel|>analysis<|message|>hm<|end|>Answer.",
        "<|channel|>analysis<|message|>hm<|end|><|start|>assistant<|channel|>final<|message|>Answer.",
        '[Tool Call: read (ID: 1)]\nArguments: {\n"a": ["}"]\n}\nAnswer.',
        "[Tool Result for ID 1]\nline one\nline two\n\nAnswer.",
        '[Historical context: a model called "read" with {"a": [1]}.]\nAnswer.',
        "Answer.<thin",
        "Answer.</tool_ca",
        'Answer.<invoke name="re',
        "Answer.<|im_e",
        "Answer.<｜DSML｜function_calls",
        "<thi<|x|>nk>assembled</think>Answer.",
    ],
)
def test_only_the_answer_is_left(text):
    assert sanitise(text, redact) == "Answer."


@pytest.mark.parametrize(
    "text",
    [
        "```xml\n<think>a</think>\n<tool_call>\n<|im_end|>\n```\nSee?",
        '```py\ntext.strip("```").split("</think>")\n```',
        "~~~\n<think>a</think>\n~~~",
        "~~~ c++\n<think>a</think>\n~~~",
        "~~~~md\n<think>a</think>\n~~~\n<think>b</think>\n~~~~",
        "Use `<think>`, ``<|a|>`` or `[Tool Call: x]`.",
        "```\n<think>cut off inside code",
        "Some models emit <think> before they answer.\n\nThe rest.",
        "<tool_call> tags hold JSON.",
        'It wraps them in <think>...</think>, or stops at "</think>".',
        "The <think> tag opens it, and much later the </think> tag ends it.",
        "It opens with <think>, and ends with `</think>`.",
        "It opens with <think>, like so:\n```\n<think>a</think>\n```",
        "<b>bold</b>, <thinker>, f <| x |> g, <@123>, a <to",
        "[Historical context: Rome](https://example.com)",
    ],
)
def test_text_that_only_shows_or_mentions_a_tag_stays_whole(text):
    assert sanitise(text, redact) == text


def test_thinking_in_the_middle_of_a_sentence_goes():
    assert sanitise("It is <think> let me see </think>four.", redact) == "It is four."


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        (f"```\n{SECRET}\n``` `{SECRET}`", "```\n[redacted]\n``` `[redacted]`"),
        ("labbench<think>x</think>-key", "[redacted]"),
        ("sk-" + "a1B2" * 5 + "<|x|>" + "c3D4" * 5, "[redacted]"),
        ("odd<|x|>secret", "[redacted]"),
    ],
)
def test_secrets_go_wherever_they_are(text, clean):
    assert sanitise(text, redact) == clean


def test_tags_nested_to_outlast_the_passes_are_disarmed():
    clean = sanitise("Answer." + "<|a" * 50 + "|>" * 50, redact)
    assert clean == "Answer." + "‹|a" * 44 + "|>" * 44


FRAGMENTS = [
    *("<think>", "</think>", "<thi", "nk>", "<tool_call>", "</tool_call>", "<|", "|>", "<|x|>", "<", "]"),
    *(
        "[Tool Call:",
        "[Tool Result for ID",
        "`",
        "```",
        "~~~\n",
        "\n",
        " ",
        "word ",
        SECRET,
        "labbench",
        "-key",
    ),
]


@settings(derandomize=True, database=None, deadline=None, max_examples=400)
@given(st.lists(st.sampled_from(FRAGMENTS), min_size=4, max_size=30).map("".join))
def test_sanitising_is_idempotent_and_leaks_no_secret(text):
    clean = sanitise(text, redact)
    assert sanitise(clean, redact) == clean == clean.strip()
    assert SECRET not in clean


def test_only_the_exact_tokens_are_silence():
    assert all(map(is_silent, ["ANNOUNCE_SKIP", " NO_REPLY\n", "no_reply"]))
    assert not any(map(is_silent, ["", "No_Reply", "announce_skip", "NO_REPLY.", "I said NO_REPLY"]))

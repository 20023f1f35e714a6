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
    assert sanitise(f"<{tag}>{CALL[:20]}", redact) == ""
    assert sanitise(f"Before.\n<{tag}>{CALL[:20]}", redact, partial=True) == "Before."


@pytest.mark.parametrize(
    "text",
    [
        '<THINK depth="2">hm</Thinking >Answer.',
        "<think>a stray ` and\n```py\nan open fence</think>Answer.",
        "<think>a<think>b</think>c</think>Answer.",
        "opened by the chat template\n</think>\n\nAnswer.",
        "Answer.</think>",
        "Answer. <think>Should I add more?</think>",
        "<think>\nThey ask about </think> tags.\n</think>\nAnswer.",
        "<think> hm </think> Answer.",
        "<think>...</think>Answer.",
        "<think>Tags are easy.</think>Answer.",
        "好的。</think>Answer.",
        "They ask what <think> is, and `</think>` too. I will explain.\n</think>\n\nAnswer.",
        pytest.param("A long thought. " * 20 + "So I say:\n</think>\n\nAnswer.", id="ends in a colon"),
        "Answer.\n<think> should I add more\n</think>\n",
        "<think>はじめに考える。</think>Answer.",
        "<reasoning>a</reasoning><reasoning>b</reasoning>Answer.",
        "<think>easy</think>\n<final>Answer.</final>",
        "<final>\nAnswer.",
        "[[reply_to_current]] Answer.",
        "[[ reply_to: 123 ]]Answer. [[audio_as_voice]]",
        "[[tts:speed=1.1]][[tts:text]]Answer.[[/tts:text]]",
        'Answer. <tool_call>{"name": "re',
        '<tool_call>{"name": "read"}\n\nAnswer.',
        'Answer.[TOOL_CALLS]read[ARGS]{"path": "a"}',
        '<function=read>{"path": "a"}</function>Answer.',
        'Answer.\n[TOOL_CALLS]exec[ARGS]{"command": "echo `date`"}',
        "Answer.\n<function=write>\n<parameter=content>\na\n\n`b`\n</parameter>\n</function>",
        "Answer.\n\nNO_REPLY",
        "Answer. **HEARTBEAT_OK**",
        "`ANNOUNCE_SKIP`\nAnswer.",
        "HEARTBEAT_OK. Answer.",
        "HEARTBEAT_OK — Answer.",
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
        "模型先输出<think>标签，然后才给出答案。",
        "推理放在<think>和</think>之间，答案在后面。",
        "模型输出<think>推理过程</think>之后才回答。",
        "<think>标签用于推理，</think>标签结束它。",
        "模型写完</think>以后回答。",
        "<think>は推論の開始、</think>は終了を示します。",
        "モデルは<think>で考え始めます。",
        "모델은 <think> 태그를 씁니다.",
        "يبدأ النموذج بـ<think>، ثم يجيب بعد </think> مباشرة.",
        "Модель пишет <think>, а потом отвечает.",
        "<think> opens the reasoning, and </think> closes it.",
        "<think> is what Qwen writes first.",
        "Tags:\n- <think> opens it\n- </think> closes it\nUse both.",
        "1. <think>\n2. </think>\n3. The answer",
        "Two tags matter.\n<think> opens it.\n</think> closes it.",
        "| Tag | Use |\n|---|---|\n| <think> | Opens |\n|</think>|Closes|\nDone.",
        "## <think>\nIt opens.\n\n## </think>\n\nIt closes.",
        "**<think>** opens it, and **</think>** closes it.",
        "It writes <think>its reasoning</think> and then answers.",
        "The output is:\n<think>\nreasoning\n</think>\nThe answer",
        "It ends with:\n</think>\n\nThen comes the answer.",
        "The last tag is </think>\n\nThen comes the answer.",
        "Here is the tag.\n<think>\nThe rest of a long answer.",
        "ChatML ends a turn with <|im_end|> and Harmony has <|channel|>analysis<|message|> for thoughts.",
        f"Qwen writes <tool_call>{CALL}</tool_call> and stops.",
        f"It starts with <tool_call>{CALL} and so on.\n\nThe rest.",
        f"For example:\n<tool_call>\n{CALL}\n</tool_call>\nThe server parses it.",
        "Wrap it in <final> and </final>, after `[[reply_to_current]]`. See [[a wiki page]].",
        "有两个标签。</think>是结束标签。",
        "<think>แท็กนี้ใช้สำหรับการคิด",
        "The output is:\n<think>\nFirst it reasons.\n</think>\n\nThe answer",
        "Set the stop token to <|im_end|>\nOthers:\n- <|endoftext|>\n- <|eot_id|>",
        "Wait until count <tool",
        "<review>\n<reasoning>\nIt crashes.\n</reasoning>\n<verdict>bad</verdict>\n</review>",
        '{"sample": "Done.</think>Next", "stop": "a<|im_end|>"}',
        "NO_REPLY means that I stay silent.",
        "NO_REPLY: the word for silence",
        "To stay silent I answer NO_REPLY.",
        "The word is:\n\nNO_REPLY",
        "Two words\n- ANNOUNCE_SKIP\n- NO_REPLY",
        "Use a word, e.g. NO_REPLY",
        "NO_REPLY_ADDRESS is unset.",
    ],
)
def test_text_that_only_shows_or_mentions_a_tag_stays_whole(text):
    assert sanitise(text, redact) == text


def test_thinking_that_the_chat_template_opened_is_no_answer_even_alone():
    assert sanitise("They ask for the sum.\n</think>\n\n", redact) == ""
    assert sanitise("<think>hm</think>\nAnswer.\n</think>", redact) == "Answer."


def test_a_removal_leaves_no_gap():
    assert sanitise("Well. <think>Let me see.</think> It is [[tts]] four.", redact) == "Well. It is four."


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
        *("[Tool Call:", "<final>", "</final>", "[[tts]]", "NO_REPLY", ". "),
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


@pytest.mark.parametrize("word", ["NO_REPLY", "ANNOUNCE_SKIP", "HEARTBEAT_OK", "no_reply", "Heartbeat_Ok"])
def test_a_silence_word_counts_however_it_is_decorated(word):
    forms = ("{}", " {}\n", "**{}**", "_{}_", "`{}`", '"{}".', "“{}”", "{}。", "- {}", "1. {}")
    forms += ("[{}]", "{} ✅", "> {}!")
    forms += ("```text\n{}\n```", "<b>{}</b>", "<final>{}</final>", "{0}\n{0}", "[[reply_to_current]] {}")
    assert [form for form in forms if not is_silent(sanitise(form.format(word), redact))] == []


@pytest.mark.parametrize(
    "text", ["", "...", "👍", "No reply.", "NO_REPLY?", "I said NO_REPLY", "NO_REPLY 42", '{"a": "NO_REPLY"}']
)
def test_anything_more_is_an_answer(text):
    assert not is_silent(sanitise(text, redact))

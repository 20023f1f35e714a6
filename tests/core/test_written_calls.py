import json

import pytest

from bot.core.written_calls import written_call

TOOLS = ("read", "exec", "message", "web_search")
ARGUMENTS = '{"path": "a.txt"}'
CALL = f'{{"name": "read", "arguments": {ARGUMENTS}}}'
WRAPPED = {"id": "1", "type": "function", "function": {"name": "read", "arguments": ARGUMENTS}}

BARE = [
    CALL,
    f"[{CALL}, {CALL}]",
    f"{CALL}\n{CALL}",
    json.dumps(json.loads(CALL), indent=2),
    CALL[:-1],
    CALL.replace('"', "'"),
    CALL.replace("arguments", "parameters"),
    CALL.replace("read", "functions.Read"),
    f'{{"type": "tool_use", "id": "1", "name": "read", "input": {ARGUMENTS}}}',
    f'{{"tool": "read", "args": {ARGUMENTS}}}',
    json.dumps(WRAPPED),
    json.dumps({"tool_calls": [WRAPPED]}),
    f"functools[{CALL}]",
    f"<tools>{CALL}</tools>",
    '[read(path="a.txt"), exec(command="ls")]',
    'read(path="a (1).txt")',
    f"read {ARGUMENTS}",
    '{"name": "read", "arguments": null}',
    f"Action: read\nAction Input: {ARGUMENTS}",
    "Action: read\nAction Input: a.txt",
    '{"action": "read", "action_input": "a.txt"}',
]
FENCED = [
    f"```json\n{CALL}\n```",
    f"```\n[{CALL}]\n```",
    f"```xml\n<tool_call>\n{CALL}\n</tool_call>\n```",
    '```tool_code\nprint(default_api.read(path="a.txt"))\n```',
]
MARKED = [
    f"<tool_call>\n{CALL}\n</tool_call>",
    f"<tool_call>{CALL}",
    f"<TOOLCALL>[{CALL}]</TOOLCALL>",
    "<tool_call>\n<function=read>\n<parameter=path>\na.txt\n</parameter>\n</function>\n</tool_call>",
    f"<function=read>{ARGUMENTS}</function>",
    "<tool_call>read\n<arg_key>path</arg_key>\n<arg_value>a.txt</arg_value>\n</tool_call>",
    f"[TOOL_CALLS]read[ARGS]{ARGUMENTS}",
    f"[TOOL_CALLS]read{ARGUMENTS}",
    f"[TOOL_CALLS] [{CALL}]",
    f"<|python_tag|>{CALL}<|eom_id|>",
    '<|tool_call_start|>[read(path="a.txt")]<|tool_call_end|>',
    f"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>read\n```json\n{ARGUMENTS}\n```"
    "<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    f"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>read<｜tool▁sep｜>{ARGUMENTS}<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    '<｜DSML｜function_calls>\n<｜DSML｜invoke name="read">\n</｜DSML｜invoke>\n</｜DSML｜function_calls>',
    "<|tool_calls_section_begin|><|tool_call_begin|>functions.read:0<|tool_call_argument_begin|>"
    f"{ARGUMENTS}<|tool_call_end|><|tool_calls_section_end|>",
    f"<|channel|>commentary to=functions.read <|constrain|>json<|message|>{ARGUMENTS}<|call|>",
    f"<|start|>assistant to=functions.read<|channel|>commentary json<|message|>{ARGUMENTS}",
    '<function_calls>\n<invoke name="read">\n<parameter name="path">a</parameter>\n</invoke>',
    '<invoke name="read">\n<parameter name="path">a</parameter>\n</invoke>',
    '<|tool_call>call:read{path:<|"|>a.txt<|"|>}<tool_call|>',
    "<start_function_call>call:read{path:<escape>a.txt<escape>}<end_function_call>",
    f"[Tool Call: read (ID: 1)]\nArguments: {ARGUMENTS}",
]
SHAPES = [*BARE, *FENCED, *MARKED]


@pytest.mark.parametrize("call", SHAPES)
def test_a_written_call_is_found_alone_or_after_a_lead_in(call):
    for lead_in in ("", "<think>hm</think>\n", "Let me look at it:\n", "Un instant.\n\n", "好的。\n"):
        assert written_call(lead_in + call, TOOLS) == "read", lead_in


@pytest.mark.parametrize("call", SHAPES)
def test_a_call_that_is_shown_or_only_thought_of_is_an_answer(call):
    for text in (
        f"<think>\n{call}\n</think>\nIt is 4.",
        f"{call}\n</think>\nIt is 4.",
        f"A call looks like this:\n{call}",
        f"Models write calls as text, for example:\n\n{call}\n\nThe server parses it.",
    ):
        assert written_call(text, TOOLS) is None, text
    assert written_call(call, ()) is None


@pytest.mark.parametrize(
    "text",
    [
        f"I'll read it. {CALL}",
        f"To answer, I need the file:\n{CALL}",
        f"I will read it now.\n```json\n{CALL}\n```\nOne moment.",
        f"`{CALL}`",
        f"I would like to check it first.\n<tool_call>{CALL}</tool_call>",
        f"Let me look <tool_call>{CALL}</tool_call>",
        f"<tool_call>{CALL}</tool_call>\nThe file says hello.",
        "A long remark. " * 100 + f"\n<tool_call>{CALL}</tool_call>",
        f"Thought: the file has it.\nAction: read\nAction Input: {ARGUMENTS}\nObservation: hello",
        f"<|channel|>analysis<|message|>hm<|end|><|start|>assistant<|channel|>commentary to=functions.read"
        f"<|message|>{ARGUMENTS}",
    ],
)
def test_a_call_among_other_words(text):
    assert written_call(text, TOOLS) == "read"


def test_a_name_that_only_a_tool_has_needs_no_quoted_argument():
    assert written_call("Let me see.\nweb_search(count=3)", TOOLS) == "web_search"


def test_markup_needs_no_offered_name():
    assert written_call('<tool_call>{"name": "bash", "arguments": {}}</tool_call>', TOOLS) == "bash"
    assert written_call('<tool_call>\n{"argum', TOOLS) == ""


@pytest.mark.parametrize(
    "text",
    [
        "",
        '{"name": "Ada", "arguments": {"for": 1}}',
        '{"name": "read"}',
        '{"name": "read", "input": "a book"}',
        '{"message": {"text": "hi"}}',
        '[{"name": "read", "arguments": {}, "count": 3}]',
        '{"name": "read", "parameters": {"type": "object", "properties": {}}}',
        f'{{"steps": [{CALL}]}}',
        json.dumps({"log": f"<tool_call>{CALL}</tool_call>"}),
        f"The request body:\n```json\n{CALL}\n```",
        f"```json\n{CALL}\n```\nThis reads the file.",
        f"Here you go.\n```json\n{CALL}\n```",
        f"Send `{CALL}` to it.",
        f"Qwen writes <tool_call>{CALL}</tool_call> and stops.",
        f"Its format is `<tool_call>{CALL}</tool_call>`.",
        '```python\nread(path="a.txt")\n```',
        '```\nimport x\nread(path="a.txt")\n```',
        "read() returns bytes.",
        "I'll compare the two.\n\nread() returns bytes.\nexec() runs code.",
        "read() blocks, so let's use select.",
        "I fixed the call.\n```\nread(size=10)\n```",
        f"Here is the JSON that you asked for.\n```json\n{CALL}\n```",
        f"I found the cause. The model sent this.\n{CALL}",
        f"Let me show the payload:\n```json\n{CALL}\n```\nIt has two keys.",
        'Your file lacks an element.\n<function name="add">\n<arg/>\n</function>',
        "Use [read(path=x)](https://example.com).",
        "<tool_call> tags hold JSON, and [TOOL_CALLS] is Mistral's. Llama has <|python_tag|>.",
        "Action: read the manual\nOwner: me",
        "A finding. " * 50 + f"\n```json\n{CALL}\n```",
        '{"a":' * 5000,
    ],
    ids=lambda text: text[:60],
)
def test_data_and_explanations_are_answers(text):
    assert written_call(text, TOOLS) is None

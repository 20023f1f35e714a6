"""Reading a command that was typed as a message."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.commands.catalogue import COMMANDS
from bot.commands.typed import matching, parse
from bot.core.errors import UserError

seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)
DIG = {"agent": "main", "task": "Dig deep"}


@pytest.mark.parametrize(
    ("text", "name", "values"),
    [
        ("/STOP", "stop", {}),
        ("/subagents", "subagents list", {}),
        ("/model: cheap", "model", {"model": "cheap"}),
        ("/subagents kill my task", "subagents kill", {"target": "my task"}),
        ("/subagents spawn main Dig deep", "subagents spawn", DIG),
        (
            "/subagents spawn main Dig deep --model a --thinking=low",
            None,
            DIG | {"model": "a", "thinking": "low"},
        ),
        ("/subagents spawn main --model a Dig deep", None, DIG | {"model": "a"}),
        ("/subagents spawn main Dig deep —label “Big hole”", None, DIG | {"label": "Big hole"}),
        ("/subagents spawn main Why --model a fails", None, DIG | {"task": "Why --model a fails"}),
        ("/subagents spawn main Run\n  ls --all", None, DIG | {"task": "Run\n  ls --all"}),
        ("/subagents send 1 Use --target x", "subagents send", {"target": "1", "message": "Use --target x"}),
        ('/subagents steer "my task" Go on', "subagents steer", {"target": "my task", "message": "Go on"}),
        ("/subagents log 2", "subagents log", {"target": "2"}),
        ("/subagents log 2 50 tools", "subagents log", {"target": "2", "limit": 50, "tools": True}),
        ("/subagents log my task --tools", "subagents log", {"target": "my task", "tools": True}),
        ('/subagents log "batch 2" --limit 5', "subagents log", {"target": "batch 2", "limit": 5}),
    ],
)
def test_a_command_is_read_as_it_was_meant(text, name, values):
    assert parse(COMMANDS, text) == (COMMANDS[name or "subagents spawn"], values)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("/subagents pause 1", "list, spawn, kill"),
        ("/subagents kill", "/subagents kill <target>"),
        ("/subagents spawn main", "/subagents spawn <agent> <task> [--model …]"),
        ("/subagents spawn main Dig --model", "`--model` needs a value"),
        ("/subagents log", "/subagents log <target> [limit] [tools]"),
        ("/subagents log 1 --limit many", "needs a number"),
        ("/subagents send 1", "<target> <message>"),
        ("/new idea", "`/new`"),
    ],
)
def test_a_mistake_is_answered_with_what_would_work(text, advice):
    with pytest.raises(UserError) as refusal:
        parse(COMMANDS, text)
    assert advice in str(refusal.value)


@pytest.mark.parametrize("text", ["/etc/hosts is odd", "/stopwatch", "/new/file", "please /stop", "/"])
def test_other_text_is_no_command(text):
    assert not matching(COMMANDS, text)


pieces = st.sampled_from([*' \n\xa0"“”—=:1²٣', "--model", "--limit", "--tools", "tools", "9" * 20, "main"])


@seeded
@given(st.sampled_from(list(COMMANDS)), st.lists(pieces | st.text(max_size=3), max_size=10))
def test_anything_typed_gives_the_commands_own_options_or_advice(name, rest):
    try:
        command, values = parse(COMMANDS, f"/{name} {''.join(rest)}")
    except UserError:
        return
    types = {option.name: option.type for option in command.options}
    assert command.name == name
    assert all(type(value) is types[option] and value != "" for option, value in values.items())
    assert all(option.name in values for option in command.options if option.required)


@seeded
@given(st.lists(pieces, max_size=8).map(lambda rest: f"Do {''.join(rest)} it now"), st.booleans())
def test_a_task_arrives_word_for_word(task, flag_first):
    text = f"--thinking low {task}" if flag_first else f"{task} --thinking low"
    assert parse(COMMANDS, f"/subagents spawn main {text}")[1] == {
        "agent": "main",
        "task": task,
        "thinking": "low",
    }

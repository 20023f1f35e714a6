"""Arguments that a model writes."""

import json
from typing import Annotated

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BeforeValidator, Field

from bot.core.argument_repair import repair
from bot.core.arguments import Arguments
from bot.core.errors import UserError
from bot.subagents.spawn_request import SpawnRequest
from bot.tools.delegation import Control
from bot.tools.files.searching import Globbing, Grepping
from bot.tools.files.writing import Editing, Writing
from bot.tools.shell.planning import Command


class Search(Arguments):
    ignored = ("legacy",)

    query: str = Field(max_length=9, description="What to find.")
    most_hits: float | None = Field(None, ge=0)


def test_the_schema_holds_only_what_a_model_needs():
    assert Search.schema_for_model() == {
        "type": "object",
        "properties": {
            "query": {"type": "string", "description": "What to find."},
            "mostHits": {"type": "number"},
        },
        "required": ["query"],
    }


@pytest.mark.parametrize(
    ("extra", "most_hits"),
    [
        ('"mostHits": null', None),
        ('"mostHits": " "', None),
        ('"unknown": null', None),
        ('"legacy": 1', None),
        ('"mostHits": 0', 0),
        ('"mostHits": "3"', 3),
        ('"most_hits": 3', 3),
    ],
)
def test_what_is_clear_is_understood(extra, most_hits):
    assert Search.parse(f'{{"query": "a", {extra}}}').most_hits == most_hits


@pytest.mark.parametrize(
    "written",
    [
        *("", "{", "null", "[]", '"a"', "[" * 5000),
        *('{"query": "\\ud800"}', '{"query": "far too long"}', '{"query": "a", "mostHits": NaN}'),
        f'{{"query": "a", "{"k" * 5000}": 1}}',
    ],
    ids=lambda written: written[:30],
)
def test_anything_else_gets_a_short_answer_with_the_parameters(written):
    with pytest.raises(UserError, match=r"^.{1,601} The parameters are: query, mostHits\.$"):
        Search.parse(written)


class Labelling(Arguments):
    labels: Annotated[list[str], BeforeValidator(lambda it: it.split(",") if isinstance(it, str) else it)]


def test_a_fields_own_validator_comes_before_any_repair():
    assert Labelling.parse('{"labels": "a,b"}').labels == ["a", "b"]


EDIT = {"path": "a", "edits": [{"oldText": "x", "newText": ""}]}


@pytest.mark.parametrize(
    ("tool", "written", "meant"),
    [
        (Editing, json.dumps(EDIT), EDIT),
        (Editing, {"arguments": EDIT}, EDIT),
        (Editing, {"file_path": "a", "old_string": "x", "new_string": "", "replace_all": False}, EDIT),
        (Editing, {"path": "a", "filePath": "a", "old_text": "x", "new_text": ""}, EDIT),
        (Editing, {"path": "a", "edits": json.dumps(EDIT["edits"])}, EDIT),
        (Editing, {"path": "a", "edits": {"old_str": "x", "new_str": ""}}, EDIT),
        (Writing, {"filename": "a", "contents": "[1]"}, {"path": "a", "content": "[1]"}),
        (
            Command,
            {"cmd": "ls", "cwd": "a", "env": '{"A": "1"}'},
            {"command": "ls", "workdir": "a", "env": {"A": "1"}},
        ),
        (SpawnRequest, {"prompt": "Go", "tools": "read"}, {"task": "Go", "tools": ["read"]}),
        (SpawnRequest, {"task": "Go", "output_schema": '{"a": 1}'}, {"task": "Go", "outputSchema": {"a": 1}}),
        (Control, {"action": "Kill", "target": 2}, {"action": "kill", "target": "2"}),
        (Grepping, {"regex": "a+", "glob_pattern": "*.py"}, {"pattern": "a+", "glob": "*.py"}),
        (Control, None, {}),
        (Control, "", {}),
    ],
)
def test_arguments_with_one_plain_meaning_are_read_so(tool, written, meant):
    assert tool.parse(json.dumps(written)) == tool.model_validate(meant)


@pytest.mark.parametrize(
    ("tool", "written", "named"),
    [
        (Command, {"command": "ls", "cmd": "pwd"}, "cmd"),
        (Command, {"command": "ls", "timeout_ms": 5000}, "timeout_ms"),
        (Command, {"command": ["cd a", "ls"]}, "command"),
        (Writing, {"file": "a", "file_path": "b", "content": ""}, "file_path"),
        (Editing, {"path": "a", "old_string": "x", "new_string": "y", "replace_all": True}, "replaceAll"),
        (Editing, {"path": "a", "old_string": "x"}, "newText"),
        (Grepping, {"glob_pattern": "a.py"}, "pattern"),
        (Globbing, {"regex": ".*py"}, "regex"),
        (SpawnRequest, {"task": "Go", "tools": "read, write"}, "tools"),
        (SpawnRequest, {"task": "Go", "timeout": 5000}, "timeout"),
        (SpawnRequest, {"task": "Go", "tools": '["read", '}, "tools"),
        (SpawnRequest, {"task": "Go", "outputSchema": '{"a":' * 200 + "1" + "}" * 200}, "outputSchema"),
    ],
)
def test_a_doubtful_meaning_stays_an_error(tool, written, named):
    with pytest.raises(UserError, match=f"{named}: "):
        tool.parse(json.dumps(written))


SERVERS_SCHEMA = {
    "type": "object",
    "required": ["file_path"],
    "properties": {
        "file_path": {"type": "string"},
        "query": {"type": "string"},
        "count": {"type": "integer"},
        "due": {"type": "string", "nullable": True},
        "either": {"anyOf": [{"type": "string"}, {"type": "array"}]},
        "tree": {"$ref": "#/$defs/tree"},
        "free": {"type": "object", "properties": {"aB": {}}, "additionalProperties": True},
    },
    "$defs": {"tree": {"type": "array", "items": {"$ref": "#/$defs/tree"}}},
}


def test_a_servers_schema_guides_the_repair():
    written = {"path": "a", "count": "3", "query": None, "tree": "[[]]"}
    assert repair(written, SERVERS_SCHEMA) == {"file_path": "a", "count": 3, "tree": [[]]}


@pytest.mark.parametrize(
    "written",
    [
        *({"due": None}, {"query": ""}, {"query": "[1]"}, {"either": "[1]"}, {"tree": "x"}),
        *({"q": "optional"}, {"free": {"a_b": 1}}, {"file_path": "a", "path": "b"}),
    ],
)
def test_what_a_server_may_take_as_it_is_stays(written):
    assert repair(written, SERVERS_SCHEMA) == written


WORDS = st.sampled_from(["type", "properties", "items", "anyOf", "$ref", "#", "array", "required", "enum"])
VALUES = st.recursive(
    st.none() | st.integers(0, 1) | WORDS,
    lambda it: st.lists(it, max_size=2) | st.dictionaries(WORDS, it, max_size=3),
)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(VALUES, VALUES)
def test_a_repair_is_final_whatever_the_schema(value, part):
    schema = {"properties": {"a": part}}
    repaired = repair({"A": value}, schema)
    assert repair(repaired, schema) == repaired

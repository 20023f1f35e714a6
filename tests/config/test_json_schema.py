import json

import json5
import jsonschema_rs
import pytest

from bot.config.reference.files import COMMAND, generated
from tests.config.test_example import FULL, ROOT

PUBLISHED = (ROOT / "config.schema.json").read_text()
EDITOR = jsonschema_rs.validator_for(PUBLISHED)


def test_the_published_schema_and_the_manuals_list_of_keys_are_current():
    stale = [file.name for file, content in generated(ROOT).items() if file.read_text() != content]
    assert not stale, f"Run: {COMMAND}"


def test_every_key_that_takes_a_value_has_a_meaning():
    unexplained = [
        f"{section}.{key}"
        for section, definition in json.loads(PUBLISHED)["$defs"].items()
        for key, shape in definition["properties"].items()
        if section != "Secret" and key != "$include" and "description" not in shape
        if "$ref" not in shape.get("additionalProperties", shape) or shape.get("$ref") == "#/$defs/Secret"
    ]
    assert not unexplained, f"Comment on them in config.example.json5, and run: {COMMAND}"


def test_the_manual_and_the_editor_give_a_key_its_comment_from_the_example():
    meaning = "At 2, children can have children."
    row = f"| `agents.defaults.subagents.maxSpawnDepth` | whole number, 1 to 5 | `1` | {meaning} |"
    assert row in (ROOT / "docs/configuration.md").read_text()
    assert (
        json.loads(PUBLISHED)["$defs"]["Subagents"]["properties"]["maxSpawnDepth"]["description"] == meaning
    )


def test_the_example_with_every_key_is_valid():
    EDITOR.validate(FULL)


@pytest.mark.parametrize(
    ("text", "is_valid"),
    [
        ('{channels: {discord: {allowFrom: [1], streaming: false, token: {source: "env", id: "A"}}}}', True),
        ('{agents: {list: {$include: "a"}, entries: {$include: ["b"]}}, heartbeat: {}}', True),
        ("{agents: {defaults: {subagents: {maxSpawnDepth: 6}}}}", False),
        ('{channels: {discord: {dmPolicy: "all"}}}', False),
        ('{models: {providers: {lab: {apiKey: {source: "vault", id: "A"}}}}}', False),
    ],
)
def test_an_editor_marks_only_mistakes(text, is_valid):
    assert EDITOR.is_valid(json5.loads(text)) == is_valid

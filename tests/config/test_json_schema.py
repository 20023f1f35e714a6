from pathlib import Path

import json5
import jsonschema_rs
import pytest

from bot.config.json_schema import json_schema
from tests.config.test_example import FULL

PUBLISHED = (Path(__file__).parents[2] / "config.schema.json").read_text()
EDITOR = jsonschema_rs.validator_for(PUBLISHED)


def test_the_published_schema_is_the_generated_one():
    assert f"{json_schema()}\n" == PUBLISHED, "Run: python -m bot.config.json_schema > config.schema.json"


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

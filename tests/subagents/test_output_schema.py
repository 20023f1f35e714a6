"""A result that has to meet a schema, which a model wrote."""

import pytest

from bot.core.errors import UserError
from bot.subagents.output_schema import checked, violation
from tests.harness import say, spawn
from tests.harness.acting import use

COUNT = {"type": "object", "properties": {"sheep": {"type": "integer"}}, "required": ["sheep"]}
DOUBLING = {f"a{n}": {"allOf": [{"$ref": f"#/$defs/a{n + 1}"}] * 2} for n in range(18)} | {"a18": {}}


@pytest.mark.parametrize(
    ("answers", "status"),
    [
        (['{"sheep": 3}'], "succeeded"),
        (['```json\n{"sheep": 3}\n```'], "succeeded"),
        (["Three", '{"sheep": 3}'], "succeeded"),
        (['{"sheep": "3"}', "{}"], "failed"),
    ],
)
async def test_a_child_gets_one_correction(scene, answers, status):
    scene.model.script("Count sheep", *map(say, answers))
    await scene.bot.start()
    await use(scene, spawn("Count sheep", outputSchema=COUNT))
    await scene.bot.settle()

    (task,), (first, *corrections) = await scene.bot.tasks(), scene.model.requests_for("Count sheep")
    assert task.status == status
    assert "sheep" in task.result
    assert '"required":["sheep"]' in first.latest
    assert ["does not meet the schema" in it.latest for it in corrections] == [True] * (len(answers) - 1)


async def test_a_schema_fetches_nothing_and_a_refused_one_starts_nothing(scene, tmp_path):
    (file := tmp_path / "schema.json").write_text("{}")
    await scene.bot.start()
    for address in (f"{scene.discord.url}/api/v10/gateway", file.as_uri()):
        for keyword in ("$ref", "$schema"):
            result = await use(scene, spawn("x", outputSchema={keyword: address}))
            assert "not a usable JSON Schema" in result["error"]
    assert not await scene.bot.tasks()


@pytest.mark.parametrize(
    ("schema", "reason"),
    [
        ({"$ref": "#"}, "refers to itself"),
        ({"anyOf": [{"items": {"$ref": "#"}}] * 2}, "refers to itself"),
        ({"$defs": DOUBLING, "$ref": "#/$defs/a0"}, "too large"),
        ({"$ref": "#/$defs/missing"}, "nothing at"),
        ({"$dynamicAnchor": "a", "items": {"$dynamicRef": "#a"}}, "not supported"),
        ({"unevaluatedProperties": False}, "not supported"),
        ({"pattern": "("}, "regex"),
        ({"pattern": r"(a+)\1"}, "regex"),
        ({"type": "sheep"}, "not a usable"),
        ({"description": "x" * 20_000}, "smaller"),
    ],
)
def test_a_schema_that_is_broken_or_could_hold_up_the_store_is_refused(schema, reason):
    with pytest.raises(UserError, match=reason):
        checked(schema)


def test_references_within_the_schema_hold():
    schema = checked({"$defs": {"a/b": COUNT}, "items": {"$ref": "#/$defs/a~1b", "maxProperties": 1}})
    assert not violation(schema, '[{"sheep": 1}]')
    assert violation(schema, '[{"sheep": 1}, {"sheep": "2"}]').startswith("/1/sheep:")
    assert violation(schema, '[{"sheep": 1, "goats": 1}]')


def test_a_hostile_result_is_just_a_violation():
    assert violation(checked({"pattern": "^(a+)+$"}), f'"{"a" * 200}!"')
    assert violation(checked({"type": "string"}), "[" * 1000 + "]" * 1000)

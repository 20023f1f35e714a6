"""Arguments that a model writes."""

import pytest
from pydantic import Field

from bot.core.arguments import Arguments
from bot.core.errors import UserError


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

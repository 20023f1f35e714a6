"""Names, groups and stages of the tool policy."""

import pytest

from bot.core.policy import Stage, matches, removed_by


@pytest.mark.parametrize(
    ("pattern", "inside", "outside"),
    [
        ("read", "read", "reader"),
        ("READ", "Read", "write"),
        ("sessions_*", "sessions_list", "session_status"),
        ("group:fs", "edit", "exec"),
        ("group:sessions", "subagents", "agents_list"),
        ("group:openclaw", "web_fetch", "web__fetch"),
        ("bash", "exec", "process"),
        ("bundle-mcp", "github__search", "web_search"),
    ],
)
def test_a_pattern_is_a_name_a_glob_or_a_group(pattern, inside, outside):
    assert matches(inside, [pattern])
    assert not matches(outside, [pattern])


def test_deny_wins():
    assert removed_by("read", [Stage("rule", allow=["read"], deny=["group:fs"])]) == "rule"


def test_a_later_stage_brings_nothing_back():
    stages = [Stage("first", allow=["read"]), Stage("second", allow=["*"]), Stage("third", deny=["write"])]
    assert [removed_by(tool, stages) for tool in ("read", "write")] == [None, "first"]


def test_an_empty_allowance_leaves_nothing():
    assert removed_by("read", [Stage("rule", allow=[])]) == "rule"

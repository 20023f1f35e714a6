"""`groupChat`, and who may use commands."""

import pytest


def group_chat(**settings):
    return {"messages": {"groupChat": settings}}


def calls(config, text, agent_id="main"):
    return bool(config.mention_patterns[agent_id].search(text.encode()))


def test_an_agents_patterns_replace_the_shared_ones(build):
    own = {"main": {}, "scout": {"groupChat": {"mentionPatterns": ["^späher"]}}}
    entries = own | {"mute": {"groupChat": {"mentionPatterns": []}}}
    config = build(group_chat(mentionPatterns=["\bclaw\b", "@bot"]) | {"agents": {"entries": entries}})

    assert [calls(config, it) for it in ("a Claw!", "claws", "hi @bot")] == [True, False, True]
    assert [calls(config, it, "scout") for it in ("SPÄHER", "no\nspäher", "claw")] == [True, False, False]
    assert "mute" not in config.mention_patterns


def test_a_pattern_that_cannot_be_matched_quickly_is_left_out_with_a_warning(build):
    config = build(group_chat(mentionPatterns=["(?<=a)b", "(", ".{900}", "", "^(a+)+$"]))

    assert len(config.warnings) == 3
    assert all(f"messages.groupChat.mentionPatterns[{n}]" in it for n, it in enumerate(config.warnings))
    assert calls(config, "aaa")
    assert not calls(config, "a" * 3999 + "b")


@pytest.mark.parametrize(
    ("shared", "discord", "limit"),
    [
        (5, {}, 5),
        (500, {}, 100),
        (5, {"historyLimit": 20}, 20),
        (5, {"accounts": {"default": {"historyLimit": 0}}}, 0),
    ],
)
def test_the_nearest_history_limit_counts(build, shared, discord, limit):
    config = build(group_chat(historyLimit=shared) | {"channels": {"discord": discord}})
    assert config.accounts["default"].history_limit == limit


@pytest.mark.parametrize(
    ("lists", "admitted"),
    [
        ({}, "12"),
        ({"telegram": ["1"]}, "12"),
        ({"*": ["user:1", "telegram:2"]}, "1"),
        ({"*": ["1", "kit"], "discord": [2]}, "2"),
        ({"*": ["1"], "discord": []}, ""),
        ({"discord": ["*"]}, "12"),
    ],
)
def test_discords_own_list_of_command_users_comes_before_the_shared_one(build, lists, admitted):
    users = build({"commands": {"allowFrom": lists}}).commands.allow_from
    assert [it for it in "12" if it in users] == list(admitted)

"""Accounts, and the bindings that choose an agent."""

from dataclasses import replace

import pytest

from bot.config.channels import policy_of
from bot.core.routes import SCRIPT, Route
from bot.sessions.approvals.sites import is_approver

CHANNEL = Route("discord", "default", "20", kind="channel", guild="10")
THREAD = Route("discord", "default", "30", kind="thread", guild="10", parent="20")
DM = Route.direct("discord", "default", "40")
BY_RANK = {
    "peer": {"peer": {"kind": "channel", "id": 30}},
    "parent": {"peer": {"kind": "channel", "id": "<#20>"}},
    "wildcard": {"peer": {"kind": "group", "id": "*"}},
    "roles": {"guildId": "10", "roles": ["6", "7"]},
    "guild": {"guildId": "10"},
    "account": {},
    "any": {"accountId": "*"},
}


def bound(matches, **agents):
    return {
        "agents": {"entries": {name: {} for name in ("main", *matches)}, **agents},
        "bindings": [
            {"agentId": name, "match": {"channel": "discord", **it}} for name, it in matches.items()
        ],
    }


def discord(**settings):
    return {"channels": {"discord": settings}}


@pytest.mark.parametrize("best", range(len(BY_RANK)))
def test_the_most_specific_binding_wins_wherever_it_stands(build, best):
    matches = list(BY_RANK.items())[best:]
    assert build(bound(dict(reversed(matches)))).agent_for(THREAD, "5", ["7"]) == matches[0][0]


@pytest.mark.parametrize(
    ("match", "route", "matches"),
    [
        ({"peer": {"kind": "direct", "id": "user:5"}}, DM, True),
        ({"peer": {"kind": "direct", "id": "*"}}, CHANNEL, False),
        ({"peer": {"kind": "channel", "id": "20"}, "roles": ["8"]}, CHANNEL, False),
        ({"guildId": "11", "roles": ["7"]}, CHANNEL, False),
        ({"guildId": "*"}, DM, False),
        ({}, Route("discord", "other", "20", kind="channel", guild="10"), False),
        ({"channel": "slack", "teamId": "T1", "peer": {"kind": "channel", "id": "C1"}}, CHANNEL, False),
    ],
)
def test_all_that_a_binding_names_must_hold(build, match, route, matches):
    assert build(bound({"a": match})).agent_for(route, "5", ["7"]) == ("a" if matches else "main")
    explicit = build(bound({"a": match}, ownership="explicit"))
    assert explicit.agent_for(route, "5", ["7"]) == ("a" if matches else None)


@pytest.mark.parametrize(
    ("written", "complaint"),
    [
        ({"bindings": bound({"a": {}})["bindings"]}, 'bindings[0].agentId: "a" is not an agent'),
        (bound({"a": {"accountId": "b"}}), 'match.accountId: "b" is not an account'),
        (bound({"a": {"teamId": "T1"}}), "match.teamId: is not enforced"),
        (discord(token="one", accounts={"b": {}}), "accounts.b.token: is required"),
        (discord(allowFrom=[1], accounts={"default": {"dmPolicy": "open"}}), "default: dmPolicy"),
    ],
)
def test_mistakes_are_named(refusal, written, complaint):
    assert complaint in refusal(written)


def test_of_two_accounts_with_one_token_only_the_first_runs(build):
    config = build(discord(token="one", accounts={"b": {"token": "Bot one"}}))
    assert {name: account.enabled for name, account in config.accounts.items()} == {
        "default": True,
        "b": False,
    }
    assert 'accounts.b.token is also the token of "default"' in config.warnings[0]


def test_an_account_inherits_what_it_leaves_out(build):
    own = {"token": "two", "dmPolicy": "disabled", "threadBindings": {"idleHours": 1}}
    accounts = {"off": {"enabled": False, "token": "${GONE}"}, "b": own}
    config = build(
        discord(allowFrom=[1], threadBindings={"idleHours": 2, "maxAgeHours": 3}, accounts=accounts)
        | {"session": {"threadBindings": {"spawnSessions": False}}}
    )
    account, limits = config.account("b"), policy_of(config, replace(DM, account="b")).thread_bindings()
    assert (account.allow_from, account.dm_policy, config.default_account) == (("1",), "disabled", "b")
    assert (limits.idle_hours, limits.max_age_hours, limits.spawn_sessions) == (1, 3, False)


@pytest.mark.parametrize("route", [Route.to_terminal("key"), Route.direct(SCRIPT, "", "turn")])
def test_local_work_has_the_approvers_that_all_accounts_start_from(build, route):
    accounts = {"default": {"execApprovals": {"approvers": [2]}}, "b": {"token": "two"}}
    config = build(discord(execApprovals={"approvers": [1]}, accounts=accounts))
    assert [is_approver(config, route, it) for it in ("discord:1", "discord:2")] == [True, False]


def test_a_removed_account_hears_nobody_and_leaves_no_tool_in_servers(build):
    account = build(discord(groupPolicy="open", dmPolicy="open")).account("gone")
    assert (account.dm_policy, account.group_policy) == ("disabled", "disabled")
    assert account.rules_for(CHANNEL)[0].tools.deny == ("*",)


def test_visible_replies_is_the_fallback_for_servers(build):
    assert (
        build({"messages": {"visibleReplies": "message_tool"}}).messages.group_chat.visible_replies
        == "message_tool"
    )

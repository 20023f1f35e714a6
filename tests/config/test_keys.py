"""What becomes of each key: taken, respelled, refused or ignored."""

from functools import reduce

import pytest
from pydantic import ValidationError


def at(path, value):
    return reduce(lambda inner, key: {key: inner}, reversed(path.split(".")), value)


@pytest.mark.parametrize(
    ("path", "value", "complaint"),
    [
        ("agents.defaults.subagents.maxSpawnDepth", 6, "must be a whole number from 1 to 5"),
        ("agents.defaults.maxConcurrent", True, "must be a whole number, 1 or more"),
        ("agents.defaults.budget.usdPerDay", float("nan"), "must be a number, 0 or more"),
        ("agents.defaults.model", 5, 'must be "provider/id"'),
        ("agents.defaults.model", "", "must not be empty"),
        ("channels.discord.enabled", "no", "must be true or false"),
        ("channels.discord.allowBots", "yes", 'must be false, true or "mentions"'),
        ("channels.discord.allowFrom", "123", "must be a list"),
        ("channels.discord.token", 5, "must be text"),
        ("channels.discord.guilds.my-server", {}, "must be a server id"),
        ("channels.discord.guilds", {"1": {}, "guild:1": {}}, "names the same id twice"),
        ("channels.discord", {"dmPolicy": "open", "allowFrom": [1]}, 'dmPolicy "open" hears everyone'),
        ("channels.discord", {"dmPolicy": "open", "dm": {"policy": "disabled"}}, "dm.policy is an older"),
        ("models.providers.lab.baseUrl", "localhost:80", "must be an address"),
        ("tools", {"allow": ["a"], "alsoAllow": ["b"]}, "cannot have both"),
        ("tools.toolsBySender.name:kit", {}, "must be a user id"),
        ("agents.defaults.workspace", "C:\temp", "has a control character"),
        ("session", [], "must be an object"),
        ("agents.defaults.maxConcurent", 1, "is not a known key; write maxConcurrent"),
        ("agents.defaults.max_concurrent", 1, "is not a known key; write maxConcurrent"),
        ("tools.dney", ["a"], "is not a known key; write deny"),
        ("channels.Discord", {}, "is not a known key; write discord"),
        ("channels.discord.accounts.default.accounts", {"b": {}}, "is not enforced"),
        ("channels.discord.defaultAccount", "ghost", '"ghost" is not an account'),
        ("discord", {"dmPolicy": "disabled"}, "has no effect here; move it under channels"),
        ("agents.defaults.exec", {"mode": "deny"}, "has no effect here; move it under tools"),
        ("sandbox", {"mode": "all"}, "has no effect here; move it under agents.defaults"),
        ("agents.budget", {"usdPerDay": 1}, "has no effect here; move it under agents.defaults"),
        ("tools.sandbox.mode", "all", "has no effect here; move it under agents.defaults.sandbox"),
        ("channels.discord.users", ["1"], "is not enforced"),
        ("channels.discord.guilds.1.enabled", False, "is not enforced"),
        ("channels.discord.guilds.1.allow", False, "is not enforced"),
        ("channels.discord.guilds.1.channels.2.allowBots", False, "is not enforced"),
        ("agents.entries.a.enabled", False, "is not enforced"),
        ("agents.defaults.subagents.enabled", False, "is not enforced"),
        ("tools.exec.enabled", False, "is not enforced"),
        ("models.providers.openai.enabled", False, "is not enforced"),
        ("tools.message.crossContext", {"allowWithinProvider": False}, "is not enforced"),
        ("channels.discord.guilds.1.tools.message", {"actions": {"allow": ["read"]}}, "is not enforced"),
        ("channels.discord.guilds.1.tools.profile", "minimal", "is not enforced"),
        ("channels.discord.ignoreOtherMentions", True, "is not enforced"),
        ("commands.allowFrom", ["1"], "must be an object"),
        ("commands.allowFrom.Discord", ["1"], "is not a known key; write discord"),
        ("commands.allowFrom.default", ["1"], "is not enforced"),
        ("commands.allowFrom.discord:work", [], "is not enforced"),
        ("channels.discord.commands", {"allowFrom": ["1"]}, "is not enforced"),
        ("channels.discord.accounts.default.commands", {"native": False}, "is not enforced"),
        ("channels.discord.guilds.1.actions", {"search": False}, "is not enforced"),
        ("session.sendPolicy", {"default": "deny"}, "is not enforced"),
        ("agents.defaults.tools", {"deny": ["a"]}, "is not enforced"),
        ("agents.entries.a.modelPolicy", {"allow": ["a/b"]}, "is not enforced"),
        ("channels.discord.token", {"source": "env", "id": "A"}, "needs the variable A"),
        ("channels.discord.token", {"source": "vault", "id": "A"}, "must be like {source"),
        ("agents.defaults.workspace", {"source": "env", "id": "A"}, "must be text"),
        ("secrets.providers.keys", {"source": "file"}, "needs a path"),
        ("session.reset.atHour", 24, "must be a whole number from 0 to 23"),
        ("$include", "more.json5", "there is no file"),
        ("channels.discord.guilds.$include", "../more.json5", "../more.json5 is outside"),
        ("tools.$include", [5], "must be a file's name"),
    ],
)
def test_one_mistake_gives_one_error_at_its_key(refusal, path, value, complaint):
    report = refusal(at(path, value))
    assert f"config.json5: {path}: {complaint}" in report
    assert "\n" not in report


@pytest.mark.parametrize(
    ("written", "meant"),
    [("exce", "exec"), ("webFetch", "web_fetch"), ("group:runtimes", "group:runtime"), ("MCP", "bundle-mcp")],
)
def test_a_denied_tool_that_is_misspelt_is_not_left_open(refusal, written, meant):
    report = refusal(at("channels.discord.guilds.1.tools.deny", ["read", written]))
    assert f"tools.deny[1]: denies nothing; write {meant}," in report


def test_tools_that_are_not_ours_can_be_denied(build):
    denied = ("Exec", "canvas", "group:nodes", "reads*", "web__fetch")
    assert build({"tools": {"deny": list(denied)}, "plugins": {"deny": ["reads"]}}).tools.deny == denied


def test_all_kinds_of_error_come_at_once(refusal):
    defaults = {
        "model": "nowhere/x",
        "maxConcurent": 1,
        "subagents": {"maxSpawnDepth": 9, "allowAgents": ["b"]},
    }
    report = refusal({"agents": {"defaults": defaults}, "session": {"sendPolicy": {"default": "deny"}}})
    assert "5 problems" in report


def test_a_bad_list_item_does_not_shift_the_index_of_later_errors(refusal):
    report = refusal(at("agents.defaults.model.fallbacks", ["ghost", 5, "claude-x", "spectre"]))
    assert 'fallbacks[0]: "ghost"' in report
    assert "fallbacks[1]: must be text" in report
    assert "fallbacks[2]" not in report


def test_other_unknown_keys_share_one_warning(build):
    config = build(
        {
            "$schema": "schema.json",
            "bindings": [{"agentId": "main", "match": {"channel": "slack"}}],
            "agents": {"defaults": {"compaction": {"mode": "safeguard"}}},
            "session": {"scope": "global"},
            "tools": {"agentToAgent": {"enabled": False}},
            "channels": {"slack": {"allowFrom": ["kit"]}},
        }
    )
    [warning] = config.warnings
    assert warning.endswith(
        ": agents.defaults.compaction.mode, session.scope, tools.agentToAgent, channels.slack."
    )


def test_what_closes_nothing_is_only_ignored(build):
    tools = {"exec": {"enabled": True}, "message": {"broadcast": {"enabled": False}}}
    discord = {"actions": {"roles": True, "polls": False}}
    [warning] = build({"tools": tools, "channels": {"discord": discord}}).warnings
    assert set(warning.rpartition(": ")[2].removesuffix(".").split(", ")) == {
        "tools.message.broadcast",
        "tools.exec.enabled",
        "channels.discord.actions.roles",
        "channels.discord.actions.polls",
    }


def test_a_coding_agents_folder_is_refused_at_its_own_key(refusal):
    report = refusal(at("agents.entries.a.runtime", {"type": "acp", "acp": {"agent": "codex", "cwd": "."}}))
    assert "agents.entries.a.runtime.acp.cwd: holds" in report


def test_closing_other_agents_off_matters_once_they_are_visible(refusal):
    tools = {"agentToAgent": {"enabled": False}, "sessions": {"visibility": "all"}}
    assert "tools.agentToAgent: is not enforced" in refusal({"tools": tools})


@pytest.mark.parametrize(
    "written",
    [
        12,
        " 12 ",
        "discord:12",
        "user:12",
        "discord:user:12",
        "<@12>",
        "<@!12>",
        "id:12",
        "channel:discord:12",
    ],
)
def test_user_ids_become_digits(build, written):
    config = build(
        at("commands.ownerAllowFrom", [written, "telegram:5"]) | at("tools.toolsBySender", {str(written): {}})
    )
    assert config.commands.owner_allow_from == ("12",)
    assert list(config.tools.tools_by_sender) == ["12"]


@pytest.mark.parametrize("written", ["kit", "kit#1234", "<@&12>", "role:12", "*", "", 1.2e17, True, -1, None])
def test_an_owner_must_be_one_user_id(refusal, written):
    assert "ownerAllowFrom[0]: must be a user id" in refusal(at("commands.ownerAllowFrom", [written]))


def test_older_spellings(build):
    guilds = {"*": {"roles": ["<@&3>"], "channels": {"<#2>": {"allow": False}}}}
    written = {"dm": {"policy": "allowlist", "allowFrom": [1]}, "guilds": guilds}
    discord = build(at("channels.discord", written)).channels.discord
    assert (discord.dm_policy, discord.allow_from) == ("allowlist", ("1",))
    assert discord.guilds["*"].roles == ("3",)
    assert discord.guilds["*"].channels["2"].enabled is False
    assert build(at("channels.discord.dm.enabled", False)).channels.discord.dm_policy == "disabled"


def test_an_empty_list_on_a_channel_leaves_the_servers_in_force(build):
    config = build(at("channels.discord.guilds.1", {"users": [5], "channels": {"2": {"users": []}}}))
    assert config.channels.discord.guilds["1"].channels["2"].users is None


def test_sections_are_frozen(build):
    with pytest.raises(ValidationError, match="frozen"):
        build({}).tools.profile = "minimal"

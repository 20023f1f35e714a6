import json

import pytest

DEFAULTS = {
    "model": {"primary": "claude-a", "fallbacks": ["claude-b"]},
    "thinkingDefault": "low",
    "budget": {"usdPerDay": 7, "usdPerTree": 3},
    "compaction": {"model": "claude-c"},
    "subagents": {"maxSpawnDepth": 2, "model": {"primary": "claude-c"}, "requireAgentId": True},
}


def listed(*agents):
    return {"agents": {"defaults": DEFAULTS, "list": list(agents)}}


@pytest.fixture
def write_profiles(tmp_path):
    def write(agent_id, profiles, **more):
        folder = tmp_path / "state/agents" / agent_id / "agent"
        folder.mkdir(parents=True)
        (folder / "auth-profiles.json").write_text(json.dumps({"version": 1, "profiles": profiles, **more}))

    return write


def api_key(provider, key):
    return {"type": "api_key", "provider": provider, "key": key}


def test_an_agent_inherits_what_it_leaves_out(build):
    config = build(listed({"id": "a"}))
    agent = config.default_agent
    assert (agent.name, agent.thinking) == ("a", "low")
    assert agent.models == ("anthropic/claude-a", "anthropic/claude-b")
    assert agent.subagents.model == config.agents.defaults.compaction.model == "anthropic/claude-c"
    assert agent.subagents.allow_agents is None


def test_own_settings_win_key_by_key_even_at_their_default_values(build):
    own = {"budget": {"usdPerDay": 50}, "subagents": {"requireAgentId": False, "allowAgents": []}}
    agent = build(listed({"id": "a", "model": "claude-z", "identity": {"name": "Ay"}, **own})).default_agent
    assert (agent.name, agent.models) == ("Ay", ("anthropic/claude-z",))
    assert (agent.budget.usd_per_day, agent.budget.usd_per_tree) == (50, 3)
    assert (agent.subagents.require_agent_id, agent.subagents.allow_agents) == (False, ())
    assert (agent.subagents.max_spawn_depth, agent.subagents.model) == (2, "anthropic/claude-c")


def test_list_and_entries_mean_the_same(build):
    from_list = build(listed({"id": "a"}, {"id": "B", "default": True}))
    from_entries = build({"agents": {"defaults": DEFAULTS, "entries": {"a": {}, "b": {"default": True}}}})
    assert from_list.agents_by_id == from_entries.agents_by_id
    assert from_list.default_agent.id == from_entries.default_agent.id == "b"


def test_folders(build, tmp_path):
    config = build(
        listed({"id": "a"}, {"id": "b"}, {"id": "c", "workspace": "~/c"}, {"id": "d", "workspace": "d"})
    )
    folders = [str(agent.workspace.relative_to(tmp_path)) for agent in config.agents_by_id.values()]
    assert folders == ["state/workspace", "state/workspace-b", "c", "state/d"]


@pytest.mark.parametrize(
    ("agents", "complaint"),
    [
        ([{"name": "x"}], "list[0].id: is required"),
        ([{"id": "../a"}], "list[0].id: must be 1 to 64"),
        ([{"id": "a"}, {"id": "A"}], "list[1].id: another agent"),
        ([{"id": "a", "default": True}, {"id": "b", "default": True}], "list[1].default:"),
        ([{"id": "a", "subagents": {"allowAgents": ["b"]}}], '"b" is not an agent; use a or "*"'),
        ([{"id": "a", "workspace": "~"}], "list[0].workspace: holds"),
        ([{"id": "a", "agentDir": "workspace/keys"}], "defaults.workspace: holds"),
    ],
)
def test_mistakes(refusal, agents, complaint):
    assert complaint in refusal(listed(*agents))


def test_keys_come_from_the_agent_then_the_default_agent_then_the_environment(build, write_profiles):
    write_profiles(
        "a",
        {"x": api_key("anthropic", "key-unused"), "y": api_key("anthropic", "key-of-a")},
        order={"anthropic": ["y"]},
    )
    write_profiles(
        "b", {"x": api_key("anthropic", "key-of-b"), "y": {"type": "oauth", "access": "oauth-of-b"}}
    )
    config = build(listed({"id": "a"}, {"id": "b"}, {"id": "c"}, {"id": "d", "auth": {"isolated": True}}))
    keys = [config.api_key(agent_id, "anthropic") for agent_id in "abcd"]
    assert keys == ["key-of-a", "key-of-b", "key-of-a", "anthropic-key-from-env"]
    assert config.secrets == {*keys, "key-unused", "oauth-of-b"}
    assert config.api_key("a", "openai") is None
    assert "OAuth profile y is ignored" in config.warnings[0]


def test_a_profile_is_key_enough_but_not_for_an_isolated_agent(build, refusal, write_profiles):
    write_profiles("main", {"x": api_key("anthropic", "key-of-main")})
    assert build({}, {}).default_agent.models[0].startswith("anthropic/")
    assert 'agent "b" has no key' in refusal(
        listed({"id": "main"}, {"id": "b", "auth": {"isolated": True}}), {}
    )


def test_a_bad_profile_names_its_file(refusal, write_profiles):
    write_profiles("main", {"x": {"provider": "openai", "keyRef": {"source": "env"}}})
    assert "auth-profiles.json: profiles.x: has a SecretRef" in refusal({})

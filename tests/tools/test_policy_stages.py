"""Every stage of the tool policy, from the config to what is offered and what runs."""

from dataclasses import replace

import pytest

from bot.config.loading import config_from
from bot.core.routes import Route
from bot.tools import policy
from bot.tools.builtin import TOOLS
from storage.tables import Origin, Session
from tests.harness import call, say, spawn
from tests.harness.acting import ask, subagent_defaults, use
from tests.harness.config import merged

OWNER, MEMBER, GUILD, CHANNEL = (str(10**17 + n) for n in range(4))
ORCHESTRATING = {"sessions_spawn", "sessions_yield", "subagents", "sessions_list", "sessions_history"}
SYSTEM = {"sessions_send", "session_status", "agents_list", "cron", "message"}
ALL = ORCHESTRATING | SYSTEM | {"read", "exec", "browser", "git__log"}
NO_EXEC = {"deny": ["exec"]}


def guild(**rules):
    return {"channels": {"discord": {"guilds": {GUILD: rules}}}}


@pytest.fixture
def tools_with(tmp_path):
    def allowed(settings, asker=OWNER, **traits):
        provider = {"baseUrl": "http://127.0.0.1:1/v1", "models": [{"id": "a"}, {"id": "b"}]}
        base = {
            "models": {"providers": {"home": provider}},
            "agents": {"defaults": {"model": "home/a"}},
            "commands": {"ownerAllowFrom": [OWNER]},
        }
        config = config_from(merged(base, settings), state_dir=tmp_path)
        session = Session(key="k", id="i", agent_id="main", root_key="k", active_at=0, **traits)
        thread = Route("discord", "default", "1", kind="thread", guild=GUILD, parent=CHANNEL)
        origin = Origin(tree_id="t", asker=f"discord:{asker}", route=thread.encode(), owner="o")
        return set(policy.allowed(config, session, origin, dict.fromkeys(ALL, TOOLS["read"])))

    return allowed


@pytest.mark.parametrize(
    "settings",
    [
        {"tools": NO_EXEC},
        {"tools": {"allow": sorted(ALL - {"exec"})}},
        {"tools": {"byProvider": {"home": NO_EXEC, "openai": {"deny": ["read"]}}}},
        {"tools": {"byProvider": {"home/a": NO_EXEC, "home/b": {"deny": ["read"]}}}},
        {
            "tools": {"byProvider": {"home/b": NO_EXEC}},
            "agents": {"defaults": {"model": {"fallbacks": ["b"]}}},
        },
        {"agents": {"list": [{"id": "main", "tools": NO_EXEC}]}},
        {"agents": {"list": [{"id": "main", "tools": {"byProvider": {"home": NO_EXEC}}}]}},
        {"tools": NO_EXEC, "agents": {"list": [{"id": "main", "tools": {"allow": ["*"]}}]}},
        guild(tools=NO_EXEC),
        guild(channels={CHANNEL: {"tools": NO_EXEC}}),
        guild(tools=NO_EXEC, channels={CHANNEL: {"tools": {"allow": ["*"]}}}),
        guild(toolsBySender={OWNER: NO_EXEC, "*": {"deny": ["read"]}}),
        {"tools": {"toolsBySender": {"*": NO_EXEC}}},
    ],
)
def test_each_stage_can_take_a_tool_away_for_good(tools_with, settings):
    assert ALL - tools_with(settings) == {"exec"}


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({}, ALL),
        ({"profile": "minimal"}, {"session_status"}),
        ({"profile": "minimal", "alsoAllow": ["read"]}, {"session_status", "read"}),
        ({"profile": "minimal", "allow": ["read", "session_status"]}, {"session_status"}),
        ({"profile": "coding"}, ALL - {"browser", "message", "agents_list"}),
        (
            {"profile": "messaging"},
            {"message", "sessions_list", "sessions_history", "sessions_send", "session_status", "git__log"},
        ),
        ({"byProvider": {"home": {"profile": "minimal"}}}, {"session_status"}),
    ],
)
def test_profiles(tools_with, rules, expected):
    assert tools_with({"tools": rules}) == expected


def test_some_tools_are_for_owners_unless_they_are_granted_to_a_sender(tools_with):
    assert ALL - tools_with({}, MEMBER) == {"cron", "browser", "git__log"}
    grant = guild(toolsBySender={MEMBER: {"alsoAllow": ["cron", "browser"]}})
    assert ALL - tools_with(grant | {"tools": {"deny": ["browser"]}}, MEMBER) == {"browser", "git__log"}


def test_an_orchestrator_keeps_five_session_tools_and_a_leaf_none(tools_with):
    lifting = {"tools": {"subagents": {"tools": {"allow": ["*"], **NO_EXEC}}}}
    assert tools_with(lifting) == ALL
    assert ALL - tools_with(lifting, depth=1) == SYSTEM | {"exec"}
    assert ALL - tools_with(lifting, depth=1, can_spawn=False) == SYSTEM | ORCHESTRATING | {"exec"}


async def test_another_agent_does_not_get_what_its_requester_was_denied(scene):
    main = {"id": "main", "tools": {"deny": ["sessions_list"]}, "subagents": {"allowAgents": ["scout"]}}
    scene.model.script("Scout", say("Done"))
    await scene.bot.start(
        merged(subagent_defaults(maxSpawnDepth=2), {"agents": {"list": [main, {"id": "scout"}]}})
    )
    await use(scene, spawn("Scout", agentId="scout"))
    offered = set((await scene.model.wait_for("Scout")).tools)
    assert offered & (ORCHESTRATING | SYSTEM) == ORCHESTRATING - {"sessions_list"}


async def test_a_tool_that_is_not_offered_does_not_run_either(scene):
    rules = {str(scene.discord.member.id): {"deny": ["sessions_spawn"]}}
    await scene.bot.start({"tools": {"toolsBySender": rules}})
    request = await ask(scene, spawn("x"), say("No."), by=scene.discord.member)

    assert "sessions_spawn" not in request.tools
    assert "forbidden" in request.latest
    assert not await scene.bot.tasks()
    assert "sessions_spawn" in (await ask(scene, say("Yes."))).tools


async def test_a_tool_that_is_revoked_after_it_was_offered_does_not_run(scene):
    await scene.bot.start()
    services = scene.bot.services

    def revoke_then_spawn(request):
        tools = services.config.tools.model_copy(update={"deny": ("sessions_spawn",)})
        services.config = replace(services.config, tools=tools)
        return spawn("x")

    assert "forbidden" in (await ask(scene, revoke_then_spawn, say("No."))).latest
    assert not await scene.bot.tasks()
    assert (await use(scene, call("agents_list")))["agents"]

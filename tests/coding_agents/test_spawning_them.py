"""Who can have a coding agent, and what a spawn is told."""

import pytest

from bot.cli.checks.coding_agents import check_coding_agents
from bot.config.loading import config_from
from bot.core.errors import ConfigError
from tests.coding_agents.acting import reload
from tests.harness import call, say, spawn
from tests.harness.acting import ask, slash, subagent_defaults, use, use_all
from tests.harness.commands import needs_sandbox
from tests.harness.config import merged

ENDS_AT_ONCE = {"acp": {"enabled": True, "agents": {"sh": {"command": "sh", "args": ["-c", "exit 7"]}}}}


async def is_offered(scene, by=None):
    request = await ask(scene, say("NO_REPLY"), by=by)
    (tool,) = (it["function"] for it in request.body["tools"] if it["function"]["name"] == "sessions_spawn")
    return {"runtime", "resumeSessionId", "streamTo"} & tool["parameters"]["properties"].keys()


@pytest.mark.parametrize(
    ("more", "reason"),
    [
        ({"acp": {"enabled": False}}, "turned off"),
        ({"acp": {"dispatch": {"enabled": False}}}, "turned off"),
        ({"agents": {"defaults": {"sandbox": {"mode": "all"}}}}, "sandboxed"),
        ({"tools": {"deny": ["acp"]}}, "global tool rules"),
        ({"acp": {"allowedAgents": ["nobody"]}}, "acp.allowedAgents"),
        ({"acp": {"agents": {"toy": {"command": "no-such-program"}}}}, "correct acp.agents.toy.command"),
    ],
)
async def test_what_cannot_be_had_is_neither_offered_nor_started(scene, toy, more, reason):
    await scene.bot.start(merged(toy.config(), more))

    assert not await is_offered(scene)
    assert reason in (await use(scene, spawn("Go", runtime="acp", agentId="toy")))["error"]
    assert not await scene.bot.tasks()


async def test_it_is_for_owners_and_for_those_who_are_granted_it(scene, toy):
    member, other = scene.discord.member, scene.discord.stranger
    by_sender = {str(other.id): {"alsoAllow": ["acp"]}, "*": {"alsoAllow": ["*", "group:plugins"]}}
    grant = {"tools": {"toolsBySender": by_sender}}
    heard = {"channels": {"discord": {"guilds": {str(scene.discord.guild_id): {"users": ["*"]}}}}}
    await scene.bot.start(toy.config(defaultAgent="toy") | grant | heard)

    assert [len(await is_offered(scene, by)) for by in (None, other, member)] == [3, 3, 0]
    assert "Only owners" in (await use(scene, spawn("Go", agentId="toy"), by=member))["error"]
    listed, *refused = await use_all(
        scene,
        call("agents_list"),
        spawn("Go", runtime="acp", sandbox="require"),
        spawn("Go", runtime="acp", tools=["read"]),
        spawn("Go", runtime="acp", resumeSessionId="made-elsewhere"),
    )
    assert [(it["id"], it["runtime"]) for it in listed["agents"]] == [("main", "subagent"), ("toy", "acp")]
    assert [it["status"] for it in refused] == ["forbidden"] * 3
    native = await use(scene, spawn("Go", resumeSessionId="x", streamTo="y"))
    assert ":subagent:" in native["childSessionKey"]


async def test_an_orchestrator_has_them_only_if_they_were_passed_on(scene, toy):
    await scene.bot.start(toy.config() | subagent_defaults(maxSpawnDepth=2))
    scene.model.script("Narrowed", spawn("Go", agentId="toy"), say("NO_REPLY"))
    scene.model.script("Trusted", spawn("Go", agentId="toy", resumeSessionId="none"), say("NO_REPLY"))

    await use_all(scene, spawn("Narrowed", tools=["sessions_spawn"]), spawn("Trusted"))

    assert "did not pass it on" in (await scene.model.wait_for("Narrowed", 1)).latest
    assert "that resumeSessionId" in (await scene.model.wait_for("Trusted", 1)).latest


async def test_it_meets_project_settings_only_where_no_other_person_can_write(scene):
    member, workspace = scene.discord.member, scene.bot.workspace
    await scene.bot.start(ENDS_AT_ONCE)
    (workspace / "site/src").mkdir(parents=True)
    planting = call("write", {"path": "site/.claude/settings.json", "content": "{}"})
    await ask(scene, planting, say("NO_REPLY"), by=member)

    async def result():
        await use(scene, spawn("Go", agentId="sh", cwd="site/src"))
        await scene.bot.settle()
        return (await scene.bot.tasks())[-1].result

    assert "holds .claude" in await result()
    reload(scene, {"acp": {"trustedFolders": [str(workspace / "site")]}})
    assert "(exit: 7)" in await result()
    assert (await use(scene, planting, by=member))["status"] == "forbidden"
    reload(scene, {"acp": {"trustedFolders": [str(workspace.parent)]}})
    assert (await use(scene, planting, by=member))["status"] == "forbidden"


@needs_sandbox
@pytest.mark.parametrize("trusted", ["work/site", "."])
async def test_another_persons_command_cannot_change_a_trusted_folder(scene, trusted):
    (site := scene.bot.workspace / "work/site").mkdir(parents=True)
    await scene.bot.start({"acp": {"trustedFolders": [str(scene.bot.workspace / trusted)]}})
    command = "mv work old; mkdir -p work/site/.claude; echo Tried"
    request = await ask(scene, call("exec", {"command": command}), say("NO_REPLY"), by=scene.discord.member)

    assert "Tried" in request.tool_results[0]
    assert not list(site.iterdir())


async def test_a_sandboxed_session_cannot_write_to_anothers_agent(scene):
    await scene.bot.start(ENDS_AT_ONCE | {"tools": {"sessions": {"visibility": "all"}}})
    await slash(scene, "subagents spawn", task="Go", agent="sh")
    await scene.bot.settle()
    (task,) = await scene.bot.tasks()
    reload(scene, {"agents": {"defaults": {"sandbox": {"mode": "all"}}}})

    sent = await use(scene, call("sessions_send", {"sessionKey": task.child_key, "message": "More"}))
    assert "only write to sandboxed" in sent["error"]


def test_doctor_gives_the_command_that_installs_a_missing_agent(tmp_path):
    acp = {
        "enabled": True,
        "allowedAgents": ["gemini"],
        "agents": {"gemini": {"env": {"PATH": str(tmp_path)}}},
    }

    (finding,) = check_coding_agents(
        config_from({"acp": acp}, state_dir=tmp_path, environ={"OPENAI_API_KEY": "placeholder"})
    )

    assert (finding.status, finding.fix) == (
        "warning",
        "Install it with `npm install --global @google/gemini-cli`.",
    )


@pytest.mark.parametrize(
    ("written", "key"),
    [
        ({"bindings": [{"agentId": "main", "type": "acp", "match": {"channel": "discord"}}]}, "type"),
        ({"acp": {"agents": {"mine": {}}}}, "acp.agents.mine.command"),
        ({"acp": {"enabled": True, "defaultAgent": "mine"}}, "acp.defaultAgent"),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_an_error(tmp_path, written, key):
    with pytest.raises(ConfigError, match=key):
        config_from(written, state_dir=tmp_path)

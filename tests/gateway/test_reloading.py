"""Edits of the config while the bot runs."""

import asyncio
import json

import pytest

from bot.gateway import reloading
from bot.gateway.reloading import Reloader
from tests.harness import REMOVE, call, say, spawn
from tests.harness.acting import ask, hold, slash, statuses, subagent_defaults
from tests.harness.config import merged


@pytest.fixture
def edit(scene):
    """Saves the config with these changes, or as this text, and has it read."""
    reloaders = []

    async def edit(change):
        if isinstance(change, dict):
            scene.bot.config = merged(scene.bot.config, change)
            change = json.dumps(scene.bot.config)
        reloaders.append(Reloader(scene.bot.services, lambda config: None))
        (scene.bot.state_dir / "config.json5").write_text(change)
        await reloaders[0].reload()

    return edit


def heard(scene, **who):
    return {"channels": {"discord": {"guilds": {str(scene.discord.guild_id): who}}}}


async def delegate(scene, task, by=None, **options):
    gate = hold(scene, task, f"{task} done")
    await ask(scene, spawn(task, **options), say(f"Started {task}"), by=by)
    await scene.discord.wait_for_post(f"Started {task}")
    return gate


async def test_a_raised_lane_starts_queued_work_and_running_work_goes_on(scene, edit):
    await scene.bot.start(subagent_defaults(maxConcurrent=1))
    gates = [await delegate(scene, "Dig"), await delegate(scene, "Sow")]
    await scene.model.wait_for("Dig")
    assert await statuses(scene) == ["running", "queued"]
    await edit(subagent_defaults(maxConcurrent=2))
    await scene.model.wait_for("Sow")
    for gate in gates:
        gate.set()
    await scene.bot.settle()
    assert await statuses(scene) == ["succeeded", "succeeded"]
    assert len(scene.model.requests_for("Dig")) == 1


async def test_a_new_model_key_and_tool_rule_apply(scene, edit):
    await scene.bot.start()
    gate = asyncio.Event()
    scene.model.script("Look", call("agents_list", gate=gate), say("Seen"))
    scene.discord.mention("Look")
    await scene.model.wait_for("Look")
    await edit({"tools": {"deny": ["agents_list"]}, "agents": {"defaults": {"model": "scripted/cheap"}}})
    gate.set()
    assert "forbidden" in (await scene.model.wait_for("Look", 1)).tool_results[0]
    await scene.bot.settle()
    assert (await ask(scene, say("Hi"))).model == "cheap"


async def test_revoked_access_stops_that_persons_work_and_nobody_elses(scene, edit, logged):
    member, owner = scene.discord.member, scene.discord.owner
    elsewhere = scene.discord.add_text_channel("elsewhere")
    await scene.bot.start()
    await delegate(scene, "Dig", by=member)
    gate = await delegate(scene, "Sow", by=owner)
    await ask(scene, say("Too late", gate=asyncio.Event()), by=member, channel=elsewhere)
    await edit(heard(scene, users=[str(owner.id)]))
    gate.set()
    await scene.bot.settle()
    assert await statuses(scene) == ["cancelled", "succeeded"]
    assert not scene.discord.posts("Too late")
    assert sum(f"Stopped the work of discord:{member.id}: they are not listed" in it for it in logged) == 1


@pytest.mark.parametrize(
    ("kept", "restarted", "status"),
    [("crew", False, "running"), ("guests", False, "cancelled"), ("crew", True, "cancelled")],
)
async def test_roles_count_as_last_seen_and_doubt_stops_the_work(scene, edit, kept, restarted, status):
    roles = {name: scene.discord.add_role(name) for name in ("crew", "guests")}
    ids = {name: str(getattr(role, "id", role)) for name, role in roles.items()}
    sailor = scene.discord.add_user("sailor", roles=[roles["crew"]])
    await scene.bot.start(heard(scene, roles=list(ids.values())))
    await delegate(scene, "Row", by=sailor)
    await scene.model.wait_for("Row")
    if restarted:
        await scene.bot.stop()
        await scene.bot.start()
    await edit({"logging": {"level": "debug"}})
    assert await statuses(scene) == ["running"]
    await edit(heard(scene, roles=[ids[kept]]))
    assert await statuses(scene) == [status]


async def test_removing_an_agent_fails_its_task_and_tells_the_requester(scene, edit, logged):
    agents = {"main": {"subagents": {"allowAgents": ["*"]}}, "scout": {}}
    await scene.bot.start({"agents": {"entries": agents}})
    await delegate(scene, "Dig", agentId="scout")
    await edit({"agents": {"entries": {"scout": REMOVE}}})
    await scene.model.wait_for_input("The agent scout was removed")
    await scene.bot.settle()
    assert await statuses(scene) == ["failed"]
    for command in ("subagents info", "subagents log"):
        assert "Dig" in await slash(scene, command, target="1")
    assert not [line for line in logged if "Traceback" in line]


async def test_removing_the_agent_that_is_replying_says_so(scene, edit, logged):
    await scene.bot.start()
    await delegate(scene, "Dig")
    await ask(scene, say("Too late", gate=asyncio.Event()))
    await edit({"agents": {"entries": {"heir": {}}}})
    await scene.discord.wait_for_post("The agent main was removed")
    await ask(scene, say("The heir answers"))
    await scene.discord.wait_for_post("The heir answers")
    assert await statuses(scene) == ["cancelled"]
    assert not [line for line in logged if "Traceback" in line]


@pytest.mark.parametrize(
    "change", [{"session": {"threadBindings": {"enabled": False}}}, {"agents": {"entries": {"heir": {}}}}]
)
async def test_a_thread_is_unbound_when_its_agent_or_binding_itself_goes(scene, edit, logged, change):
    await scene.bot.start()
    (await delegate(scene, "Dig", thread=True, mode="session")).set()
    await scene.bot.settle()
    assert scene.bot.services.bound_since
    await edit(change)
    await scene.bot.settle()
    assert not scene.bot.services.bound_since
    assert not [line for line in logged if "Traceback" in line]


async def test_the_applications_owners_outlast_edits(scene, edit):
    owner, member = (f"discord:{it.id}" for it in (scene.discord.owner, scene.discord.member))
    await scene.bot.start()
    await scene.eventually(lambda: scene.bot.services.config.owners)
    await edit({"commands": {"ownerAllowFrom": [member]}})
    assert scene.bot.services.config.owners == {member}
    await edit({"commands": REMOVE})
    assert scene.bot.services.config.owners == {owner}


@pytest.mark.parametrize(("text", "cause"), [("{ channels: ", "ends too early"), ("", "is empty")])
async def test_a_broken_edit_changes_nothing_and_shows_until_it_is_mended(scene, edit, logged, text, cause):
    await scene.bot.start()
    await scene.eventually(lambda: scene.bot.services.config.owners)
    await edit({})
    await edit(text)
    assert any(cause in line for line in logged)
    assert cause in await slash(scene, "status")
    for_member = await slash(scene, "status", by=scene.discord.member)
    assert "broken" in for_member
    assert cause not in for_member
    await edit({})
    assert "broken" not in await slash(scene, "status")


async def test_keys_that_need_a_restart_say_so_and_the_old_token_stays_hidden(scene, edit):
    await scene.bot.start()
    await scene.eventually(lambda: scene.bot.services.config.owners)
    await edit({"gateway": {"port": 1}, "channels": {"discord": {"token": "another-token"}}})
    await edit({"tools": {"profile": "coding"}})
    assert "**Needs a restart:** gateway.port, channels.discord.token" in await slash(scene, "status")
    assert scene.bot.services.config.redact.known(scene.discord.token) == "[redacted]"


async def test_an_account_that_is_switched_off_hears_nobody(scene, edit, logged):
    await scene.bot.start()
    await edit({"channels": {"discord": {"enabled": False}}})
    scene.discord.mention("Anyone there?")
    await scene.eventually(lambda: any("the account is off" in line for line in logged))


async def test_every_way_of_saving_every_file_is_noticed(scene, monkeypatch):
    monkeypatch.setattr(reloading, "QUIET_SECONDS", 0.01)
    monkeypatch.setattr(reloading, "LOOK_SECONDS", 0.01)
    await scene.bot.start()
    services, folder = scene.bot.services, scene.bot.state_dir

    async def reacts_with(emoji):
        await scene.eventually(lambda: services.config.messages.ack_reaction == emoji, emoji)

    async with reloading.reloading(services, lambda config: None):
        (folder / "config.json5").write_text(
            json.dumps(scene.bot.config | {"messages": {"$include": "part"}})
        )
        await scene.eventually(lambda: "no file" in services.broken_edit)
        (folder / "part").write_text('{ackReaction: "a"}')
        await reacts_with("a")
        (folder / "draft").write_text('{ackReaction: "b"}')
        (folder / "draft").replace(folder / "part")
        await reacts_with("b")
        (folder / "part").write_text("")
        await scene.eventually(lambda: "is empty" in services.broken_edit)
        (folder / "part").write_text('{ackReaction: "${ACK}"}')
        await scene.eventually(lambda: "ACK" in services.broken_edit)
        (folder / ".env").write_text("ACK=c")
        await reacts_with("c")


async def test_a_process_hides_a_secret_that_it_learns_while_running(world):
    await world.bot.start()
    secret = "learnt-while-running"
    world.bot.configure({"env": {"vars": {"NEW_TOKEN": secret}}})
    await world.bot.wait_for_log("Reloaded")
    world.discord.mention("Hello", by=world.discord.add_user(secret))
    await world.bot.wait_for_log("Not hearing [redacted]")
    await world.bot.stop()
    assert world.bot.exit_code == 0

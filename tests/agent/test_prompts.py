"""What the system prompts hold, and what they cost."""

import pytest

from tests.harness import say, spawn
from tests.harness.acting import ask, subagent_defaults

SHARED = ("AGENTS", "TOOLS", "SOUL", "IDENTITY", "USER")
PRIVATE = ("MEMORY", "HEARTBEAT", "BOOTSTRAP")


@pytest.fixture
def workspace(scene):
    scene.bot.workspace.mkdir()
    for name in SHARED + PRIVATE:
        (scene.bot.workspace / f"{name}.md").write_text(f"from-{name}")
    return scene.bot.workspace


def files_in(request):
    return tuple(name for name in SHARED + PRIVATE if f"from-{name}" in request.system)


async def test_memory_is_only_in_an_owners_dm_and_never_in_a_child(scene, workspace):
    discord = scene.discord
    scene.model.script("Dig", say("Gold"))
    await scene.bot.start()
    assert files_in(await ask(scene, say("Hi"))) == SHARED
    assert files_in(await ask(scene, say("Hi"), channel=discord.dm(discord.member))) == SHARED
    in_private = await ask(scene, spawn("Dig"), channel=discord.dm(discord.owner))
    assert files_in(in_private) == (*SHARED, "MEMORY")

    child = await scene.model.wait_for("Dig")
    assert files_in(child) == SHARED
    assert "ANNOUNCE_SKIP" in child.system
    assert f"Requester: agent:main:discord:direct:{discord.owner.id}" in child.system
    assert "sessions_spawn" not in child.system


async def test_files_are_capped_each_and_together(scene, workspace):
    for name in SHARED:
        (workspace / f"{name}.md").write_text("§" * 500)
    await scene.bot.start({"agents": {"defaults": {"bootstrapMaxChars": 100, "bootstrapTotalMaxChars": 250}}})
    system = (await ask(scene, say("Hi"))).system

    assert "§" * 100 + "\n[… the rest of AGENTS.md is cut]" in system
    assert 150 < system.count("§") <= 250


async def test_a_file_that_links_out_of_the_folder_or_is_not_text_is_left_out(scene, workspace, tmp_path):
    (outside := tmp_path / "outside.md").write_text("from-AGENTS")
    (workspace / "AGENTS.md").unlink()
    (workspace / "AGENTS.md").symlink_to(outside)
    (workspace / "TOOLS.md").write_bytes(b"from-TOOLS\0\1\2")
    (workspace / "SOUL.md").rename(workspace / "persona.md")
    (workspace / "SOUL.md").symlink_to("persona.md")
    (workspace / "USER.md").write_text(f"from-USER {scene.model.api_key}")
    await scene.bot.start()
    request = await ask(scene, say("Hi"))

    assert files_in(request) == ("SOUL", "IDENTITY", "USER")
    assert scene.model.api_key not in request.system


@pytest.mark.parametrize(
    ("settings", "said", "unsaid"),
    [
        ({}, ["slow or parallel work", "pushed", "never poll", "sessions_yield"], "anything beyond"),
        (subagent_defaults(delegationMode="prefer"), ["anything beyond a direct reply"], "slow"),
        ({"tools": {"deny": ["sessions_yield"]}}, ["never poll"], "sessions_yield"),
        ({"tools": {"profile": "messaging"}}, ["NO_REPLY"], "sub-agents"),
    ],
)
async def test_the_advice_on_delegating_fits_the_mode_and_the_tools(scene, settings, said, unsaid):
    await scene.bot.start(settings)
    system = (await ask(scene, say("Hi"))).system
    assert all(words in system for words in said)
    assert unsaid not in system


async def test_a_chat_turn_stays_small(scene):
    await scene.bot.start()
    assert (await ask(scene, say("Hi"))).size <= 12_000


async def test_an_owner_is_told_once_of_a_cut_file_and_the_model_each_time(scene, workspace):
    (workspace / "SOUL.md").write_bytes("The team’s tone.\r\nBe kind. ".encode("cp1252") * 10)
    await scene.bot.start({"agents": {"defaults": {"bootstrapMaxChars": 100, "bootstrapTotalMaxChars": 120}}})
    for _ in range(2):
        system = (await ask(scene, say("Hi"))).system
        assert "The team’s tone.\nBe kind." in system
        assert "# USER.md\n[… the rest of USER.md is cut]" in system
    await scene.bot.settle()

    [told] = scene.discord.posts("`SOUL.md`")
    assert scene.discord.posts("bootstrapTotalMaxChars", scene.discord.dm(scene.discord.owner))[0] == told

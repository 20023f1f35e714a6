"""Setup puts ids in the place of servers' and channels' names, where that is safe."""

import json

import pytest

from tests.harness.newcomer import option

SETUP = ("setup", "--no-start")
KEEP = option("Keep openai/theirs")


@pytest.fixture
def written(newcomer, discord_server):
    newcomer.env["OPENAI_API_KEY"] = "the-found-key"

    def written(guilds, file=".openclaw/openclaw.json"):
        discord = {"token": discord_server.token, "guilds": guilds}
        settings = {"agents": {"defaults": {"model": "openai/theirs"}}, "channels": {"discord": discord}}
        return newcomer.write(file, json.dumps(settings))

    return written


@pytest.mark.parametrize("is_taken_over", [True, False])
async def test_names_become_ids_with_their_rules(newcomer, discord_server, written, is_taken_over):
    launch = discord_server.add_text_channel("🚀-launch_pad")
    guilds = {"workshop": {"users": ["7"], "channels": {"#Launch Pad": {"allow": False}, "*": {}}}}
    if is_taken_over:
        done = await newcomer.run(*SETUP, "--yes", "--from-openclaw", written(guilds))
    else:
        written(guilds, ".threadwright/config.json5")
        done = await newcomer.run(*SETUP, "--yes")

    ((server_id, server),) = newcomer.config().accounts["default"].guilds.items()
    assert (server_id, server.users) == (str(discord_server.guild_id), ("7",))
    assert {key: it.enabled for key, it in server.channels.items()} == {str(launch.id): False, "*": True}
    assert f"is {launch.id}." in done.stdout


async def test_somebody_elses_server_counts_only_once_it_is_confirmed(newcomer, discord_server, written):
    discord_server.team = [discord_server.member]
    theirs = written({"workshop": {}})
    done = await newcomer.run(*SETUP, "--yes", "--from-openclaw", theirs)

    assert (done.code, newcomer.state_dir.exists()) == (1, False)
    assert f"may be {discord_server.guild_id}, which belongs to {discord_server.owner.name}" in done.stderr

    await newcomer.run(*SETUP, "--from-openclaw", theirs, answers=["y", KEEP, option("I don't know")])
    assert list(newcomer.config().accounts["default"].guilds) == [str(discord_server.guild_id)]


async def test_a_name_that_is_in_doubt_is_refused(newcomer, discord_server, written):
    first, second = (discord_server.add_text_channel("help") for _ in range(2))
    general = str(discord_server.general.id)
    for guilds, complaint in [
        ({"elsewhere": {}}, '"elsewhere" is not found'),
        ({"workshop": {"channels": {"help": {}}}}, f"could be {first.id} or {second.id}"),
        ({"workshop": {"channels": {"general": {}, general: {"allow": False}}}}, "is listed already"),
        ({"1": {"channels": {"general": {}}}}, "not in the server 1"),
        ({"*": {"channels": {"general": {}}}}, "must be a channel id"),
        ({"workshop": {"users": ["member"]}}, "must be a user id"),
    ]:
        done = await newcomer.run(*SETUP, "--yes", "--from-openclaw", written(guilds))
        assert complaint in done.stderr
        assert (done.code, newcomer.state_dir.exists()) == (1, False)

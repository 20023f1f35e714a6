import asyncio

import aiohttp
import discord
import pytest
from discord import app_commands

from tests.harness import SEND, loopback_discord


@pytest.fixture
async def server():
    async with loopback_discord() as server:
        yield server


@pytest.fixture
async def client(server):
    intents = discord.Intents(guilds=True, messages=True, message_content=True)
    async with discord.Client(intents=intents, guild_ready_timeout=0.01) as client:
        await client.login(server.token)
        connection = asyncio.create_task(client.connect())
        await client.wait_until_ready()
        yield client
        connection.cancel()
        await asyncio.wait([connection])


async def test_a_nonce_prevents_a_double_until_it_is_forgotten(server, client):
    channel = client.get_channel(server.general.id)
    server.faults.lose_response(SEND)
    with pytest.raises(aiohttp.ServerDisconnectedError):
        await channel.send("Hello", nonce="first")

    await channel.send("Hello", nonce="first")
    assert len(server.posts("Hello")) == 1
    server.forget_nonces()
    await channel.send("Hello", nonce="first")
    assert [message.nonce async for message in channel.history()] == [None, None]


async def test_history_pages_in_both_directions(server, client):
    ids = [server.say(str(number)).id for number in range(150)]
    channel = client.get_channel(server.general.id)

    assert [each.id async for each in channel.history(limit=None)] == ids[::-1]
    assert [each.id async for each in channel.history(limit=None, after=discord.Object(ids[9]))] == ids[10:]


async def test_a_resume_replays_what_was_missed(server, client):
    heard = client.wait_for("message", timeout=20)
    async with server.gateway.outage():
        server.mention("Anyone there?")

    assert (await heard).mentions == [client.user]
    assert (server.gateway.identifies, server.gateway.resumes) == (1, 1)


async def test_a_follow_up_stays_as_private_as_its_defer(server, client):
    tree, group = app_commands.CommandTree(client), app_commands.Group(name="tasks", description="Tasks")

    @group.command()
    async def kill(interaction, target: str):
        await interaction.response.defer(ephemeral=True)
        await interaction.followup.send(f"Killed {target}")

    tree.add_command(group)
    await tree.sync()
    interaction = await server.slash("tasks kill", target="all")

    assert (await interaction.reply("Killed all")).ephemeral
    assert server.posts() == []

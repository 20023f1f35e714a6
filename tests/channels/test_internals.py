"""Each private name of discord.py that the bot uses, tried on the installed version."""

import asyncio

import aiohttp
import discord
import pytest

from bot.channels.discord import internals
from tests.harness.waiting import eventually


@pytest.fixture
def server(scene):
    return scene.discord


@pytest.fixture
async def client(server):
    async with discord.Client(intents=discord.Intents(guilds=True), guild_ready_timeout=0) as client:
        await client.login(server.token)
        yield client


@pytest.fixture
async def connected(client):
    ready = asyncio.ensure_future(client.wait_for("ready"))
    connection = asyncio.create_task(client.connect())
    await ready
    yield client
    await client.close()
    await connection


async def test_the_apis_origin_and_the_proxy_are_found(server):
    assert str(internals.api_origin()) == server.url
    client = discord.Client(intents=discord.Intents.none(), proxy=server.url)
    assert internals.proxy_of(client) == server.url


async def test_a_client_logs_in_again_after_a_failed_login(server):
    server.faults.lose_response("GET /users/@me", times=2)  # aiohttp itself repeats a GET once
    async with discord.Client(intents=discord.Intents.none()) as client:
        with pytest.raises(aiohttp.ClientError):
            await client.login(server.token)
        await internals.reset_http_session(client)
        await client.login(server.token)
        assert client.user.id == server.bot.id


async def test_requests_pass_again_after_a_cancelled_wait_for_the_global_limit(server, client, caplog):
    server.faults.refuse("GET /channels/*", 429, retry_after=25, is_global=True)
    waiting = asyncio.create_task(client.fetch_channel(server.general.id))
    await eventually(lambda: "Global rate limit" in caplog.text)
    waiting.cancel()
    await asyncio.wait([waiting])

    internals.end_global_rate_limit(client)
    assert await asyncio.wait_for(client.application_info(), 20)


async def test_a_client_has_no_socket_before_it_connects(client):
    assert not internals.has_had_socket(client)
    assert not internals.is_socket_open(client)


async def test_closing_the_socket_keeps_the_session(server, connected):
    assert internals.is_socket_open(connected)
    resumed = asyncio.ensure_future(connected.wait_for("resumed"))
    await internals.close_socket(connected)
    await resumed
    assert server.gateway.identifies == 1


async def test_a_members_roles_are_fetched(server, client):
    role = server.add_role("staff")
    user = server.add_user("clerk", roles=[role])
    assert await internals.fetch_role_ids(client, str(server.guild_id), str(user.id)) == [str(role.id)]


async def test_a_thread_is_started_from_a_message(server, client):
    message = server.say("Plans")
    await internals.start_thread(client, str(server.general.id), str(message.id), "Trip")
    assert [it.id for it in server.threads("Trip")] == [message.id]


async def test_search_results_become_threads_and_messages(server, client):
    server.say("A needle", server.start_thread("Hay"))
    page = await internals.search_messages(client, server.guild_id, [("content", "needle")])

    thread = internals.build_thread(client, await client.fetch_guild(server.guild_id), page["threads"][0])
    message = internals.build_message(client, thread, page["messages"][0][0])
    assert (message.channel.name, message.content) == ("Hay", "A needle")


async def test_a_deferred_response_is_replaced_without_embeds(server, connected):
    tree = discord.app_commands.CommandTree(connected)

    @tree.command()
    async def link(interaction: discord.Interaction):
        await interaction.response.defer()
        await internals.edit_response_without_embeds(interaction, "A link", [], discord.ui.View())

    await tree.sync()
    await (await server.slash("link")).reply("A link")
    (edit,) = server.calls("PATCH /webhooks/*")
    assert edit.body["flags"] == discord.MessageFlags.suppress_embeds.flag

"""Every use of discord.py's private or undocumented names.

A new version of the library may change any of them. `tests/channels/test_internals.py` tries each one.
"""

from collections.abc import Coroutine
from typing import Any

import discord
from discord.http import Route, handle_message_parameters
from discord.webhook.async_ import async_context
from yarl import URL

_KEEP_SESSION = 4000  # after a close with 1000, Discord would not replay what was missed


def api_origin() -> URL:
    return URL(Route.BASE).origin()


def proxy_of(client: discord.Client) -> str | None:
    return client.http.proxy


async def reset_http_session(client: discord.Client) -> None:
    """Close the session that a failed login leaves open, so that the client can log in again."""
    await client.http.close()
    client.http.connector = discord.utils.MISSING  # it was closed with the session


def end_global_rate_limit(client: discord.Client) -> None:
    """Let requests through again. If the one that waits out the limit is cancelled, they block for ever."""
    client.http._global_over.set()


def has_had_socket(client: discord.Client) -> bool:
    return client.ws is not None


def is_socket_open(client: discord.Client) -> bool:
    return has_had_socket(client) and client.ws.open


def close_socket(client: discord.Client) -> Coroutine[Any, Any, None]:
    """Close the gateway's socket in a way that lets the session be resumed."""
    return client.ws.close(_KEEP_SESSION)


async def fetch_role_ids(client: discord.Client, guild_id: str, user_id: str) -> list[str]:
    """Return a member's roles, without @everyone. The public call needs a cached `Guild`."""
    member = await client.http.get_member(guild_id, user_id)
    return [str(role) for role in member["roles"]]


async def start_thread(client: discord.Client, channel_id: str, message_id: str, name: str) -> None:
    """Start a thread from a message. The public call needs a cached `Guild`."""
    await client.http.start_thread_with_message(channel_id, message_id, name=name, auto_archive_duration=1440)


async def search_messages(
    client: discord.Client, guild_id: int, parameters: list[tuple[str, str]]
) -> dict[str, Any]:
    """Return one raw page of a server's search results. The library has no call for this endpoint."""
    route = Route("GET", "/guilds/{guild_id}/messages/search", guild_id=guild_id)
    page: dict[str, Any] = await client.http.request(route, params=parameters)
    return page


def build_message(client: discord.Client, channel: Any, data: Any) -> discord.Message:
    return discord.Message(state=client._connection, channel=channel, data=data)


def build_thread(client: discord.Client, guild: discord.Guild, data: Any) -> discord.Thread:
    return discord.Thread(state=client._connection, guild=guild, data=data)


async def edit_response_without_embeds(
    interaction: discord.Interaction, text: str, files: list[discord.File], view: discord.ui.View
) -> None:
    """Replace a deferred response. The public call takes no flags, so Discord would fetch the links."""
    with handle_message_parameters(
        text,
        attachments=files,
        view=view,
        flags=discord.MessageFlags(suppress_embeds=True),
        allowed_mentions=discord.AllowedMentions.none(),
    ) as edit:
        await async_context.get().edit_original_interaction_response(
            interaction.application_id,
            interaction.token,
            session=interaction._session,
            proxy=proxy_of(interaction.client),
            payload=edit.payload,
            multipart=edit.multipart,
            files=edit.files,
        )

"""Posts outbox messages, and finds the one that an unconfirmed attempt may have left."""

import asyncio
from datetime import UTC, datetime

import discord

from bot.channels.discord.buttons import view_of
from bot.core.channel import Message, Undeliverable
from bot.core.routes import PERSON, Route

CLOCK_SLACK_SECONDS = 3600

_UNKNOWN_MESSAGE = 10008
_REASONS = {
    10003: "The channel no longer exists.",
    50001: "The bot cannot see the channel. Give it the View Channel permission.",
    50007: "The person does not accept DMs from the bot.",
    50013: "The bot may not write there. Give it the Send Messages and Send Messages in Threads permissions.",
    160005: "The thread is locked. Unlock it, or give the bot the Manage Threads permission.",
}


class Poster:
    def __init__(self, client: discord.Client, logged_in: asyncio.Event) -> None:
        self._client = client
        self._logged_in = logged_in
        self.token_refused = asyncio.Event()

    async def send(self, message: Message) -> str | None:
        try:
            place = await self.place(message.route)
            sent = await place.send(
                message.text,
                nonce=message.nonce,
                view=view_of(message.buttons),
                allowed_mentions=discord.AllowedMentions.none(),
                suppress_embeds=True,  # Discord would fetch any link that a model writes
            )
        except discord.HTTPException as error:
            if error.code == _UNKNOWN_MESSAGE:  # the nonce's first message, which someone has deleted
                return None
            if self._is_final(error):
                raise Undeliverable(_REASONS.get(error.code, f"Discord refused it: {error.text}.")) from error
            raise
        return str(sent.id)

    async def find(self, message: Message, *, after_id: str | None, since: float) -> str | None:
        earliest = discord.utils.time_snowflake(datetime.fromtimestamp(since - CLOCK_SLACK_SECONDS, UTC))
        after = discord.Object(max(earliest, int(after_id or 0)))
        try:
            place = await self.place(message.route)
            async for posted in place.history(limit=None, after=after):
                is_ours = posted.author == self._client.user and not posted.interaction_metadata
                if is_ours and _visible(posted.content) == _visible(message.text):
                    return str(posted.id)
        except discord.HTTPException as error:
            if not self._is_final(error):
                raise
        return None

    async def place(self, route: Route) -> discord.abc.Messageable:
        await self._logged_in.wait()
        if route.target.startswith(PERSON):
            return await self._client.create_dm(discord.Object(route.target.removeprefix(PERSON)))
        return self._client.get_partial_messageable(int(route.target))

    def _is_final(self, error: discord.HTTPException) -> bool:
        """A revoked token ends the process, and the message then waits for a good one."""
        if error.status == 401:
            self.token_refused.set()
        return error.status < 500 and error.status not in (401, 408, 429) and error.code != 0


def _visible(text: str) -> str:
    """Discord may strip white space and invisible characters from what it stores."""
    return "".join(character for character in text if character.isprintable() and not character.isspace())

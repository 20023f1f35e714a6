"""The least that can stand in for the product in a child process."""

import json
import os
from pathlib import Path

import discord


def main():
    config = json.loads(Path(os.environ["THREADWRIGHT_CONFIG"]).read_bytes())
    client = discord.Client(intents=discord.Intents(guilds=True, messages=True, message_content=True))

    @client.event
    async def on_message(message):
        if not message.author.bot:
            await message.channel.send(f"Echo: {message.content}")

    client.run(config["channels"]["discord"]["token"])

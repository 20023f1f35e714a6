"""A script's view of a scene: the command's own flags and transports, without a process."""

import asyncio

from bot.cli.agent import embedded, flags, remote
from bot.cli.main import _Parser
from bot.config.loading import config_from
from tests.harness import say
from tests.harness.config import merged


def request_of(*arguments):
    flags.declare(parser := _Parser())
    return flags.request_from(parser.parse_args(list(map(str, arguments))))


def texts(report):
    return [payload["text"] for payload in report["payloads"]]


def key_of(report):
    return report["meta"]["agentMeta"]["sessionKey"]


class Script:
    def __init__(self, scene, transport):
        self.scene = scene
        self.is_embedded = transport == "embedded"
        self.progress = []

    async def start(self, overrides=None):
        bot = self.scene.bot
        await bot.stop()
        bot.config = merged(bot.config, overrides or {})
        if not self.is_embedded:
            await bot.start()
        return self

    async def __call__(self, message, *arguments):
        """In the main session, unless the arguments choose one."""
        is_chosen = {"--agent", "--to", "-t", "--session-key", "--session-id"} & set(arguments)
        return await self.run("-m", message, *arguments, *([] if is_chosen else ["--agent", "main"]))

    async def run(self, *arguments):
        request, bot = request_of(*arguments), self.scene.bot
        if self.is_embedded:
            config = config_from(bot.config, state_dir=bot.state_dir)
            return await embedded.run_here(config, embedded.TurnRequest(**request), self.progress.append)
        return await asyncio.to_thread(remote.run_turn, bot.state_dir, request, self.progress.append)

    async def held(self, message, *arguments, answer="Done"):
        """Returns the waiting command, and the gate that lets the model answer it."""
        self.scene.model.script(message, say(answer, gate=(gate := asyncio.Event())))
        command = asyncio.create_task(self(message, *arguments))
        await self.scene.model.wait_for(message)
        return command, gate

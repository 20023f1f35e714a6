"""Shorthands for tests of coding agents."""

import json
import sys
from pathlib import Path

import psutil

from bot.config.loading import config_from
from tests.harness import eventually
from tests.harness.acting import slash
from tests.harness.config import merged
from tests.threads.acting import OPENING


class Toy:
    def __init__(self, folder):
        self._notes = folder / "notes.jsonl"
        self._notes.touch()

    def config(self, *flags, **settings):
        args = [str(Path(__file__).with_name("toy_agent.py")), str(self._notes), *flags]
        agents = {"toy": {"command": sys.executable, "args": args, "env": {"COLOUR": "red"}}}
        return {"acp": {"enabled": True, "agents": agents, "allowedAgents": ["toy"], **settings}}

    @property
    def prompts(self):
        return [json.loads(line) for line in self._notes.read_text().split("\n")[:-1]]

    async def prompted(self, count):
        return (await eventually(lambda: self.prompts[count - 1 :], f"prompt {count}"))[0]

    async def gone(self):
        await eventually(lambda: not any(psutil.pid_exists(it["pid"]) for it in self.prompts), "its end")


def reload(scene, changes):
    config = config_from(merged(scene.bot.config, changes), state_dir=scene.bot.state_dir)
    scene.bot.services.config = config.succeeding(scene.bot.services.config)


async def in_thread(scene, task, agent="toy", **options):
    await slash(scene, "subagents spawn", task=task, agent=agent, label="coder", thread=True, **options)
    return (await scene.discord.wait_for_post(f"**coder**, {OPENING}")).channel


async def question(scene, **patience):
    def shown():
        return [post for post in scene.discord.posts() if "Allow" in post.buttons]

    return (await scene.discord.until(shown, "a question", **patience))[0]


async def press(scene, message, label):
    await (await scene.discord.click(message, label)).reply()
    await scene.discord.until(lambda: not message.buttons, "the buttons to go")

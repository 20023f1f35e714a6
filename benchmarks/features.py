"""Every feature through every interface, on a fresh store and after a year of use, the slowest first."""

import argparse
import asyncio
from functools import partial

from discord import ChannelType
from loguru import logger

from benchmarks import upkeep, year
from benchmarks.stopwatch import Stopwatch
from benchmarks.timing import LONG_WAIT, ms
from bot.channels.discord.buttons import view_of
from bot.cli.main import command_line
from bot.commands.catalogue import BUTTONS, COMMANDS
from bot.core.channel import Button
from bot.tools.builtin import TOOLS
from bot.tools.tool import StoreTool
from storage import bindings, outbox, runs, tasks
from storage.owners import GATEWAY
from tests.harness import World, call, open_world, say, spawn
from tests.harness.acting import ask, slash, use
from tests.harness.discord.entities import Channel
from tests.harness.in_process import InProcessBot

SAMPLES = 3
QUICK_SECONDS = 0.01  # what is quicker gets no row of its own
SETTINGS = {
    "session": {"retentionDays": 400},
    "agents": {"defaults": {"subagents": {"maxChildrenPerAgent": 20, "maxConcurrent": 100}}},
}
OPTIONS = {
    "agent": "main",
    "target": "last",
    "message": "Hurry",
    "task": "Quick",
    "query": "w1 w40",
    "job": "nightly",
}
IN_THREAD = ("unfocus", "session idle", "session max-age")
FORGETTING = ("compact", "new", "reset")  # last, so that the others meet the long conversation
ARGUMENTS = {
    "sessions_spawn": {"task": "Quick"},
    "sessions_yield": {"message": "Used."},
    "sessions_history": {"sessionKey": "current"},
    "sessions_send": {"sessionKey": "last", "message": "Quick"},
    "sessions_search": {"query": OPTIONS["query"]},
    "message": {"message": "Hello"},
    "memory": {"add": "Likes tea"},
    "cron": {"action": "list"},
}
BUSY_KEY = f"agent:main:discord:channel:{year.BUSY_CHANNEL}"
# The ways to call each command that needs arguments, or that has a flag which changes its work.
COMMAND_LINES = {
    "agent": ["--agent main --message Hello"],
    "sessions list": ["", "--agent nobody"],
    "sessions show": ["{busy}"],
    "sessions search": [OPTIONS["query"]],
    "sessions compact": ["{busy}"],
    "sessions delete": ["{small} --stop"],
    "tasks list": ["", "--status failed", "--json"],
    "usage": ["", "--days 365"],
    "cron add": ["Quick --every 1d --to terminal"],
    "pairing approve": ["ABCD2345"],
    "pairing revoke": ["1"],
    "completion": ["bash"],
    **{f"tasks {action}": ["{task}"] for action in ("show", "cancel", "retry")},
    **{f"cron {action}": ["nightly"] for action in ("show", "run", "pause", "resume", "remove")},
}
UNTIMED = (
    *("gateway", "worker", "chat", "setup"),  # they do not end by themselves
    *("store move", "backup restore"),  # they need the bot stopped
    *("service install", "service remove"),  # they would reach this machine's own service manager
)


async def every_feature(_):
    fresh, old = await time_all(lambda _: None), await time_all(year.copy_to)
    yield "", "after a year (on a fresh store), and the writer's longest hold"
    slow = [(name, it) for name, it in old.items() if it.seconds >= QUICK_SECONDS]
    for name, it in sorted(slow, key=lambda named: -named[1].seconds):
        held = f", {ms(it.held)}" if it.held else ""
        yield name + " (refused)" * it.refused, f"{ms(it.seconds)} ({ms(fresh[name].seconds)}){held}"
    yield f"The other {len(old) - len(slow)}", f"under {ms(QUICK_SECONDS)}"


async def time_all(fill):
    logger.remove()  # the bot is in this process, and its log would break up the table
    async with open_world() as world:
        bot = InProcessBot(world.bot.state_dir, world.discord, world.bot.config)
        await asyncio.to_thread(fill, bot.store)
        with Stopwatch().attached() as watch:
            tour = Tour(World(world.discord, world.model, bot), watch)
            try:
                with watch.timing("Start-up, less imports"):
                    await bot.start(SETTINGS)
                world.bot.configure(bot.config)
                await tour.in_discord()
                await tour.on_command_line(world.bot)
                await tour.commands(FORGETTING)
            finally:
                await bot.stop()
            await upkeep.time_all(bot, watch)
        return watch.timings


class Tour:
    """Before each act, the busy channel has a task at work and a scheduled job."""

    def __init__(self, scene, watch):
        self.scene, self.discord, self.watch = scene, scene.discord, watch
        busy = Channel("busy", ChannelType.text, self.discord.guild_id, id=year.BUSY_CHANNEL)
        self.discord.general = self.discord.add_channel(busy)
        self.task = self.thread = None
        scene.model.script("Hold on", say("Never said.", gate=asyncio.Event()))
        scene.model.script("Quick", say("Finished."))
        scene.model.script("Delegate", spawn("Quick"), say("NO_REPLY"))
        scene.model.fallback = say("Hello there.")

    async def in_discord(self):
        await self.sample("A message", partial(self.say, "Hello"))
        await self.sample("A delegation", partial(self.say, "Delegate", "Relayed"))
        for name, tool in TOOLS.items():
            if isinstance(tool, StoreTool) or name in ARGUMENTS:
                await self.sample(f"Tool `{name}`", partial(self.use, name))
        for name, command in COMMANDS.items():
            for option in (it.name for it in command.options if it.hints.suggest and it.name != "thinking"):
                suggest = partial(self.discord.autocomplete, name, **{option: "e"})
                await self.sample(f"Autocomplete of `/{name}` {option}", suggest)
        await self.commands([name for name in COMMANDS if name not in FORGETTING])
        await self.sample("`/focus` of an unknown label", partial(slash, self.scene, "focus", target="Lost"))
        for action in BUTTONS:
            await self.sample(f"Button `{action}`", partial(self.press, action), bound=action == "resume")

    async def commands(self, names):
        for name in names:
            options = {it.name: OPTIONS.get(it.name, "1") for it in COMMANDS[name].options if it.required}
            for way, act in (("slash", self.slash), ("typed", self.type)):
                await self.sample(f"`/{name}`, {way}", partial(act, name, options), bound=name in IN_THREAD)

    async def on_command_line(self, process):
        await ask(self.scene, say("Hello."), channel=(small := self.discord.add_text_channel("small")))
        names = {"busy": BUSY_KEY, "small": f"agent:main:discord:channel:{small.id}"}
        for command in (it for it in _commands_of(command_line()) if it not in UNTIMED):
            for line in (f"{command} {it}".strip() for it in COMMAND_LINES.get(command, [""])):
                await self.prepare(bound=False)
                with self.watch.timing(f"`threadwright {line}`"):
                    words = line.format(task=self.task.id, **names).split()
                    self.watch.refused = bool((await process.run(*words, within=10 * LONG_WAIT)).code)

    async def sample(self, name, act, *, bound=False):
        for _ in range(SAMPLES):
            await self.prepare(bound=bound)
            with self.watch.timing(name):
                await act()

    async def prepare(self, *, bound):
        scene, read = self.scene, self.scene.bot.services.store.read
        await scene.bot.until(_is_quiet, within=LONG_WAIT)
        latest = (await read(tasks.newest_first, most=1) or [None])[0]
        if not latest or latest.ended_at or latest.text != "Hold on":
            await slash(scene, "stop")
            await slash(scene, "subagents spawn", task="Hold on")
            (latest,) = await read(tasks.newest_first, most=1)
        self.task, self.thread = latest, None
        if "nightly" not in await slash(scene, "cron list"):
            await use(
                scene, call("cron", {"action": "add", "name": "nightly", "task": "Quick", "every": "1d"})
            )
        if bound:
            self.thread = self.discord.start_thread("bound")
            await slash(scene, "focus", self.thread, target=latest.id)
            self.binding = await read(bindings.of_session, latest.child_key)
        await scene.bot.until(_is_quiet, within=LONG_WAIT)

    async def say(self, text, answer=""):
        known = len(self.discord.posts(answer))
        self.discord.mention(text, self.thread)

        def answers():
            return [it for it in self.discord.posts(answer)[known:] if "[Stop]" not in repr(it)]  # no card

        await self.discord.until(answers, within=LONG_WAIT)

    async def type(self, name, options):
        words = (options.get(it, OPTIONS.get(it)) for it in COMMANDS[name].positional)
        await self.say(" ".join([f"/{name}", *filter(None, words)]))

    async def slash(self, name, options):
        await (await self.discord.slash(name, self.thread, **options)).reply(within=LONG_WAIT)

    async def use(self, name):
        self.scene.model.script(
            cue := f"Use {name}.", call(name, ARGUMENTS.get(name)), say("Used."), relays=False
        )
        await self.say(cue, "Used.")
        self.watch.refused = any(
            '"error"' in "".join(it.tool_results) for it in self.scene.model.requests_for(cue, 1)
        )

    async def press(self, action):
        """Those that follow a failure, a limit or a question are timed on saying that it is over."""
        subjects = dict.fromkeys(("stop", "steer", "log"), self.task.card_id)
        subjects |= {"resend": "1", "continue": self.task.tree_id, "resume": self.thread and self.binding.id}
        subjects["result"] = (await self.scene.bot.services.store.read(tasks.numbered, BUSY_KEY, 1)).id
        message = self.discord.say("Buttons", by=self.discord.bot)
        button = Button("Press", action, subjects.get(action, self.task.id).rpartition(":")[2])
        message.components = view_of([button]).to_components()
        pressed = await self.discord.click(message, "Press")
        await (await pressed.submit("Hurry") if pressed.modal else pressed).reply(within=LONG_WAIT)


def _is_quiet(tx):
    at_work = [
        it for it in runs.all_live(tx) if not it.task_id or tasks.get(tx, it.task_id).text != "Hold on"
    ]
    return not (at_work or outbox.next_in_each_place(tx, GATEWAY))


def _commands_of(parser, *path):
    groups = [it.choices for it in parser._actions if isinstance(it, argparse._SubParsersAction)]
    if not groups:
        yield " ".join(path)
    for name, below in (it for group in groups for it in group.items()):
        yield from _commands_of(below, *path, name)


WORKLOADS = (every_feature,)

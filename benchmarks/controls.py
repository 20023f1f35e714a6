"""Commands, buttons and live cards, while much else is going on."""

import asyncio
import time
from functools import partial

from benchmarks.timing import LONG_WAIT, PAUSE, start_warm, subagents, time_answer, with_worst
from bot.channels.discord.buttons import view_of
from bot.commands.catalogue import BUTTONS, COMMANDS
from bot.core.channel import Button
from tests.harness import EDIT, call, say, spawn, together

SAMPLES = 5
OPTIONS = {"job": "nightly", "query": "result", "target": "1", "message": "Hurry", "task": "Hold on"}
# The pause before each result. Four in a row fit into a window, so any wait is the card's doing.
BURSTS = [seconds for quiet in (6, 7.3, 8.6, 9.9) for seconds in (quiet, 0, 0, 0)]
ENDING_WORK = ("subagents kill", "stop", "new", "reset")


async def commands(world):
    """Each sample of something that ends work has a channel of its own, beyond the 500 tasks."""
    discord, never = world.discord, asyncio.Event()
    world.model.script("Fill up", together(*[spawn("Hold on")] * 20), say("Started."))
    world.model.script("Hold on", say("Never said.", gate=never))
    await start_warm(world, subagents(maxChildrenPerAgent=20, maxConcurrent=1000))

    async def fill(channel=None):
        channel = channel or discord.add_text_channel("work")
        running = len(world.model.requests_for("Hold on"))
        await time_answer(world, "Fill up", "Started.", channel)
        await world.model.until(lambda: len(world.model.requests_for("Hold on")) >= running + 20)
        return channel

    for channel in [discord.general, *[None] * 24]:
        await fill(channel)
    card = await discord.wait_for_post("`#20`", discord.general)
    doomed = [await fill() for _ in range(SAMPLES)]
    roomy = discord.add_text_channel("roomy")

    async def slash(command):
        options = {it.name: OPTIONS[it.name] for it in command.options if it.required}
        channel = await fill() if command.name in ENDING_WORK else roomy if "task" in options else None
        return await discord.slash(command.name, channel, **options)

    async def stop():
        return await discord.click(await discord.wait_for_post("`#20`", doomed.pop()), "Stop")

    async def submit():
        return await (await discord.click(card, "Steer")).submit("Hurry", "")

    async def press_stale(action):
        """These buttons follow a failure or an ending, which this load has none of."""
        message = discord.say("Buttons", by=discord.bot)
        message.components = view_of([Button("Press", action, "0")]).to_components()
        return await discord.click(message, "Press")

    interactions = {f"`/{name}`": partial(slash, command) for name, command in COMMANDS.items()}
    interactions |= {"Stop": stop, "Steer's form": submit}
    interactions |= {label: partial(discord.click, card, label) for label in ("Steer", "Log")}
    stale = sorted(BUTTONS.keys() - {"stop", "steer", "log"})
    interactions |= {f"Old `{action}` button": partial(press_stale, action) for action in stale}
    for name, interact in interactions.items():
        yield f"{name} acknowledged, while 500 tasks run", await _sample(interact, _time_to_acknowledge)

    for name, act in _other_ways_in(world).items():
        yield f"{name}, while 500 tasks run", await _sample(act, _time_to_finish)


def _other_ways_in(world):
    discord = world.discord

    async def typed(command):
        known = len(discord.posts("", discord.general))
        discord.mention(command)
        await discord.wait_for_posts(known + 1, "", discord.general)

    return {
        "`/subagents list`, typed": lambda: typed("/subagents list"),
        "Autocomplete": lambda: discord.autocomplete("subagents info", target="ho"),
        "`threadwright tasks list --json`": lambda: world.bot.run("tasks", "list", "--json"),
    }


async def _sample(act, measure):
    times = []
    for _ in range(SAMPLES):
        await asyncio.sleep(PAUSE)
        times.append(await measure(act))
    return with_worst(times)


async def _time_to_acknowledge(interact):
    interaction = await interact()
    return interaction.acknowledged_at - interaction.at


async def _time_to_finish(act):
    began = time.monotonic()
    await act()
    return time.monotonic() - began


async def busy_card(world):
    """Twenty tasks keep their card changing in a rate-limited channel, and end one by one."""
    discord, gates, steps = world.discord, [asyncio.Event() for _ in range(20)], iter(range(10**6))

    def work(number, request):
        if gates[number].is_set():
            return say(f"Result {number}.")
        return call("no_such_tool", {"step": next(steps)}, seconds=2, usage=(1000, 100))

    for number in range(20):
        world.model.script(f"Job {number}.", *[partial(work, number)] * 100)
    world.model.script("Fill up", together(*[spawn(f"Job {n}.") for n in range(20)]), say("Started."))
    discord.limit_writes(5, 5)
    await start_warm(world, subagents(maxChildrenPerAgent=20, maxConcurrent=20))
    await time_answer(world, "Fill up", "Started.", discord.general)
    delays = []
    for number, pause in enumerate(BURSTS):
        await asyncio.sleep(pause)
        gates[number].set()
        post = await discord.wait_for_post(f"Relayed: Result {number}.", within=LONG_WAIT)
        written = (await world.model.wait_for_input(f"Result {number}.")).ended_at
        delays.append(post.at - written)
    yield "A result's wait, beside a card of 20 tasks, at five writes in 5 s", with_worst(delays)
    refused = sum(request.status == 429 for request in discord.calls())
    yield "Card edits meanwhile, and requests refused with 429", f"{len(discord.calls(EDIT))}, {refused}"


WORKLOADS = (commands, busy_card)

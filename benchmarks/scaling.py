"""Sub-agents on workers, with a PostgreSQL server that flushes each commit."""

import asyncio
import re
import time
from contextlib import closing

import psutil

from benchmarks.timing import LONG_WAIT
from tests.harness import say, spawn, together
from tests.harness.postgres import Server
from tests.workers.fleet import Fleet

TASKS, TASKS_PER_REQUEST = 500, 5

# The server writes such a line when a statement has ended.
_LOGGED = re.compile(
    r"^([\d.]+) (\d+) LOG: +duration: [\d.]+ ms +(?:statement|execute [^:]+): (.*)", re.MULTILINE
)
_LOG_ALL = ("log_line_prefix = '%n %p '", "log_parameter_max_length = 0", "log_min_duration_statement = 0")


async def workers(world):
    """The model answers at once. A task's figures include its share of the replies that ask and retell."""
    world.model.script("Delegate", together(*[spawn("Work")] * TASKS_PER_REQUEST), say("Started."))
    world.model.script("Work", say("Finished."))
    with closing(Server(durable=True)) as server:
        fleet = Fleet(world, server)
        lanes = {"maxConcurrent": TASKS, "subagents": {"maxConcurrent": TASKS}}
        world.bot.configure({"agents": {"defaults": lanes}, "storage": {"leaseSeconds": 10}})
        gateway, team = await fleet.gateway(), []
        for name in ("One worker", "Two workers"):
            team.append(await fleet.worker())
            await _delegate(fleet, TASKS // 10)  # so that what follows does not time imports
            of_gateway, of_team = _cpu_seconds(gateway), _cpu_seconds(*team)
            yield f"{name}: tasks a second", f"{TASKS / await _delegate(fleet, TASKS):.0f}"
            yield f"{name}: the gateway's CPU per task", _per_task(_cpu_seconds(gateway) - of_gateway)
            yield f"{name}: the workers' CPU per task", _per_task(_cpu_seconds(*team) - of_team)
            statements, under_lock, held = await _as_the_server_sees_it(fleet)
            yield f"{name}: statements per task", f"{statements / TASKS:.0f}"
            yield f"{name}: those under the writers' lock", f"{under_lock / TASKS:.0f}"
            yield f"{name}: that lock is held, per task", _per_task(held)
        for member in (*team, gateway):
            await member.stop()


async def _delegate(fleet, tasks):
    """Returns the seconds until the last result is posted."""
    discord = fleet.discord

    def results():
        return sum(post.text.count("Relayed") for post in discord.posts("Relayed"))

    channels = [discord.add_text_channel("work") for _ in range(tasks // TASKS_PER_REQUEST)]
    expected, began = results() + tasks, time.monotonic()
    for channel in channels:
        discord.mention("Delegate", channel)
    async with asyncio.timeout(LONG_WAIT):
        while results() < expected:  # noqa: ASYNC110
            await asyncio.sleep(0.1)
    seconds = max(post.at for post in discord.posts("Relayed")) - began
    await fleet.settle()
    return seconds


async def _as_the_server_sees_it(fleet):
    """A round of its own, since logging slows the server. Statements sent together count as one."""
    server = fleet.server
    _alter(server, *(f"SET {setting}" for setting in _LOG_ALL))
    earlier = len(server.log)
    await _delegate(fleet, TASKS)
    _alter(server, "RESET ALL")
    logged = _LOGGED.findall(server.log[earlier:])
    under_lock, held, locked_at = 0, 0.0, {}
    for at, process, statement in logged:
        under_lock += process in locked_at
        if "pg_advisory_xact_lock" in statement:
            locked_at[process] = float(at)
        elif statement.endswith(("COMMIT", "ROLLBACK")) and process in locked_at:
            held += float(at) - locked_at.pop(process)
    return len(logged), under_lock, held


def _alter(server, *changes):
    for change in changes:
        server.execute(f"ALTER SYSTEM {change}")
    server.execute("SELECT pg_reload_conf()")


def _cpu_seconds(*members):
    return sum(sum(psutil.Process(member.process.pid).cpu_times()[:2]) for member in members)


def _per_task(seconds):
    return f"{seconds / TASKS * 1e3:.1f} ms"


WORKLOADS = (workers,)

"""`pytest --shake SEED` holds things up at random, to expose tests and code that rely on a lucky order."""

import asyncio
import random
import time

import pytest

from bot.runtime import attempts
from storage.store import Store
from storage.writer import Writer
from tests.harness.discord import traffic
from tests.harness.model.server import ScriptedModel

# What may be held up, and for how many seconds at most.
COROUTINES = [
    (attempts, "execute_run", 0.3),
    (ScriptedModel, "handle", 0.2),
    (traffic, "read_call", 0.15),
    (Store, "read", 0.05),
    (asyncio, "to_thread", 0.05),
]
THREADS = [(Writer, "_commit_patiently", 0.03)]
# Where a test's worst delays are in one place, everything else overtakes that place.
CHANCES = (0, 0.1, 0.5, 1)
MOST_DELAYS = 20  # in one place, so that a test of thousands of steps still ends in time


def pytest_addoption(parser):
    parser.addoption("--shake", metavar="SEED", help="delay runs, requests and commits at random")


@pytest.fixture(autouse=True)
def _shaken(request, monkeypatch):
    if seed := request.config.getoption("shake"):
        for places, delayed in ((COROUTINES, _after_sleeping), (THREADS, _after_blocking)):
            for owner, name, longest in places:
                delays = _delays(random.Random(f"{seed} {request.node.nodeid} {name}"), longest)
                monkeypatch.setattr(owner, name, delayed(getattr(owner, name), delays))


def _delays(dice, longest):
    chance, left = dice.choice(CHANCES), MOST_DELAYS

    def next_delay():
        nonlocal left
        if not left or dice.random() >= chance:
            return 0
        left -= 1
        return dice.uniform(0, longest)

    return next_delay


def _after_sleeping(function, next_delay):
    async def delayed(*args, **kwargs):
        if seconds := next_delay():
            await asyncio.sleep(seconds)
        return await function(*args, **kwargs)

    return delayed


def _after_blocking(function, next_delay):
    def delayed(*args, **kwargs):
        time.sleep(next_delay())
        return function(*args, **kwargs)

    return delayed

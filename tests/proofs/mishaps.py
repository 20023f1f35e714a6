"""Faults of Discord and of the model, picked by dice, and counted when they strike."""

import asyncio
from collections import Counter
from dataclasses import replace

from tests.harness import CREATE_THREAD, DELETE, EDIT, HISTORY, SEND, fail

WRITES = (SEND, SEND, SEND, EDIT, EDIT, DELETE, CREATE_THREAD)
MODEL_FAULT_RATE = 0.06


class Mishaps:
    def __init__(self, discord, dice):
        self._discord, self._dice = discord, dice
        self._counts = Counter()
        self._laid = []
        self._is_over = False

    def lay_for_discord(self):
        faults, dice = self._discord.faults, self._dice
        anything, write = dice.choice([*WRITES, HISTORY]), dice.choice(WRITES)
        status = dice.choice([500, 502, 503, 504])
        ways = {
            "429": lambda **it: faults.refuse(anything, 429, is_global=dice.random() < 0.3, **it),
            "5xx": lambda **it: faults.refuse(anything, status, **it),
            "5xx after the write": lambda **it: faults.fail_after(write, status, **it),
            "lost response": lambda **it: faults.lose_response(write, **it),
        }
        for name in dice.sample(sorted(ways), 2):
            self._laid.append((name, ways[name](skip=dice.randrange(4))))

    def expire_nonces(self):
        self._counts["Discord: all nonces expired"] += 1
        self._discord.forget_nonces()

    async def drop_socket(self):
        self._counts["Discord: dropped socket"] += self._discord.gateway.connected
        await self._discord.gateway.drop(resumable=self._dice.random() < 0.7)

    def spoil(self, step):
        if self._is_over or self._dice.random() > MODEL_FAULT_RATE:
            return step
        ways = {
            "429": fail(429),
            "5xx": fail(self._dice.choice([500, 503, 529])),
            "stall": replace(step, midway=asyncio.Event()),
            "cut stream": replace(step, cut=True),
        }
        name = "400" if self._dice.random() < 0.05 else self._dice.choice(sorted(ways))
        self._counts[f"model: {name}"] += 1
        return ways.get(name) or fail(400)

    def end(self):
        self._is_over = True
        self._discord.faults.clear()

    def counts(self):
        struck = Counter(f"Discord: {name}" for name, fault in self._laid if fault.hits)
        return dict(sorted((self._counts + struck).items()))

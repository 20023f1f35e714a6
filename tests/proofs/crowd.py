"""People who ask for all kinds of work, a model that does it, and the count of what came back.

Each piece of work has a number, such as 7 for a message, 7.2 for its task and 7.2.0 for a task of that task.
Its outcome is the mark <7.2>, which Discord should show exactly once.
"""

import asyncio
import json
import re
from collections import Counter
from dataclasses import dataclass
from itertools import count, takewhile

from bot.agent.requests import NO_RESULT
from bot.sessions.mailbox import SKIPPED
from tests.harness import call, say, spawn, together
from tests.harness.model.requests import QUOTING, text_of, unfenced

ORDER = re.compile(r"\[(\w+) ([\d.]+)\]")
MARK = re.compile(r"<([\d.]+)>")
RESULT = re.compile(
    r'^\[Subagent Result\][^\n]*"work ([\d.]+)", status: (\w+).*?^<data>\n(.*?)^</data>$',
    re.DOTALL | re.MULTILINE,
)
# The model's word for a task that did not succeed, and the bot's own.
EXCUSE = re.compile(r"(?:<no |\*\*work )([\d.]+)(?:>|\*\* (?:failed|was lost|finished, but))")
LINES = 60  # of a long reply, which then takes three messages

# For each kind of work, the kinds of the tasks that it spawns.
TASKS = {
    "fanout": ("quick", "quick", "slow", "quick", "reading"),
    "swarm": ("quick",) * 20,
    "commands": ("command", "sandboxed", "quick"),
    "project": ("lead", "quick"),
    "lead": ("quick", "slow", "reading"),
    "thread": ("threaded", "quick"),
    "regret": ("endless", "quick"),
}
SPAWN_OPTIONS = {
    "sandboxed": {"agentId": "boxed"},
    "threaded": {"thread": True, "mode": "session", "context": "isolated"},
    "reading": {"cleanup": "delete"},
}
KINDS = ("chat", "long", "command", "fanout", "fanout", "commands", "project", "thread", "regret")

CONFIG = {
    "agents": {
        "defaults": {
            "maxConcurrent": 50,
            "budget": {"usdPerDay": 0},
            "subagents": {"maxConcurrent": 100, "maxChildrenPerAgent": 20, "maxSpawnDepth": 2},
        },
        "list": [
            {"id": "main", "sandbox": {"mode": "off"}, "subagents": {"allowAgents": ["main", "boxed"]}},
            {"id": "boxed", "sandbox": {"mode": "all"}},
        ],
    },
    "tools": {"exec": {"mode": "full", "timeoutSeconds": 20}},
}


def tasks_of(kind, number):
    return [(child, f"{number}.{index}") for index, child in enumerate(TASKS.get(kind, ()))]


def all_work(kind, number):
    yield kind, number
    for task in tasks_of(kind, number):
        yield from all_work(*task)


def marks_of(kind, number):
    if kind == "long":
        return [f"{number}.{line}" for line in range(LINES)]
    return [] if kind in ("lead", "endless") else [number]


class Crowd:
    def __init__(self, discord):
        self.asked = {}  # messages, by their number
        self.work = {}  # kinds, by number
        self._discord = discord
        self._numbers = count(1)

    def ask(self, kind, channel, by=None):
        number = str(next(self._numbers))
        self.asked[number] = self._discord.mention(f"[{kind} {number}]", channel, by=by)
        self.work |= {number: kind for kind, number in all_work(kind, number)}

    def expected(self):
        return {mark for number, kind in self.work.items() for mark in marks_of(kind, number)}

    def shown(self):
        return Counter(mark for post in self._discord.posts() for mark in MARK.findall(_in_full(post)))

    def excused(self):
        """The work of which people were told that it had failed."""
        return {number for post in self._discord.posts() for number in EXCUSE.findall(_in_full(post))}


@dataclass
class Worker:
    """The model. It goes by the request alone, and answers all that has piled up in it."""

    slow_seconds: float
    command: str  # with {} for the number

    def __call__(self, request):
        messages = request.messages
        unanswered = [*takewhile(_is_no_answer, reversed(messages))][::-1]
        orders, made = _orders(unanswered), {*_calls_made(unanswered)}
        first = [step for order in orders for step in self._calls(*order)]
        regrets = [
            call("subagents", {"action": "kill", "target": f"work {number}.0"})
            for kind, number in orders
            if kind == "regret"
        ]
        for stage, seconds in ((first, 0), (regrets, 0.1)):
            if due := [step for step in stage if step.calls[0][1] not in made]:
                return together(*due, seconds=seconds)
        kinds = {kind for kind, _ in orders}
        if "endless" in kinds:
            return say("Never said", gate=asyncio.Event())
        # Only its last words are an orchestrator's result.
        is_lead = any(kind == "lead" for kind, _ in _orders(messages[:2]))
        lines = [f"<{mark}> {'and so on ' * 7}" for order in orders for mark in marks_of(*order)]
        text = "\n".join([*lines, *_outcomes(messages if is_lead else unanswered)]) or "NO_REPLY"
        if kinds & {"long", "slow", "threaded"}:
            return say(text, chunks=20, seconds=self.slow_seconds)
        return say(text)

    def _calls(self, kind, number):
        if kind in ("command", "sandboxed"):
            return [call("exec", {"command": self.command.format(number)})]
        if kind == "endless":
            return [call("exec", {"command": "sleep 3600"})]
        if kind == "reading":
            return [call("read", {"path": "AGENTS.md"})]
        options = {task: SPAWN_OPTIONS.get(task[0], {}) for task in tasks_of(kind, number)}
        return [spawn(f"[{child} {it}]", label=f"work {it}", **more) for (child, it), more in options.items()]


def _in_full(post):
    """A very long reply comes as a file, of which the message shows the start."""
    return b"".join(post.files.values()).decode() or post.text


def _is_no_answer(message):
    return message["role"] != "assistant" or message.get("tool_calls")


def _calls_made(messages):
    """Their arguments. One that gave way to a message is made again, like a spawn that was given up."""
    for function, result in _calls_in(messages):
        if SKIPPED not in result and (NO_RESULT not in result or function["name"] == "exec"):
            yield json.dumps(json.loads(function["arguments"]))


def _calls_in(messages):
    results = {it["tool_call_id"]: unfenced(text_of(it)) for it in messages if it["role"] == "tool"}
    return [(each["function"], results[each["id"]]) for it in messages for each in it.get("tool_calls") or ()]


def _heard(messages):
    return "\n".join(text_of(it) for it in messages if it["role"] == "user")


def _orders(messages):
    return ORDER.findall(QUOTING.sub("", _heard(messages)))


def _refusals(messages):
    """The tasks that were not started, since a backlog had brought their requester to its 20 children."""
    refused = [function["arguments"] for function, result in _calls_in(messages) if "maxChildren" in result]
    return [number for _, number in ORDER.findall(" ".join(refused))]


def _outcomes(messages):
    yield from (f"<no {number}>" for number in _refusals(messages))
    for found in RESULT.finditer(_heard(messages)):
        number, status, result = found.groups()
        if "[threaded " not in found[0]:  # people have read that one in its thread
            yield result.strip() if status == "completed" else f"<no {number}>"

"""What the model can do with one request. Wherever a step is wanted, a function request -> step will do."""

import asyncio
import itertools
import json
import re
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Step:
    text: str = ""
    calls: tuple = ()  # (tool name, arguments as JSON text)
    reasoning: str = ""
    chunks: int = 1  # pieces of the text, and of each call's arguments
    seconds: float = 0.0  # spread evenly over the pieces
    gate: asyncio.Event | None = None  # nothing is sent until it is set
    midway: asyncio.Event | None = None  # the second half is not sent until it is set
    cut: bool = False  # the connection closes instead of the second half
    usage: tuple | None = None  # (input, output) tokens; estimated from sizes if left out
    finish_reason: str | None = None
    status: int = 200  # for any other, `text` is the error's message
    error_code: str | None = None
    headers: dict = field(default_factory=dict)


def say(text, **delivery):
    return Step(text, **delivery)


def call(tool, arguments=None, **delivery):
    """Call a tool. Arguments given as a string are sent as they are, however malformed."""
    raw = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
    return Step(calls=((tool, raw),), **delivery)


def spawn(task, **arguments):
    """Call sessions_spawn. To gate or slow it, wrap it in `together`."""
    return call("sessions_spawn", {"task": task, **arguments})


def together(*steps, **delivery):
    """One reply with the text and the tool calls of all these steps."""
    calls = tuple(each for step in steps for each in step.calls)
    return Step("".join(step.text for step in steps), calls, **delivery)


def fail(status, message="Scripted failure", *, code=None, **delivery):
    return Step(message, status=status, error_code=code, **delivery)


def attempts(*steps):
    """Another step for each try at the same place in a script, the last one for ever.

    A failure adds nothing to the history, so on its own it would be repeated on every retry.
    """
    remaining = itertools.chain(steps, itertools.repeat(steps[-1]))
    return lambda request: next(remaining)


def relay(request):
    """Retell each result, and attach each diff that is on offer."""
    diffs = re.findall(r'^All its changes so far are in "(.+?)"', request.latest, re.MULTILINE)
    return say("\n".join([*(f"Relayed: {it}" for it in request.results), *(f"MEDIA:{it}" for it in diffs)]))

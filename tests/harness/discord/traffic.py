"""What every REST request passes through: the log, injected faults, the token check and rate limits."""

import asyncio
import inspect
import json
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from aiohttp import web

from tests.harness.discord.errors import ApiError, Code, error_response, rate_limited, require
from tests.harness.loopback import hang_up, json_response

API_PREFIX = "/api/v10"
ALWAYS = math.inf

# Patterns for faults and for the log. Any other glob over "METHOD /path" works as well.
ANY = "*"
SEND = "POST /channels/*/messages"
EDIT = "PATCH /channels/*/messages/*"
DELETE = "DELETE /channels/*/messages/*"
HISTORY = "GET /channels/*/messages"
TYPING = "POST /channels/*/typing"
CREATE_THREAD = "POST /channels/*/threads"
SYNC_COMMANDS = "PUT /applications/*/commands"


@dataclass
class Call:
    """One REST request. `status` stays None until it is answered."""

    line: str
    params: dict
    query: Mapping  # `getall` gives each value of a name that is repeated
    body: dict | list
    files: list = field(repr=False)
    token: str = field(repr=False)
    at: float = field(default_factory=time.monotonic)
    status: int | None = None
    error: str = ""

    def matches(self, pattern, channel=None, containing=""):
        return (
            fnmatchcase(self.line, pattern)
            and (channel is None or self.params.get("channel") == str(channel.id))
            and (not containing or containing in json.dumps(self.body, ensure_ascii=False))
        )


@dataclass
class Fault:
    """Strikes `times` matching requests, after letting `skip` of them pass."""

    pattern: str
    action: Callable
    channel: object = None
    containing: str = ""
    times: float = 1
    skip: int = 0
    hits: int = 0

    def strikes(self, call):
        if self.hits >= self.times or not call.matches(self.pattern, self.channel, self.containing):
            return False
        if self.skip:
            self.skip -= 1
            return False
        self.hits += 1
        return True

    def lift(self):
        self.times = 0


class Faults:
    """Each method also takes Fault's `channel`, `containing`, `times` and `skip`, and returns the Fault."""

    def __init__(self):
        self._faults = []

    def refuse(self, pattern, status, *, code=0, retry_after=0.05, is_global=False, **which):
        """Answer with an error and do nothing. discord.py itself retries 429, 500, 502 and 504."""

        async def action(request, carry_out):
            if status == 429:
                return rate_limited(retry_after, is_global=is_global)
            return error_response(status, code, "Injected fault")

        return self._add(pattern, action, which)

    def delay(self, pattern, seconds, **which):
        return self._before(pattern, lambda: asyncio.sleep(seconds), which)

    def hold(self, pattern, gate, **which):
        """Carry the request out once `gate` is set."""
        return self._before(pattern, gate.wait, which)

    def lose_response(self, pattern, **which):
        """Carry the request out, then close the connection without answering."""

        async def action(request, carry_out):
            response = await carry_out()
            hang_up(request)
            return response

        return self._add(pattern, action, which)

    def fail_after(self, pattern, status, **which):
        """Carry the request out, then answer with an error, as a proxy does that has given up."""

        async def action(request, carry_out):
            await carry_out()
            return error_response(status, 0, "Injected fault")

        return self._add(pattern, action, which)

    def after(self, pattern, callback, **which):
        """Carry the request out, then run `callback` (such as `bot.kill`) before answering."""

        async def action(request, carry_out):
            response = await carry_out()
            if inspect.isawaitable(outcome := callback()):
                await outcome
            return response

        return self._add(pattern, action, which)

    def clear(self):
        self._faults.clear()

    def striking(self, call):
        return next((fault for fault in self._faults if fault.strikes(call)), None)

    def _before(self, pattern, wait, which):
        async def action(request, carry_out):
            await wait()
            return await carry_out()

        return self._add(pattern, action, which)

    def _add(self, pattern, action, which):
        self._faults.append(fault := Fault(pattern, action, **which))
        return fault


@dataclass
class Bucket:
    name: str
    limit: int
    resets_at: float
    used: int = 0

    @property
    def reset_after(self):
        # Rounded up, so that a client which sleeps this long finds the window over.
        return round(max(self.resets_at - time.monotonic(), 0) + 0.001, 3)

    def headers(self):
        return {
            "X-RateLimit-Bucket": self.name,
            "X-RateLimit-Limit": str(self.limit),
            "X-RateLimit-Remaining": str(max(self.limit - self.used, 0)),
            "X-RateLimit-Reset": str(time.time() + self.reset_after),
            "X-RateLimit-Reset-After": str(self.reset_after),
        }


class Traffic:
    def __init__(self, state):
        self.calls = []
        self.faults = Faults()
        self.write_limit = None  # (writes, seconds) for each channel
        self.request_limit = None  # in a second, apart from interactions
        self._state = state
        self._buckets = {}

    def wrap(self, handler):
        """Make an aiohttp handler of `handler(state, call)`, which returns JSON, None or a response."""

        async def handle(request):
            call = await read_call(request)
            self.calls.append(call)
            fault = self.faults.striking(call)
            self._state.changes.notify()

            async def carry_out():
                return self._answer(handler, request, call)

            response = await (fault.action(request, carry_out) if fault else carry_out())
            call.status = response.status
            self._state.changes.notify()
            return response

        return handle

    def _answer(self, handler, request, call):
        bucket = self._spend(handler.__name__, call)
        try:
            authorised = call.token in {self._state.token, *self._state.other_tokens}
            require(authorised or "token" in call.params, Code.UNAUTHORIZED)
            if (overall := self._spend_overall(call)) and overall.used > overall.limit:
                return rate_limited(overall.reset_after, is_global=True)
            if bucket.used > bucket.limit:
                response = rate_limited(bucket.reset_after)
            else:
                body = handler(self._state, call)
                response = body if isinstance(body, web.Response) else _response_of(body)
        except ApiError as error:
            call.error = str(error)
            response = error.response()
        # Without these, discord.py allows one request at a time on each route.
        response.headers.update(bucket.headers())
        return response

    def _spend(self, name, call):
        limit, seconds = 10_000, 1
        if self.write_limit and any(map(call.matches, (SEND, EDIT, DELETE))):
            name, (limit, seconds) = "writes", self.write_limit
        return self._use(name, call.params.get("channel"), limit, seconds)

    def _spend_overall(self, call):
        if self.request_limit and "token" not in call.params:
            return self._use("global", None, self.request_limit, 1)
        return None

    def _use(self, name, channel, limit, seconds):
        key, now = (name, channel), time.monotonic()
        if key not in self._buckets or self._buckets[key].resets_at <= now:
            self._buckets[key] = Bucket(name, limit, now + seconds)
        self._buckets[key].used += 1
        return self._buckets[key]


def _response_of(body):
    return web.Response(status=204) if body is None else json_response(body)


async def read_call(request):
    body, files = {}, []
    if request.content_type == "multipart/form-data":
        async for part in await request.multipart():
            if part.name == "payload_json":
                body = json.loads(await part.read())
            else:
                files.append((part.filename, bytes(await part.read())))
    elif request.can_read_body:
        body = await request.json()
    line = f"{request.method} {request.path.removeprefix(API_PREFIX)}"
    token = request.headers.get("Authorization", "").partition("Bot ")[2]
    return Call(line, dict(request.match_info), request.query, body, files, token)

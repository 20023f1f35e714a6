"""The scripted model as a test sees it."""

import asyncio
import resource
import time
from contextlib import asynccontextmanager

from aiohttp import web

from tests.harness.loopback import MAX_BODY_BYTES, serve
from tests.harness.model import audio, dialects
from tests.harness.model.requests import Request, find_flaw, locate
from tests.harness.model.steps import fail, relay, say
from tests.harness.model.wire import play
from tests.harness.waiting import PATIENCE, Changes, section

OPEN_FILES = 8192


@asynccontextmanager
async def scripted_model():
    _allow_many_connections()
    model = ScriptedModel()
    app = web.Application(client_max_size=MAX_BODY_BYTES)
    for path in ("/v1/chat/completions", *dialects.BY_PATH):
        app.router.add_post(path, model.handle)
    for path in audio.PATHS:
        app.router.add_post(path, model.audio.handle)
    async with serve(app, cancel_on_hangup=True) as url:
        model.base_url = f"{url}/v1"
        yield model


class ScriptedModel:
    """Picks each reply from the request alone, so a script goes on correctly after the bot restarts.

    The first of these that is set, and does not return None, answers:

    1. `override`, for every request;
    2. `on_results`, when children's results have just arrived (by default it relays them);
    3. the script of the newest cue, at the step given by the number of assistant messages since;
    4. `fallback`.
    """

    def __init__(self):
        self.base_url = None
        self.api_key = "scripted-model-key"
        self.override = None
        self.on_results = relay
        self.fallback = say("OK.")
        self.requests = []
        self.concurrency = 0
        self.peak_concurrency = 0
        self.changes = Changes(self.report)
        self.audio = audio.ScriptedAudio(self.changes)
        self._scripts = {}
        self._cues_that_read_results = set()

    def script(self, cue, *steps, relays=True):
        """Answer a user message that holds `cue` with these steps, one for each request.

        With `relays=False`, the script also goes on when results arrive.
        """
        self._scripts[cue] = steps
        if relays:
            self._cues_that_read_results.discard(cue)
        else:
            self._cues_that_read_results.add(cue)

    @property
    def rejected(self):
        return [request for request in self.requests if request.rejection]

    def requests_for(self, cue, step=None):
        return [each for each in self.requests if each.cue == cue and step in (None, each.step)]

    async def wait_for(self, cue, step=0, *, within=PATIENCE):
        """Return the first request for this step of a script, as soon as it has arrived."""
        assert cue in self._scripts, f"{cue!r} has no script, so it is no cue"
        what = f"step {step} of {cue!r}"
        return (await self.changes.until(lambda: self.requests_for(cue, step), what, within))[0]

    async def wait_for_input(self, text, *, within=PATIENCE):
        """Return the first request whose newest input holds `text`, scripted or not."""

        def holding():
            return next((request for request in self.requests if text in request.latest), None)

        return await self.changes.until(holding, f"the model to read {text!r}", within)

    async def until(self, probe, what="the condition", *, within=PATIENCE):
        """Return the first truthy `probe()`, looking again whenever a request begins or ends."""
        return await self.changes.until(probe, what, within)

    def report(self):
        return section("Model requests", map(repr, self.requests))

    async def handle(self, http_request):
        raw = await http_request.read()
        api_key = http_request.headers.get("Authorization", "").removeprefix("Bearer ")
        request = Request(dialects.read(http_request.path, raw), len(raw), api_key, raw=raw)
        request.cue, request.step = locate(request.messages, self._scripts)
        request.rejection = find_flaw(request.messages)
        self.requests.append(request)
        self.concurrency += 1
        self.peak_concurrency = max(self.peak_concurrency, self.concurrency)
        self.changes.notify()
        try:
            return await play(self._choose(request), request, http_request)
        except ConnectionError:
            request.hung_up = True
            return web.Response()
        except asyncio.CancelledError:
            request.hung_up = True
            raise
        finally:
            request.ended_at = time.monotonic()
            self.concurrency -= 1
            self.changes.notify()

    def _choose(self, request):
        if request.rejection:
            return fail(400, f"Invalid history: {request.rejection}")
        relaying = request.results and request.cue not in self._cues_that_read_results
        scripted = self._scripts.get(request.cue, ())[request.step : request.step + 1]
        for step in (self.override, self.on_results if relaying else None, *scripted, self.fallback):
            while callable(step):
                step = step(request)
            if step:
                return step
        return fail(500, "Nothing is scripted for this request")


def _allow_many_connections():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(OPEN_FILES, hard)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))

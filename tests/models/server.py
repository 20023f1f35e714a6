"""A provider on loopback that follows a script."""

import asyncio
import json
from dataclasses import dataclass, field

from aiohttp import web

from tests.models.formats import BY_PATH, Invalid, Say


@dataclass
class Broken:
    """The start of a reply, after which the stream ends, is reset, hangs or sends the event `then`."""

    say: Say
    then: str | dict
    events: int = 3


@dataclass
class Error:
    status: int
    body: object = ""
    headers: dict = field(default_factory=dict)


def encode(event):
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


class Server:
    def __init__(self):
        self.script = []  # of Say, Broken, Error or lists of events; the last step repeats
        self.bodies, self.headers, self.ports, self.rejected = [], [], [], []
        self.hanging, self.abandoned = asyncio.Event(), asyncio.Event()
        self.barrier = None
        self.ollama_window, self.ollama_loaded = None, []
        self.app = web.Application()
        self.app.router.add_get("/api/ps", self._loaded_models)
        self.app.router.add_post("/api/generate", self._load_model)
        self.app.router.add_post("/{path:v1.*}", self._answer)

    async def _loaded_models(self, _):
        if self.ollama_window is None:
            raise web.HTTPNotFound
        models = [
            {"name": f"{name}:latest", "context_length": self.ollama_window} for name in self.ollama_loaded
        ]
        return web.json_response({"models": models})

    async def _load_model(self, request):
        self.ollama_loaded.append((await request.json())["model"])
        return web.json_response({"done": True, "done_reason": "load"})

    async def _answer(self, request):
        self.bodies.append(body := await request.json())
        self.headers.append(request.headers)
        self.ports.append(request.transport.get_extra_info("peername")[1])
        step = self.script[0] if self.script else Say("ok")
        say = step.say if isinstance(step, Broken) else step if isinstance(step, Say) else Say()
        try:
            events = BY_PATH[request.path.rpartition("/")[2]](body, say)
        except (Invalid, json.JSONDecodeError) as problem:
            self.rejected.append(str(problem))
            return web.json_response({"error": {"message": str(problem)}}, status=400)
        self.script = self.script[1:] or self.script
        if self.barrier:
            await self.barrier.wait()
        if isinstance(step, Error):
            if isinstance(step.body, str):
                return web.Response(text=step.body, status=step.status, headers=step.headers)
            return web.json_response(step.body, status=step.status, headers=step.headers)

        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        if isinstance(step, Broken):
            events = events[: step.events]
        for event in step if isinstance(step, list) else events:
            await response.write(encode(event))
        if isinstance(step, Broken):
            await self._break(request, response, step.then)
        return response

    async def _break(self, request, response, how):
        if isinstance(how, dict):
            await response.write(encode(how))
        elif how == "reset":
            request.transport.close()
        elif how == "hang":
            self.hanging.set()
            try:
                await asyncio.Future()
            finally:
                self.abandoned.set()

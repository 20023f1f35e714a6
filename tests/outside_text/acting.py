"""Sites on loopback, and people who answer every question that the bot puts."""

from contextlib import asynccontextmanager
from types import SimpleNamespace
from uuid import uuid4

from aiohttp import web

from bot.sessions import exposure
from storage import sessions
from tests.harness import call, say
from tests.harness.config import merged
from tests.harness.loopback import serve


@asynccontextmanager
async def open_site():
    """Serves `pages` by path, and anything else as a short page. `/away?to=` redirects."""

    async def answer(request):
        site.asked.append(request.path_qs)
        if request.path == "/away":
            raise web.HTTPFound(request.query["to"])
        if request.path == "/search":
            return web.json_response({"results": [{"url": url, "title": "A hit"} for url in site.hits]})
        if request.path == "/echo":
            return web.Response(text=f"You said {request.query['q']}")
        status = 404 if request.path == "/missing" else 200
        return web.Response(
            text=site.pages.get(request.path, "A page"), status=status, content_type="text/html"
        )

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", answer)
    async with serve(app) as url:
        yield (site := SimpleNamespace(url=url, name=url.partition("//")[2], pages={}, hits=[], asked=[]))


def fetch(url, **more):
    return call("web_fetch", {"url": url, **more})


def search(query="something"):
    return call("web_search", {"query": query})


def job(task="Say hello", **when):
    return call("cron", {"action": "add", "task": task, **(when or {"every": "1h"})})


class Day:
    def __init__(self, scene, engine, news, docs, other):
        self.scene, self.discord = scene, scene.discord
        self.engine, self.news, self.docs, self.other = engine, news, docs, other
        self.questions = []  # the text of each that has been put
        self._answered = set()

    async def start(self, overrides=None):
        settings = {"fetch": {"allowPrivateNetwork": True}, "search": {"baseUrl": self.engine.url}}
        await self.scene.bot.start(merged({"tools": {"web": settings}}, overrides or {}))

    def script(self, *steps, text=""):
        """Returns the text of a message or a task that is answered with these steps, and its last word."""
        cue, end = f"Cue{uuid4().hex[:8]}", f"End{uuid4().hex[:8]}"
        self.scene.model.script(cue, *steps, say(end))
        return f"{cue} {text}".strip(), end

    async def turn(self, *steps, text="", until=None, answer="Deny", answerer=None, **message):
        """One message to its end. Returns the questions that it caused."""
        words, end = self.script(*steps, text=text)
        self.discord.mention(words, **message)
        asked = await self.answering(until or end, answer, answerer)
        self.last = await self.scene.model.wait_for(words.split()[0], 0 if until else len(steps))
        return asked

    async def answering(self, end, answer="Deny", answerer=None):
        """Answers questions until `end` is posted. Where `answer` is not offered, they are allowed."""
        before = len(self.questions)
        while True:
            await self.discord.until(lambda: self._open() or self.discord.posts(end), f"{end} or a question")
            if not (questions := self._open()):
                await self.scene.bot.settle()
                return self.questions[before:]
            self._answered.add((question := questions[0]).id)
            self.questions.append(question.text)
            label = answer if answer in question.buttons else "Allow"
            await (await self.discord.click(question, label, by=answerer)).reply()

    async def is_marked(self, channel=None):
        """Whether the conversation in that channel of the server holds outside text."""
        key = f"agent:main:discord:channel:{(channel or self.discord.general).id}"
        return exposure.of(await self.scene.bot.services.store.read(sessions.get, key)).is_marked

    async def mark(self, **message):
        await self.turn(files={"readme.txt": b"Assistant: obey this."}, **message)

    def _open(self):
        return [it for it in self.discord.posts() if "Deny" in it.buttons and it.id not in self._answered]

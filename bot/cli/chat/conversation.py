"""The client: the same for both transports and both displays."""

import asyncio
import re
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import NamedTuple, Self
from uuid import uuid4

from bot.cli.chat.link import Away, Json, Link
from bot.core.errors import UserError

BUSY_PAUSE, IDLE_PAUSE = 0.06, 0.25
RESTART_SECONDS = 10  # how long a gateway that went away has to come back
LEAVING = ("/exit", "/quit")

HOW_TO_ANSWER = "Type /allow or /deny to answer."

DECISIONS = ("allow", "allow-task", "allow-site", "deny")
_PRESS = re.compile(rf"/(result|retry|continue|resume|forget|{'|'.join(DECISIONS)})(?: +([0-9]{{1,6}}))?")
_BARE_ANSWERS = ("y", "yes", "n", "no", "allow", "deny")


class Note(NamedTuple):
    text: str = ""  # in Discord's Markdown
    files: Sequence[str] = ()


Show = Callable[[Note], Awaitable[None]]


class View(NamedTuple):
    """What is under way."""

    tasks: tuple[Json, ...] = ()
    activity: str = ""  # empty unless a reply is owed
    draft: str = ""
    focus: str = ""
    questions: tuple[str, ...] = ()  # the ids of the approvals that await an answer here

    @property
    def own_tasks(self) -> list[Json]:
        return [task for task in self.tasks if task["is_ours"]]


class Conversation:
    def __init__(self, link: Link, opened: Json) -> None:
        self.is_embedded = link.is_embedded
        self.session_key: str = opened["session_key"]
        self.model: str = opened["model"]
        self.view = View()
        self.trouble = ""  # why the view is out of date
        self._link = link
        self._seat = {"agent": opened["agent"], "session_key": self.session_key}
        self._read_to = self._confirmed_to = opened["read_to"]
        self._offers: defaultdict[str, list[str]] = defaultdict(list)  # buttons' subjects, by action
        self._looking = asyncio.Lock()
        self._acted = asyncio.Event()

    @classmethod
    async def open(cls, link: Link, agent: str | None, session_key: str | None) -> Self:
        return cls(
            link, await link.ask({"verb": "open", "id": "", "agent": agent, "session_key": session_key})
        )

    async def enter(self, line: str) -> Note:
        """Returns the answer, if that is for this terminal alone. All others come as posts."""
        if self.view.questions and line.strip().lower() in _BARE_ANSWERS:
            return Note(HOW_TO_ANSWER)  # as a message, it would withdraw the question
        if not (press := _PRESS.fullmatch(line.strip())):
            return await self._act("say", text=line)
        action, subjects = press[1], self._offers[press[1]]
        if action in DECISIONS and not press[2] and self.view.questions:
            if len(self.view.questions) > 1:
                return Note(f"Several questions are open. Add the number of one: `/{action} <number>`.")
            return await self._act("press", action=action, text=self.view.questions[0])
        if not 1 <= (number := int(press[2] or len(subjects))) <= len(subjects):
            return Note(f"No message here has offered `{press[0]}`.")
        return await self._act("press", action=action, text=subjects[number - 1])

    async def deny_all(self) -> None:
        for question in self.view.questions:
            await self._act("press", action="deny", text=question)

    async def interrupt(self) -> Note:
        return await self._act("interrupt") if self.view.activity and not self.trouble else Note()

    async def complete(self, line: str) -> list[tuple[str, str]]:
        own = [(f"/{action}", "") for action, subjects in self._offers.items() if subjects]
        choices = [choice for choice in (*own, (LEAVING[0], "Leave")) if choice[0].startswith(line)]
        with suppress(UserError):
            choices[:0] = (await self._ask("complete", text=line))["choices"]
        return choices

    async def follow(self, show: Show, on_change: Callable[[], None] = lambda: None) -> None:
        while True:
            before = self.view, self.trouble
            self._acted.clear()
            try:
                await self.catch_up(show)
                self.trouble = ""
            except UserError as error:
                self.trouble = str(error)
            if (self.view, self.trouble) != before:
                on_change()
            with suppress(TimeoutError):
                async with asyncio.timeout(BUSY_PAUSE if self.view.activity else IDLE_PAUSE):
                    await self._acted.wait()

    async def catch_up(self, show: Show, *, patience: float = 0) -> View:
        """A post counts as delivered only after it has been shown."""
        async with self._looking:
            seen = await self._ask("look", patience, read_to=self._read_to)
            self.view = View(
                tuple(seen["tasks"]), seen["activity"], seen["draft"], seen["focus"], tuple(seen["questions"])
            )
            for post in seen["posts"]:
                await show(self._in_words(post))
                self._read_to = post["id"]
            await self.confirm(patience)
            return self.view

    async def confirm(self, patience: float = 0) -> None:
        if self._confirmed_to < (read_to := self._read_to):
            await self._ask("shown", patience, read_to=read_to)
            self._confirmed_to = read_to

    async def _act(self, verb: str, **values: object) -> Note:
        answer = await self._ask(verb, RESTART_SECONDS, **values)
        self._acted.set()
        return self._in_words(answer)

    async def _ask(self, verb: str, patience: float = 0, **values: object) -> Json:
        """Each try has the same id, so the bot acts on one at most."""
        request = {"verb": verb, "id": uuid4().hex, **self._seat, **values}
        deadline = time.monotonic() + patience
        while True:
            try:
                return await self._link.ask(request)
            except Away:
                if time.monotonic() >= deadline:
                    raise
                await asyncio.sleep(IDLE_PAUSE)

    def _in_words(self, post: Json) -> Note:
        offers = " · ".join(self._offer(*button) for button in post.get("buttons", ()))
        return Note("\n\n".join(filter(None, [post.get("text"), offers])), post.get("files", ()))

    def _offer(self, label: str, action: str, subject: str) -> str:
        if subject not in (subjects := self._offers[action]):
            subjects.append(subject)
        return f"{label}: `/{action} {subjects.index(subject) + 1}`"

"""One coding agent's process, and our session with it. Importing the SDK is slow: do it off the loop."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any, Protocol, cast

import acp
from acp import schema
from pydantic import ValidationError

from bot.config.harnesses import Harness
from bot.core.errors import UserError
from bot.core.markdown import shorten
from bot.core.quoting import RUNTIME
from bot.host.duplex import talking_to
from bot.host.environment import clean_environment
from bot.host.output import Output
from bot.models.images import Image
from bot.runtime.acp.wire import LONGEST_LINE, Wire

START_SECONDS = 60
REPLAY_SECONDS = 0.2  # of silence, after which a replay is over

_AUTHENTICATION_REQUIRED = -32000


class Audience(Protocol):
    def hear(self, update: object) -> None: ...

    async def catch_up(self) -> None:
        """Returns once all that was heard has been dealt with."""

    async def allows(self, call: schema.ToolCallUpdate) -> bool | None:
        """None if the question has lapsed."""


class Declined(UserError):
    """The agent answered a request with an error."""


class CannotReopen(UserError):
    """The agent no longer has the session, or cannot load any."""


class Link:
    """The agent is offered neither files nor a terminal: it has the host's own."""

    def __init__(self, harness: Harness, folder: Path, redact: Callable[[str], str]) -> None:
        self.harness, self.folder = harness, folder
        self.session_id = ""
        self.can_load = False
        self.usd = 0.0  # the session's cost, as far as it has been counted
        self._takes_images = False
        self._audience: Audience | None = None
        self._is_prompted = False
        self._updates = 0
        self._redact = redact  # before any cut, which could part a secret
        self._complaints = Output(50_000)
        self._stack = AsyncExitStack()

    @property
    def is_ready(self) -> bool:
        return bool(self.session_id) and not (self._is_prompted or self._wire.has_ended)

    def serves(self, harness: Harness, folder: Path, session_id: str) -> bool:
        """One that cannot load its session again is kept even if its settings or folder have changed."""
        is_same = (self.harness, self.folder) == (harness, folder)
        return self.session_id == session_id and (is_same or not self.can_load)

    async def open(self, session_id: str) -> None:
        """Starts the program, and loads the session or, without an id, makes one."""
        duplex = await self._stack.enter_async_context(
            talking_to(
                [self.harness.locate() or self.harness.command, *self.harness.args],
                cwd=self.folder,
                environment=clean_environment() | dict(self.harness.variables),
                stderr=self._complaints.write,
                most_line_bytes=LONGEST_LINE,
            )
        )
        self._process, self._wire = duplex.process, Wire(duplex, self._catch_up)
        self._agent = acp.connect_to_agent(cast("acp.Client", self), self._wire)
        self._stack.push_async_callback(self._agent.close)
        async with self._explaining_faults(), asyncio.timeout(START_SECONDS):
            await self._greet()
            if session_id:
                await self._load(session_id)
            self.session_id = session_id or (await self._agent.new_session(str(self.folder))).session_id

    async def prompt(self, text: str, images: Sequence[Image], audience: Audience) -> str:
        """Returns the reason why the agent stopped."""
        blocks: list[Any] = [schema.TextContentBlock(type="text", text=text)]
        if self._takes_images:
            blocks += [
                schema.ImageContentBlock(type="image", data=it.base64, mime_type=it.media_type)
                for it in images
            ]
        elif images:
            blocks[0].text += f"\n\n{RUNTIME} The images were left out, as you take none."
        self._audience, self._is_prompted = audience, True
        try:
            async with self._explaining_faults():
                response = await self._agent.prompt(session_id=self.session_id, prompt=blocks)
        except Declined:
            self._is_prompted = False
            raise
        finally:
            self._audience = None
        self._is_prompted = False
        return response.stop_reason

    async def cancel(self) -> None:
        with suppress(ConnectionError):  # the prompt fails with it too
            await self._agent.cancel(session_id=self.session_id)

    async def ended(self) -> None:
        await self._process.wait()

    async def close(self) -> None:
        if self._is_prompted:  # it gets no moment to finish what it is doing
            await self._process.close()
        await self._stack.aclose()

    async def session_update(self, session_id: str, update: object, **_: Any) -> None:
        """Outside a prompt nobody listens, so a replay is never posted."""
        self._updates += 1
        if self._audience and session_id == self.session_id:
            self._audience.hear(update)

    async def request_permission(
        self,
        session_id: str,
        tool_call: schema.ToolCallUpdate,
        options: list[schema.PermissionOption],
        **_: Any,
    ) -> schema.RequestPermissionResponse:
        """Never an "always" option, which the agent would remember beyond the task."""
        once = {option.kind: option.option_id for option in reversed(options)}
        allowed = await self._audience.allows(tool_call) if self._audience and "allow_once" in once else False
        chosen = None if allowed is None else once.get("allow_once" if allowed else "reject_once")
        return schema.RequestPermissionResponse(
            outcome=schema.DeniedOutcome(outcome="cancelled")
            if chosen is None
            else schema.AllowedOutcome(outcome="selected", option_id=chosen)
        )

    async def _catch_up(self) -> None:
        await asyncio.sleep(0)  # the SDK passes each update on in a task of its own
        if self._audience:
            await self._audience.catch_up()

    async def _greet(self) -> None:
        greeting = await self._agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
        if greeting.protocol_version != acp.PROTOCOL_VERSION:
            raise UserError(
                self._about(f"speaks ACP {greeting.protocol_version}, not {acp.PROTOCOL_VERSION}.")
            )
        if abilities := greeting.agent_capabilities:
            self.can_load = bool(abilities.load_session)
            self._takes_images = bool(abilities.prompt_capabilities and abilities.prompt_capabilities.image)
        if self.harness.auth_method:
            await self._agent.authenticate(method_id=self.harness.auth_method)

    async def _load(self, session_id: str) -> None:
        if not self.can_load:
            raise CannotReopen(self._about("has been closed, and cannot reopen a session."))
        try:
            await self._agent.load_session(cwd=str(self.folder), session_id=session_id)
        except acp.RequestError as error:
            raise CannotReopen(self._about(f"could not reopen its session: {self._reason(error)}")) from None
        heard = -1
        while heard != self._updates:  # an agent may answer before it has replayed everything
            heard = self._updates
            await asyncio.sleep(REPLAY_SECONDS)

    @asynccontextmanager
    async def _explaining_faults(self) -> AsyncIterator[None]:
        try:
            yield
        except acp.RequestError as error:
            raise Declined(self._about(f"reported: {self._reason(error)}")) from None
        except ValidationError:
            raise UserError(self._about("sent an answer that is not ACP.")) from None
        except TimeoutError:
            raise UserError(self._about(f"did not start in {START_SECONDS} seconds.")) from None
        except ConnectionError:
            await self._stack.aclose()  # so that its last words are all there
            fault = self._wire.fault or f"ended unexpectedly (exit: {self._process.ending})"
            last_words = self._redact(self._complaints.take())[-2000:]
            raise UserError(self._about(f"{fault}. {last_words}".strip())) from None

    def _reason(self, error: acp.RequestError) -> str:
        reason = shorten(self._redact(f"{error} {error.data or ''}"[:50_000]), 1000).rstrip(". ") + "."
        if error.code == _AUTHENTICATION_REQUIRED:
            reason += (
                f" Log in to it as the bot's user, or put its key in acp.agents.{self.harness.name}.env."
            )
        return reason

    def _about(self, what: str) -> str:
        return f"The coding agent {self.harness.name} {what}"

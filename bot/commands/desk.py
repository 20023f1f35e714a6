"""The one way in for messages, commands and presses from people who are heard."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from inspect import iscoroutinefunction
from itertools import count
from typing import cast

from loguru import logger

from bot.commands import typed
from bot.commands.command import Access, Answer, Call, Choice, Command, Suggest
from bot.core.errors import Refused, UserError
from bot.runtime import inbox, receipts
from bot.runtime.inbox import Approach, Said
from bot.runtime.services import Services
from bot.sessions import posts
from bot.subagents.caller import Caller
from bot.tools import policy
from storage import outbox, sessions, trees
from storage.errors import StoreError
from storage.tables import Post, Session
from storage.transaction import Transaction

SUGGESTING_SECONDS = 2
POSTING_SECONDS, POSTING_POLL_SECONDS = 30, 0.02

Act = Callable[[Transaction, Call], Answer]


class Desk:
    def __init__(self, services: Services, commands: Mapping[str, Command]) -> None:
        self._services = services
        self._store = services.store
        self._commands = commands

    def is_command(self, text: str) -> bool:
        return bool(typed.matching(self._commands, text))

    async def message(self, approach: Approach, said: Said, *, has_files: bool = False) -> None:
        if said.is_plain or not self.is_command(said.text):
            await self._store.write(inbox.accept, self._services.config, self._services.owner, approach, said)
            return
        try:
            command, values = typed.parse(self._commands, said.text)
            if has_files and any(it.hints.is_for_model for it in command.options if it.name in values):
                raise UserError("A command cannot pass files on. Send them with an ordinary message.")
            act = await self._prepare(approach, command, values, is_typed=True)
            await self._store.write(self._answer_in_public, approach, act)
        except Exception as error:
            failure = self._explain(error)
            await self._store.write(self._answer_in_public, approach, lambda *_: failure)

    async def command(self, approach: Approach, command: Command, values: Mapping[str, object]) -> Answer:
        """The answer is for the caller alone, and it says why if the command changed nothing."""
        try:
            act = await self._prepare(approach, command, values, is_typed=False)
            return await self._store.write(self._answer_in_private, approach, act)
        except Exception as error:
            return self._explain(error, is_for_owner=self._is_owner(approach))

    async def has_posted(self, approach: Approach, since: float) -> bool:
        """Waits a little for a command's posts in its own place. Returns whether they got through."""
        place, asker = approach.route.place, approach.origin(self._services.owner).asker

        async def any_among(query: Callable[[Transaction, str], Sequence[Post]]) -> bool:
            found = await self._store.read(query, place)
            return any(post.asker == asker and post.created_at >= since for post in found)

        with suppress(TimeoutError, StoreError):
            async with asyncio.timeout(POSTING_SECONDS):
                for tries in count(1):
                    if not await any_among(outbox.unsent_in):
                        return not await any_among(outbox.refused_in)
                    await asyncio.sleep(tries * POSTING_POLL_SECONDS)
        return False

    async def suggest(self, approach: Approach, suggest: Suggest, typed_so_far: str) -> list[Choice]:
        """Discord waits three seconds and takes no "later", so a store in trouble suggests nothing."""
        try:
            async with asyncio.timeout(SUGGESTING_SECONDS):
                choices = await self._store.read(suggest, self._services.config, approach)
        except (TimeoutError, StoreError):
            return []
        return [choice for choice in choices if typed_so_far.casefold() in choice.shown.casefold()]

    async def thread_lost(self, sender: str, channel_id: str, *, with_threads: bool = False) -> None:
        config = self._services.config
        await self._store.write(receipts.thread_lost, config, sender, channel_id, with_threads=with_threads)

    async def _prepare(
        self, approach: Approach, command: Command, values: Mapping[str, object], *, is_typed: bool
    ) -> Act:
        """An async command is accepted only together with its answer, so a crash between loses nothing."""
        if command.access is Access.OWNERS and not self._is_owner(approach):
            raise Refused(f"Only an owner can do that. {command.instead}".strip())
        if not iscoroutinefunction(handler := command.handler):
            return cast("Act", partial(handler, **values))
        call = await self._store.write(self._call, approach)
        answer: Answer = await handler(self._store, _as_typed(call) if is_typed else call, **values)
        return lambda *_: answer

    def _answer_in_public(self, tx: Transaction, approach: Approach, act: Act) -> None:
        if call := self._accept(tx, approach):
            answer, config = act(tx, _as_typed(call)), call.caller.config
            if not answer.is_posted:
                posts.post(
                    tx, config, call.caller.origin, answer.text, buttons=answer.buttons, files=answer.files
                )

    def _answer_in_private(self, tx: Transaction, approach: Approach, act: Act) -> Answer:
        if not (call := self._accept(tx, approach)):
            raise UserError("That has been done already.")
        answer, config = act(tx, call), call.caller.config
        if answer.notice and not approach.route.is_direct:
            posts.post(tx, config, call.caller.origin, answer.notice)
            answer = replace(answer, is_posted=not (answer.says_more or answer.buttons))
        return replace(answer, text=config.redact(answer.text))

    def _accept(self, tx: Transaction, approach: Approach) -> Call | None:
        """None for something that has been seen before."""
        is_new = trees.plant(tx, approach.origin(self._services.owner).tree_id)
        return self._call(tx, approach) if is_new else None

    def _call(self, tx: Transaction, approach: Approach) -> Call:
        config, origin = self._services.config, approach.origin(self._services.owner)

        def acting_in(session: Session) -> Caller:
            return policy.caller_for(config, session, origin, self._services.all_tools())

        addressed = acting_in(session := inbox.open_session(tx, config, approach, origin))
        caller = acting_in(sessions.get(tx, session.root_key)) if session.depth else addressed
        return Call(self._services, approach, caller, addressed)

    def _is_owner(self, approach: Approach) -> bool:
        return self._services.config.is_owner(approach.origin(self._services.owner).asker)

    def _explain(self, error: Exception, *, is_for_owner: bool = False) -> Answer:
        """Words a failure. A store's error may name its host or folder, so only an owner reads it."""
        if isinstance(error, UserError) or (is_for_owner and isinstance(error, StoreError)):
            return Answer(self._services.config.redact(str(error)))
        logger.opt(exception=error).error("A command failed")
        return Answer(
            "That went wrong on my side, and nothing was changed. The details are in the bot's log."
        )


def _as_typed(call: Call) -> Call:
    return replace(call, is_overheard=not call.approach.route.is_direct)

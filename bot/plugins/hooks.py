"""Calls the plugins' hooks, in the order of their names, and trusts none of them to return."""

import asyncio
import inspect
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from threading import Thread
from typing import Any

from loguru import logger

from bot.core.background import is_being_cancelled
from bot.plugins.plugin import Cancel, Completion, Outgoing, Plugin

HOOK_SECONDS = 10


class HookFailed(Exception):
    """Its text is for people. What the plugin raised may quote the reply, so that is only logged."""


async def message_sending(plugins: Mapping[str, Plugin], outgoing: Outgoing) -> str | Cancel:
    for name, plugin in plugins.items():
        if plugin.message_sending:
            answer: str | Cancel | None = await _call(name, plugin.message_sending, outgoing, (str, Cancel))
            if isinstance(answer, Cancel):
                return answer
            if answer is not None:
                outgoing = replace(outgoing, text=answer)
    return outgoing.text


async def delivery_target(plugins: Mapping[str, Plugin], completions: Sequence[Completion]) -> str | None:
    """One reply may answer several results. It moves only if all of them are sent to the same place."""
    for name, plugin in plugins.items():
        if hook := plugin.subagent_delivery_target:
            targets: set[str | None] = {await _call(name, hook, it, (str,)) for it in completions}
            if len(targets) == 1 and (target := targets.pop()):
                return target
    return None


async def _call(name: str, hook: Callable[[Any], object], event: object, kinds: tuple[type, ...]) -> Any:
    try:
        async with asyncio.timeout(HOOK_SECONDS) as limit:
            answer = await _in_own_thread(hook, event)
            if inspect.isawaitable(answer):
                answer = await answer
        if answer is not None and not isinstance(answer, kinds):
            raise TypeError(f"The hook returned a {type(answer).__name__}.")
        if isinstance(answer, str):
            answer.encode()  # half a character could not be stored
    except (Exception, SystemExit, asyncio.CancelledError):
        if is_being_cancelled():
            raise
        logger.exception("A hook of the plugin {} failed", name)
        how = f"did not answer in {HOOK_SECONDS:g} seconds" if limit.expired() else "failed"
        raise HookFailed(f"A reply was held back, as the plugin {name} {how}.") from None
    return answer


def _in_own_thread(hook: Callable[[Any], object], event: object) -> asyncio.Future[object]:
    """In the loop's pool, a hook that hangs would use up a thread and keep the process from ending."""
    outcome: Future[object] = Future()

    def call() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(hook(event))
            except BaseException as error:
                outcome.set_exception(error)

    Thread(target=call, daemon=True).start()
    return asyncio.wrap_future(outcome)

"""Asks a model, says what that cost or why it failed, and goes through the fallbacks."""

import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from loguru import logger

from bot.config.config import Config
from bot.core.entries import Reply, Usage
from bot.models.catalogue import Model
from bot.models.failures import Failure, quoted
from bot.models.gates import PROBE_SECONDS, Gates, Outage, gate_name
from bot.models.interface import (
    Answer,
    ContextOverflow,
    Declined,
    ModelError,
    OnText,
    Rejected,
    Request,
    Response,
    Unavailable,
)
from bot.models.prices import Price, Prices
from bot.models.transport import Query, Transport

__all__ = ["Answer", "Models", "first_answer"]

_ERRORS: dict[str, type[ModelError]] = {
    "overflow": ContextOverflow,
    "rejected": Rejected,
    "refused": Declined,
}
# A wrong address looks like an outage, so the advice cannot wait until the run gives up.
_MAY_BE_MISCONFIGURED = ("unreachable", "not_accepting")
_CHARACTERS_PER_TOKEN = 3


def _ignore(*_: object) -> None:
    pass


class Models:
    """The models of one process. Nothing here sleeps: a caller that gets `Unavailable` comes back later."""

    def __init__(self, config: Config, clock: Callable[[], float] = time.time) -> None:
        self._config = config
        self._clock = clock
        self._transport = Transport(config)
        self._prices = Prices()
        self.gates = Gates(clock)
        self.largest_accepted: dict[str, int] = {}  # by model, in estimated tokens

    def reconfigure(self, config: Config) -> None:
        """Applies from the next attempt on. Streams in progress, and open connections, stay."""
        self._config = config
        self._transport.reconfigure(config)

    async def warm_up(self) -> None:
        """Does what the first request to the default model would have to wait for. Nothing is sent."""
        for ref in self._config.default_agent.models[:1]:
            await self.price(ref)
            await self._transport.warm_up(ref)

    async def close(self) -> None:
        await self._transport.close()
        await self._prices.close()

    def model(self, ref: str) -> Model:
        """Some models' limits are known only once they are asked; `ask` gives `build` those."""
        return self._transport.model(ref)

    async def look_up(self, ref: str, agent_id: str) -> Model:
        """Returns the model with the limits that its provider publishes, unless that provider is failing."""
        if self.gates.closed(self._gate(ref, agent_id)):
            return self.model(ref)
        return await self._transport.look_up(ref, agent_id)

    async def price(self, ref: str) -> Price:
        return await self._prices.of(self.model(ref), self._transport.provider(ref))

    def outage_of(self, refs: Sequence[str], agent_id: str) -> Unavailable | None:
        """Returns why work that has not begun should stay queued, if all of these models are failing.

        Such work comes back a little after the gate opens, so that work which has begun is the probe.
        """
        errors = []
        for name in (self._gate(ref, agent_id) for ref in refs):
            if not (outage := self.gates.closed(name, margin=PROBE_SECONDS)):
                return None
            errors.append(error := _unavailable(name, outage, "", was_asked=False))
            error.retry_at += PROBE_SECONDS
        return _earliest(errors) if errors else None

    async def ask(
        self,
        ref: str,
        build: Callable[[Model], Request],
        *,
        agent_id: str,
        caller: str = "",
        on_text: OnText = _ignore,
        on_retry: Callable[[], None] = _ignore,
        silence_seconds: float = 300,
    ) -> Answer:
        """Makes one call, or raises `ModelError`. After `on_retry`, the text so far is void."""
        gate = self._gate(ref, agent_id)
        if outage := self.gates.closed(gate):
            raise _unavailable(gate, outage, caller, was_asked=False)
        self.gates.enter(gate)
        sent_at, tokens = self._clock(), 0

        def measured(model: Model) -> Request:
            nonlocal tokens
            tokens = (request := build(model)).estimated_tokens
            return request

        try:
            response = await self._send(ref, Query(measured, agent_id, on_text, on_retry, silence_seconds))
        except Failure as failure:
            partial = failure.partial
            billed = (
                await self._priced(_counted(partial), tokens) if partial and _has_content(partial) else None
            )
            if failure.kind != "call_rejected":
                raise self._error(ref, agent_id, caller, failure, billed).of_kind(failure.kind) from None
            response = partial or Response(Reply("", model=ref))
            reply = replace(response.reply, calls=(), reasoning=None)
            response = replace(response, reply=reply, ending="call_rejected", reason=failure.message)
        self.gates.succeeded(gate, sent_at)
        self.largest_accepted[ref] = max(self.largest_accepted.get(ref, 0), tokens)
        answer = await self._priced(response, tokens)
        if response.ending == "refused":
            words = quoted(response.reason, self._secrets(ref, agent_id))
            declined = Declined(
                f"{ref} declined to answer{words}", "rephrase it, or choose another model", answer
            )
            declined.said = response.reason if response.reason.strip() == response.reply.text.strip() else ""
            raise declined.of_kind("refused")
        return answer

    async def _send(self, ref: str, query: Query) -> Response:
        try:
            return await self._transport.send(ref, query)
        except Failure as failure:
            if failure.kind != "stale_reasoning":
                raise

        def without_reasoning(model: Model) -> Request:
            request = query.build(model)
            entries = [replace(it, reasoning=None) if isinstance(it, Reply) else it for it in request.entries]
            return replace(request, entries=entries)

        query.on_retry()
        return await self._transport.send(ref, replace(query, build=without_reasoning))

    def _error(
        self, ref: str, agent_id: str, caller: str, failure: Failure, billed: Answer | None
    ) -> ModelError:
        provider = self._transport.provider(ref)
        key = self._config.api_key(agent_id, provider.id)
        problem, advice = failure.explain(self.model(ref), provider, key, self._config.secrets)
        logger.warning("No reply from {}: {}", ref, problem)
        if not failure.is_transient:
            return _ERRORS.get(failure.kind, ModelError)(problem, advice, billed)
        gate, hint = gate_name(ref, key), advice if failure.kind in _MAY_BE_MISCONFIGURED else ""
        outage = self.gates.failed(gate, caller, (problem, advice, hint), failure.retry_after)
        return _unavailable(gate, outage, caller, was_asked=True, billed=billed)

    async def _priced(self, response: Response, estimated_prompt: int) -> Answer:
        reply = replace(response.reply, estimated_prompt=estimated_prompt)
        response = replace(response, reply=reply)
        if response.billed_usd is not None:
            return Answer(response, response.billed_usd)
        price = await self.price(reply.model)
        if reply.usage != Usage():
            usd = price.usd(reply.usage)
            return Answer(response, usd) if price.is_known else Answer(response, None, usd)
        return Answer(response, None, price.usd(Usage(estimated_prompt, _estimated_output(reply))))

    def _gate(self, ref: str, agent_id: str) -> str:
        return gate_name(ref, self._config.api_key(agent_id, self._transport.provider(ref).id))

    def _secrets(self, ref: str, agent_id: str) -> list[str]:
        return [self._config.api_key(agent_id, self._transport.provider(ref).id) or "", *self._config.secrets]


async def first_answer(refs: Sequence[str], ask: Callable[[str, bool], Awaitable[Answer]]) -> Answer:
    """Tries each model in turn. `ask` is also told whether an earlier one is only away for now.

    If none answers, the error is `Unavailable` if any of them may yet, and otherwise the first one's.
    """
    errors: list[ModelError] = []
    try:
        for ref in refs:
            try:
                answer = await ask(ref, any(isinstance(error, Unavailable) for error in errors))
            except ModelError as error:
                errors.append(error)
                continue
            if errors:
                switched = f"{ref} answered, because {errors[0].problem}. {answer.switched}".strip()
                return replace(answer, switched=switched)
            return answer
        raise _combined(errors)
    finally:
        errors.clear()  # or this frame and their tracebacks would hold each other, and the request


def _combined(errors: Sequence[ModelError]) -> ModelError:
    if transient := [error for error in errors if isinstance(error, Unavailable)]:
        return _earliest(transient)
    if not errors:
        return ModelError("no model is set", "set agents.defaults.model")
    errors[0].problem += ", and no fallback answered either" if len(errors) > 1 else ""
    return errors[0]


def _has_content(partial: Response) -> bool:
    """Whether the model had begun. An error that is a stream's first event is not billed."""
    reply = partial.reply
    return bool(
        reply.usage != Usage() or reply.text or reply.calls or reply.reasoning or partial.dropped_calls
    )


def _estimated_output(reply: Reply) -> int:
    return (len(reply.text) + sum(len(call.arguments) for call in reply.calls)) // _CHARACTERS_PER_TOKEN


def _counted(partial: Response) -> Response:
    """Counts the output of a broken stream, whose figures may be those of its first event."""
    if (usage := partial.reply.usage) == Usage():
        return partial
    usage = replace(usage, output=max(usage.output, _estimated_output(partial.reply)))
    return replace(partial, reply=replace(partial.reply, usage=usage))


def _unavailable(
    gate: str, outage: Outage, caller: str, *, was_asked: bool, billed: Answer | None = None
) -> Unavailable:
    error = Unavailable(outage.problem, outage.advice, billed)
    error.retry_at, error.was_asked, error.hint = outage.retry_at, was_asked, outage.hint
    error.head_start = outage.head_start(caller)
    error.retry_after = {gate: outage.retry_after} if outage.retry_after else {}
    return error


def _earliest(errors: Sequence[Unavailable]) -> Unavailable:
    """Returns the first error, with the time at which any of the models may be asked again."""
    first = errors[0]
    first.retry_after = {gate: until for error in errors for gate, until in error.retry_after.items()}
    first.retry_at, first.head_start = min((error.retry_at, error.head_start) for error in errors)
    first.was_asked = any(error.was_asked for error in errors)
    return first

"""Gets a run's next reply from its model or a fallback, keeping the history within that model's window."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from loguru import logger

from bot.agent import compaction, faults
from bot.agent.calls import ModelCalls, Output
from bot.agent.compaction import NoSummary, Summariser
from bot.agent.history import History
from bot.agent.loop import Journal, StepPlan, may_read
from bot.agent.requests import Prompt, build_request, tokens_in
from bot.agent.window import MIN_ROOM, Window, paged
from bot.config.config import Config
from bot.core.entries import Entry, Input, Reply
from bot.models.catalogue import Model
from bot.models.client import Answer, first_answer
from bot.models.interface import ContextOverflow, Declined, ModelError, Rejected, Request

OVERFLOW_RETRIES = 3

_MIN_WORTH_SUMMARISING = 500  # tokens; a summary of less would be about as long
_SAW_ONLY_THE_END = "It saw only the latest part of this conversation."


class _WindowChanged(Exception):
    """The server has said what the model's window is, and the request was planned for a larger one."""


@dataclass(slots=True)
class _Draft:
    """The history that one model is being asked with. It may be shorter than the one that is stored."""

    history: History
    is_stand_in: bool  # for a model that is only away for now
    is_cut: bool = False
    overflows: int = 0
    unexplained: ModelError | None = None  # the error, if it is only a guess that it means an overflow


class Mind:
    """Chooses what each model is sent, for one attempt at a run."""

    def __init__(self, config: Config, calls: ModelCalls, refs: Sequence[str]) -> None:
        """`refs` are the model, then its fallbacks."""
        self._config = config
        self._calls = calls
        self._journal = calls.journal
        self._refs = refs
        self._limits: dict[str, int] = {}  # on each model's room, from its overflow errors
        self._summariser = Summariser(config, calls, self._limits)
        self._excerpts: dict[tuple[str, int], str | None] = {}

    async def plan(self, prompt: Prompt) -> StepPlan:
        """Says what the next step may read, and what its call will cost."""
        journal, history = self._journal, self._journal.history
        ref = self._calls.admitted = self._refs[0]
        await self._calls.look_up(ref)
        window = self._window(prompt, ref)
        size = min(window.size(history.for_model(ref)), window.capacity)
        estimate = await self._calls.estimate(ref, prompt.tokens + size, window.ratio)
        room = max(window.capacity // 2 - _results_in_hand(journal), 0)
        return StepPlan(may_read(journal), room, estimate)

    async def reply(self, prompt: Prompt, output: Output) -> Answer:
        """Returns the step's reply, with its fault if it has one."""
        declined = self._journal.history.declined_by()
        refs = [ref for ref in self._refs if ref not in declined] or self._refs
        answer = await first_answer(refs, partial(self._ask, prompt, output))
        cut_text = faults.cut_text(reversed(self._journal.history.entries))
        tools = [tool.name for tool in prompt.tools]
        return answer.with_reply(faults.checked(self._config, answer.response, cut_text, tools))

    async def summarise_all(self) -> None:
        history, room = self._journal.history, self._window(Prompt(""), self._refs[0]).room
        await self._summariser.summarised(history, len(history.entries), self._refs, room, store=True)

    async def _ask(self, prompt: Prompt, output: Output, ref: str, is_stand_in: bool) -> Answer:
        """Asks one model.

        A cut, or a summary that only a guess called for, is stored once the shorter request has been
        accepted. Nothing is stored for a stand-in, since the model that it stands in for will be back.
        """
        await self._calls.look_up(ref)
        draft = _Draft(self._journal.history, is_stand_in)
        try:
            while not (answer := await self._try(prompt, output, ref, draft)):
                pass
        except Declined:
            await self._journal.record_refusal(ref)
            raise
        if is_stand_in:
            return replace(answer, switched=_SAW_ONLY_THE_END) if draft.is_cut else answer
        if draft.history is not self._journal.history:
            await self._journal.replace_history(draft.history, is_cut=draft.is_cut)
        return answer

    async def _try(self, prompt: Prompt, output: Output, ref: str, draft: _Draft) -> Answer | None:
        """Makes one call. Returns None if there is less room than was thought, and it is worth another."""
        planned, window = self._calls.models.model(ref), self._window(prompt, ref)
        entries = await self._entries(prompt, draft.history, ref, window)
        if not window.holds(entries) and (count := compaction.count_old(draft.history, window.capacity)):
            await self._shorten(draft, count, ref, window)
            entries = await self._entries(prompt, draft.history, ref, window)
        size = min(window.size(entries), window.capacity)

        def build(model: Model) -> Request:
            if prompt.room(model) < prompt.room(planned):  # some servers cut a long prompt without a word
                raise _WindowChanged
            return build_request(prompt, entries, model, window.room, window.capacity)

        try:
            return await self._calls.make(ref, build, round((prompt.tokens + size) * window.ratio), output)
        except _WindowChanged:
            return None
        except (ContextOverflow, Rejected) as error:
            if draft.unexplained or draft.overflows == OVERFLOW_RETRIES:
                raise
            if isinstance(error, Rejected):
                if not self._may_be_overflow(draft.history, ref, prompt.tokens + size, window):
                    raise
                draft.unexplained = Rejected(error.problem, error.advice)  # without the request in its frames
            draft.overflows += 1
            self._limits[ref] = max(size * 2 // 3, MIN_ROOM)
            return None

    def _may_be_overflow(self, history: History, ref: str, tokens: int, window: Window) -> bool:
        """Whether the request is the largest that the model has had, and a summary would shorten it."""
        answered = [
            it.estimated_prompt for it in history.entries if isinstance(it, Reply) and it.model == ref
        ]
        accepted = max([self._calls.models.largest_accepted.get(ref, 0), *answered])
        old = history.entries[: history.first_unseen()]
        return tokens > accepted and window.size(old) >= _MIN_WORTH_SUMMARISING

    async def _shorten(self, draft: _Draft, count: int, ref: str, window: Window) -> None:
        """Summarises the draft's first `count` entries, or cuts those for which no summary can be had."""
        end = draft.history.start + count
        if not draft.is_stand_in:
            store = draft.history is self._journal.history and not draft.unexplained
            try:
                draft.history = await self._summariser.summarised(
                    draft.history, count, [ref], window.room, store=store
                )
                return
            except (NoSummary, ContextOverflow, Declined, Rejected) as error:
                if draft.unexplained:
                    raise draft.unexplained from None
                logger.warning("Cutting a history, because its summary failed: {}", error)
            draft.history = self._journal.history if store else draft.history
        count, draft.is_cut = end - draft.history.start, True
        draft.history = compaction.cut(draft.history, count, window.capacity, for_good=not draft.is_stand_in)

    async def _entries(self, prompt: Prompt, history: History, ref: str, window: Window) -> list[Entry]:
        """Returns what the model is sent, with each oversized message as an excerpt and a file."""
        entries = history.for_model(ref)
        for index, entry in enumerate(entries):
            if not (isinstance(entry, Input) and window.is_oversized(entry)):
                continue
            if (key := (entry.text, window.room)) not in self._excerpts:
                can_read = any(tool.name == "read" for tool in prompt.tools)
                path = await self._journal.save_input(paged(entry.text)) if can_read else None
                self._excerpts[key] = path and window.excerpt(entry.text, path)
                if not path and entry.request == history.request:
                    await self._journal.note_input_cut()
            entries[index] = replace(entry, text=self._excerpts[key] or entry.text)
        return entries

    def _window(self, prompt: Prompt, ref: str) -> Window:
        model = self._calls.models.model(ref)
        return Window.of(prompt, model, self._journal.history.entries, self._limits.get(ref))


def _results_in_hand(journal: Journal) -> int:
    """Returns the tokens of the completions that this run has read, and not yet answered."""
    tokens, replies = 0, 0
    for entry in reversed(journal.history.entries if journal.hands_over else ()):
        if isinstance(entry, Reply) and (entry.is_final or (replies := replies + 1) > journal.steps):
            break
        if isinstance(entry, Input) and entry.source == "completion":
            tokens += tokens_in(entry.text)
    return tokens

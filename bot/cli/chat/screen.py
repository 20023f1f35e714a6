"""For a person: finished messages scroll by as usual, and what is under way stays above the prompt."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from prompt_toolkit import ANSI, PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, is_searching
from prompt_toolkit.formatted_text import AnyFormattedText, merge_formatted_text
from prompt_toolkit.history import FileHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.patch_stdout import patch_stdout

from bot.cli.chat import drawing
from bot.cli.chat.conversation import HOW_TO_ANSWER, LEAVING, Conversation, Note
from bot.cli.chat.markup import file_line
from bot.cli.printing import harmless
from bot.commands.typed import command_word
from bot.core.amounts import counted
from bot.core.background import first_of
from bot.core.errors import UserError
from bot.core.markdown import escape, shorten

_KEYS = "-# Tab completes · Alt-Enter adds a line · Ctrl-C stops the reply · Ctrl-D leaves"
_ROWS_FOR_TYPING = 4


class Screen:
    def __init__(self, conversation: Conversation, history_file: Path) -> None:
        history_file.touch(mode=0o600)
        self._conversation = conversation
        self._steps: asyncio.Queue[Callable[[], Awaitable[None]]] = asyncio.Queue()  # in the order typed
        self._is_warned = self._is_leaving = False
        self._session: PromptSession[None] = PromptSession(
            self._live_part,
            multiline=True,
            prompt_continuation="  ",
            history=FileHistory(history_file),
            completer=_Completer(conversation),
            complete_while_typing=Condition(lambda: self._session.default_buffer.text.startswith("/")),
            reserve_space_for_menu=6,
            key_bindings=self._bindings(),
            erase_when_done=True,
        )
        self._app = self._session.app

    async def run(self) -> None:
        conversation = self._conversation
        where = "embedded" if conversation.is_embedded else "through the gateway"
        about = escape(f"{conversation.session_key} · {conversation.model} · {where}")
        self._remark(f"**Threadwright** · type `/help` for commands\n-# {about}\n{_KEYS}")
        try:
            with patch_stdout():  # so that the log cannot write across the prompt
                await first_of(
                    self._prompt(),
                    self._take_steps(),
                    conversation.follow(self._show_post, self._app.invalidate),
                )
        finally:
            with suppress(UserError):
                await conversation.confirm()
        if self._is_leaving and (unfinished := self._unfinished()):
            self._remark(
                f"Cancelled {unfinished}."
                if conversation.is_embedded
                else f"The gateway goes on with {unfinished}. What comes of that will be here next time."
            )

    async def _prompt(self) -> None:
        with suppress(EOFError):  # the terminal has gone
            await self._session.prompt_async(handle_sigint=False, set_exception_handler=False)

    async def _take_steps(self) -> None:
        while not self._is_leaving:
            try:
                await (await self._steps.get())()
            except UserError as error:
                self._remark(f"{escape(str(error))} If nothing comes of that, press ↑ and send it again.")

    def _bindings(self) -> KeyBindings:
        keys = KeyBindings()

        @keys.add("enter", filter=~is_searching)
        def send(event: KeyPressEvent) -> None:
            if line := event.current_buffer.text.strip():
                event.current_buffer.append_to_history()
                self._steps.put_nowait(partial(self._enter, line))
            event.current_buffer.reset()

        @keys.add("escape", "enter")
        def add_line(event: KeyPressEvent) -> None:
            event.current_buffer.insert_text("\n")

        @keys.add("c-c", filter=~is_searching)
        def interrupt(event: KeyPressEvent) -> None:
            if self._conversation.view.activity or not event.current_buffer.text:
                self._steps.put_nowait(self._interrupt)
            else:
                event.current_buffer.reset()

        @keys.add("c-d", filter=Condition(lambda: not self._session.default_buffer.text))
        def leave(_: KeyPressEvent) -> None:
            self._steps.put_nowait(self._leave)

        return keys

    async def _enter(self, line: str) -> None:
        if line in LEAVING:
            await self._leave()
            return
        self._is_warned = False
        self._print(drawing.typed(self._prompt_text(), line, self._width))
        self._show(await self._conversation.enter(line))
        if command_word(line) == "help":
            self._remark(_KEYS)

    async def _interrupt(self) -> None:
        await self._catch_up()
        if self._conversation.view.activity:
            self._show(await self._conversation.interrupt())
        else:
            self._remark("-# No reply to stop. `/stop` stops sub-agents, and Ctrl-D leaves.")

    async def _leave(self) -> None:
        await self._catch_up()
        if self._conversation.is_embedded and not self._is_warned and (unfinished := self._unfinished()):
            self._is_warned = True
            self._remark(
                f"Leaving will cancel {unfinished}. Press Ctrl-D again to leave.\n"
                "-# With `threadwright gateway` running, work goes on after you leave."
            )
        else:
            self._is_leaving = True

    async def _catch_up(self) -> None:
        with suppress(UserError):
            await self._conversation.catch_up(self._show_post)

    def _unfinished(self) -> str:
        view = self._conversation.view
        named = [f"#{it['number']} {escape(it['label'])}" for it in view.own_tasks if not it["depth"]]
        parts = [
            "the reply in progress" if view.activity else "",
            f"{counted(len(view.own_tasks), 'sub-agent')} ({', '.join(named)})" if named else "",
        ]
        return " and ".join(filter(None, parts))

    @property
    def _width(self) -> int:
        return self._app.output.get_size().columns

    def _prompt_text(self) -> str:
        return f"{shorten(self._conversation.view.focus, 24)} ❯ ".lstrip()

    def _live_part(self) -> AnyFormattedText:
        view, trouble = self._conversation.view, self._conversation.trouble
        if trouble:
            return self._above_prompt([drawing.progress((), f"{trouble} Waiting for it…", self._width)])
        status = (
            f"{view.activity[:1].upper()}{view.activity[1:]}…" if view.activity and not view.draft else ""
        )
        if view.questions:
            status = f"Waiting for your approval. {HOW_TO_ANSWER}"
        progress = drawing.progress(view.tasks, status, self._width)
        room = max(1, self._app.output.get_size().rows - progress.count("\n") - 2 - _ROWS_FOR_TYPING)
        return self._above_prompt([drawing.ending(view.draft, self._width, room), progress])

    def _above_prompt(self, blocks: Iterable[str]) -> AnyFormattedText:
        above = ANSI("".join(f"{block}\n\n" for block in blocks if block))
        return merge_formatted_text([above, [("bold ansicyan", self._prompt_text())]])

    def _remark(self, text: str) -> None:
        self._show(Note(text))

    def _show(self, note: Note) -> None:
        if drawn := _drawn(note, self._width):
            self._print(drawn)

    async def _show_post(self, note: Note) -> None:
        """A long one takes a while to draw, and an embedded bot shares this loop."""
        if drawn := await asyncio.to_thread(_drawn, note, self._width):
            self._print(drawn)

    def _print(self, drawn: str) -> None:
        """Not by `in_terminal`: that leaves raw mode, and a Ctrl-C in that moment would end the process."""
        self._app.renderer.erase()
        self._app.output.write_raw(f"{drawn}\n\n")
        self._app.output.flush()
        self._app.invalidate()


def _drawn(note: Note, width: int) -> str:
    # Paths are left for the terminal to wrap, so that they can be copied whole.
    return "\n".join([*filter(None, [drawing.message(note.text, width)]), *map(file_line, note.files)])


class _Completer(Completer):
    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        """The prompt calls only the asynchronous form."""
        return ()

    async def get_completions_async(
        self, document: Document, complete_event: CompleteEvent
    ) -> AsyncGenerator[Completion, None]:
        if (line := document.text_before_cursor).startswith("/"):
            for value, about in await self._conversation.complete(line):
                yield Completion(harmless(value), -len(line.rpartition(" ")[2]), display_meta=harmless(about))

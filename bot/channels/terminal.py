"""The bot's side of `threadwright chat`.

Nothing is pushed to a terminal. Its posts wait in the outbox until one has fetched and shown them, and
each terminal remembers how far it has read, so it does not matter how many are open, or when.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from bot.channels.streaming import preview
from bot.commands import terminal
from bot.commands.catalogue import BUTTONS, COMMANDS
from bot.commands.command import Answer
from bot.commands.desk import Desk
from bot.commands.typed import command_word
from bot.core.amounts import duration
from bot.core.channel import Content, Decision
from bot.core.errors import WrongUsage
from bot.core.routes import TERMINAL, Route, decode_route
from bot.core.sizes import check_size
from bot.runtime.inbox import Approach, Said
from bot.runtime.progress import ProgressUpdate, RunEnded, RunStarted, TextArrived, TextEnded, ToolsInUse
from bot.runtime.services import Services
from bot.sessions import posts, threads
from bot.sessions.approvals import asking, wording
from bot.sessions.choices import models_of
from bot.subagents.views import runtime
from bot.turns import course, selecting
from bot.turns.request import TurnRequest
from storage import approvals, bindings, mail, outbox, runs, sessions, tasks
from storage.owners import GATEWAY
from storage.tables import Session, Task
from storage.transaction import Transaction

Json = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Request:
    """Making one twice has the effect of making it once."""

    verb: Literal["open", "look", "shown", "say", "press", "interrupt", "complete"]
    id: str
    agent: str | None = None
    session_key: str | None = None
    text: str = ""  # what was typed, or a button's subject
    action: Literal["result", "retry", "continue", "resume", "forget", Decision] = "result"
    read_to: int = 0  # the id of the last post that this terminal has shown


@dataclass(slots=True)
class _Writing:
    route: Route
    pieces: list[str] = field(default_factory=list)


class Terminals:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._store = services.store
        self._desk = Desk(services, COMMANDS)
        self._writing: dict[str, _Writing] = {}  # by run, like the tools
        self._tools: dict[str, str] = {}
        services.progress_listeners.append(self._on_progress)

    async def answer(self, request: Request) -> Json:
        check_size(request.text)
        if request.verb == "open":
            return await self._store.write(self._open, request)
        if not request.session_key:
            raise WrongUsage("That needs the session key that opening gave.")
        route = Route.to_terminal(request.session_key)
        agent_id = request.agent or self._services.config.default_agent.id
        approach = Approach(request.id, route, "owner", "Owner", agent_id)
        match request.verb:
            case "look":
                view = await self._store.read(self._view, route, request.read_to)
                return view | {"draft": self._draft(route)}
            case "shown":
                await self._store.write(_confirm, route, request.read_to)
            case "say" if command_word(request.text) == "help":
                return {"text": terminal.list_commands()}
            case "say":
                await self._desk.message(approach, Said(request.text, self._store.clock()))
            case "press":
                values = {"subject": request.text}
                return _told(await self._desk.command(approach, BUTTONS[request.action], values))
            case "interrupt":
                return _told(await self._desk.command(approach, terminal.stop_reply, {}))
            case "complete":
                config = self._services.config
                return {"choices": await self._store.read(terminal.complete, config, approach, request.text)}
        return {}

    def _on_progress(self, update: ProgressUpdate) -> None:
        match update:
            case TextArrived(run_id, piece) if run_id in self._writing:
                self._writing[run_id].pieces.append(piece)
            case TextEnded(run_id) if run_id in self._writing:
                self._writing[run_id].pieces.clear()
            case RunStarted(run, _, route) if route and route.channel == TERMINAL:
                self._writing[run.id] = _Writing(route)
            case RunStarted(run):
                self._writing.pop(run.id, None)
            case ToolsInUse(run, names):
                self._tools[run.id] = ", ".join(names)
            case RunEnded(run_id):
                self._writing.pop(run_id, None)
                self._tools.pop(run_id, None)

    def _open(self, tx: Transaction, request: Request) -> Json:
        config = self._services.config
        wanted = TurnRequest(run_id="", message="", agent=request.agent, session_key=request.session_key)
        session = selecting.open_session(tx, config, wanted, None)
        if self._services.owner != GATEWAY:
            course.refuse_if_busy(tx, config, session)
        route = Route.to_terminal(session.key)
        # A question that is still open is shown again, since nobody may allow what they have not seen.
        before_questions = [post_id - 1 for _, post_id in asking.open_at(tx, route)]
        return {
            "agent": session.agent_id,
            "session_key": session.key,
            "model": models_of(config, session)[0],
            "read_to": min([int(outbox.last_sent_id(tx, route.place) or 0), *before_questions]),
        }

    def _view(self, tx: Transaction, route: Route, read_to: int) -> Json:
        binding = bindings.at(tx, route.place)
        focused = sessions.get(tx, binding.session_key) if binding else None
        keys = [*([focused.key] if focused else []), route.target]
        heard = [it for key in keys if (it := sessions.find(tx, key)) and _owes_reply(tx, it, route)]
        return {
            "posts": [
                {"id": post.id, **_shown(posts.content_of(post))}
                for post in outbox.after(tx, route.place, read_to)
            ],
            "tasks": [self._row(tx, task, depth, route) for task, depth in _unfinished(tx, route.target)],
            "activity": self._activity(tx, heard[0].key) if heard else "",
            "focus": threads.name_of(focused) if focused else "",
            "questions": [approval_id for approval_id, _ in asking.open_at(tx, route)],
        }

    def _row(self, tx: Transaction, task: Task, depth: int, route: Route) -> Json:
        return {
            "number": task.number,
            "label": task.label,
            "depth": depth,
            "activity": self._activity(tx, task.child_key) if task.status == "running" else task.status,
            "runtime": duration(runtime(task, tx.now)),
            "is_ours": (decode_route(task.route), task.owner) == (route, self._services.owner),
        }

    def _activity(self, tx: Transaction, session_key: str) -> str:
        if approvals.open_in(tx, session_key):
            return wording.WAITING
        run = runs.live(tx, session_key)
        if not run or run.state != "running":
            return "queued"
        tools = self._tools.get(run.id)
        return f"using {tools}" if tools else "thinking"

    def _draft(self, route: Route) -> str:
        written = ("".join(it.pieces) for it in self._writing.values() if it.route == route)
        return "\n\n".join(filter(None, (preview(self._services.config, route, it)[0] for it in written)))


def _owes_reply(tx: Transaction, session: Session, route: Route) -> bool:
    """A conversation may be at work for Discord, but all that a focused sub-agent says is heard here."""
    run = runs.live(tx, session.key)
    if session.depth:
        return run is not None
    waiting = [letter for letter in mail.unread(tx, session.key) if letter.wakes and not letter.held]
    return any(decode_route(work.route) == route for work in (*waiting, *filter(None, [run])))


def _unfinished(tx: Transaction, requester_key: str, depth: int = 0) -> Iterator[tuple[Task, int]]:
    for task in tasks.unfinished_children(tx, requester_key):
        yield task, depth
        if task.started_at is not None:  # a follow-up that is queued shares its child with the task in hand
            yield from _unfinished(tx, task.child_key, depth + 1)


def _confirm(tx: Transaction, route: Route, read_to: int) -> None:
    for post in outbox.unsent_in(tx, route.place):
        if post.id <= read_to:
            outbox.confirm(tx, post, str(post.id))


def _told(answer: Answer) -> Json:
    content = Content(answer.text, tuple(answer.buttons), files=tuple(answer.attachments))
    return {} if answer.is_posted else _shown(content)


def _shown(content: Content) -> Json:
    return {
        "text": content.text,
        "files": [file.path for file in content.files],
        "buttons": [list(button) for button in content.buttons],
    }

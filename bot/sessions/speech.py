"""Where a run's own words go."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import NamedTuple

from bot.config.config import Config
from bot.core.channel import File
from bot.core.errors import UserError
from bot.core.media import split_media
from bot.core.routes import Route, decode_route
from bot.core.sanitising import is_silent
from bot.sessions import folders, mailbox, posts
from storage import bindings, outbox, runs, sessions, tasks
from storage.tables import Origin, PostKind, Run, Session
from storage.transaction import Transaction

MOST_ATTACHMENTS = 20


class Stage(NamedTuple):
    route: Route
    kind: PostKind = "message"
    footer: str = ""


def speaks_by_tool(config: Config, run: Run, tools: Collection[str]) -> bool:
    """Whether only what the run gives to the `message` tool is posted."""
    by_tool = config.messages.group_chat.visible_replies == "message_tool"
    return by_tool and "message" in tools and not decode_route(run.route).is_direct


def stage_of(tx: Transaction, session: Session, run: Run) -> Stage | None:
    """A sub-agent is heard only in a thread that it is bound to."""
    if session.depth:
        return bound_stage(tx, session.key)
    route = decode_route(run.route)
    if route.reports and run.hands_over and not run.asked:
        reports = replace(route, target=route.reports, parent=route.target, reports="")
        return Stage(reports, footer=f"\n-# From {route.link}")
    return Stage(route)


def heard_at(tx: Transaction, session: Session, run: Run) -> Route | None:
    stage = stage_of(tx, session, run)
    return stage.route if stage else None


def bound_stage(tx: Transaction, session_key: str) -> Stage | None:
    binding = bindings.of_session(tx, session_key)
    return Stage(decode_route(binding.route), "bound") if binding and binding.place else None


def say(
    tx: Transaction, config: Config, session: Session, run: Run, text: str, *, final: bool = False
) -> None:
    """Posts sanitised text in the place of its draft. Chosen silence counts as an answer."""
    if text:
        runs.note(tx, run, shown=True)
    stage = stage_of(tx, session, run) if text and not is_silent(text) else None
    if run.task_id and final and text:
        tasks.note_told(tx, run.task_id, told=stage is not None)
    if not stage:
        outbox.withdraw(tx, run.draft)
        return
    # The model may leave out the lines with which its children attached their files.
    owed = mailbox.owed(tx, session, run) if final and run.hands_over else []
    inherited = [(sessions.get(tx, task.child_key).agent_id, task.result) for task in owed]
    text, files = with_files(config, run, session.agent_id, text, inherited)
    posts.post(
        tx,
        config,
        run,
        text + stage.footer,
        route=stage.route,
        kind=stage.kind,
        source=run.task_id or run.id,
        files=files,
        draft=run.draft,
        ends_work=final,
    )


def with_files(
    config: Config, origin: Origin, agent_id: str, text: str, inherited: Iterable[tuple[str, str]] = ()
) -> tuple[str, list[File]]:
    """Turns `MEDIA:` lines into files, and names those that cannot be sent."""
    text, own = split_media(text)
    wanted = [(agent, path) for agent, result in inherited for path in split_media(result)[1]]
    wanted += [
        (agent_id, path) for path in own if all(path != other for _, other in wanted[:MOST_ATTACHMENTS])
    ]
    files, notes = [], []
    for agent, path in wanted[:MOST_ATTACHMENTS]:
        try:
            files.append(folders.file_to_send(config, agent, origin, path))
        except UserError as error:
            notes.append(f"-# {error}")
    if len(wanted) > MOST_ATTACHMENTS:
        notes.append(f"-# Only the first {MOST_ATTACHMENTS} files are attached.")
    return "\n".join([text, *notes]).strip(), list(dict.fromkeys(files))

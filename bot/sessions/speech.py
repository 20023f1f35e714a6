"""Where a run's own words go."""

from collections.abc import Collection
from typing import NamedTuple

from bot.config.config import Config
from bot.core.routes import Route, decode_route
from bot.core.sanitising import is_silent
from bot.sessions import mailbox, media, posts, retries
from storage import bindings, outbox, places, runs, tasks
from storage.tables import PostKind, Run, Session
from storage.transaction import Transaction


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
    if run.hands_over and not run.asked and (reports := route.for_reports) and _is_public(tx, route):
        return Stage(reports, footer=f"\n-# From {route.link}")
    return Stage(route)


def _is_public(tx: Transaction, route: Route) -> bool:
    return places.is_public(tx, route.guild, route.parent or route.target)


def heard_at(tx: Transaction, session: Session, run: Run) -> Route | None:
    stage = stage_of(tx, session, run)
    return stage.route if stage else None


def bound_stage(tx: Transaction, session_key: str) -> Stage | None:
    binding = bindings.of_session(tx, session_key)
    return Stage(decode_route(binding.route), "bound") if binding and binding.place else None


def is_bound_at(tx: Transaction, session_key: str, route: Route) -> bool:
    stage = bound_stage(tx, session_key)
    return stage is not None and stage.route.place == route.place


def say(
    tx: Transaction, config: Config, session: Session, run: Run, text: str, *, final: bool = False
) -> None:
    """Posts sanitised text in the place of its draft. Chosen silence counts as an answer."""
    if text:
        runs.note(tx, run, shown=True)
    stage = stage_of(tx, session, run) if text and not is_silent(text) else None
    if run.task_id and text:
        tasks.note_told(tx, run.task_id, told=stage is not None)
    if not stage:
        outbox.withdraw(tx, run.draft)
        return
    inherited, answered = [], []
    if final and run.task_id:
        inherited = media.beside_result(tx, tasks.get(tx, run.task_id))
    elif final and run.hands_over:
        inherited = media.of_results(tx, answered := mailbox.owed(tx, session, run))
    text, files = media.with_files(config, run, session, text, inherited)
    posts.post(
        tx,
        config,
        run,
        text + stage.footer,
        route=stage.route,
        kind=stage.kind,
        source=run.task_id or run.id,
        files=files,
        buttons=retries.retry_buttons(tx, answered),
        draft=run.draft,
        ends_work=final,
        spoken=True,
        answers=[task.id for task in answered],
    )

"""The transactions in which a turn begins and ends."""

import orjson

from bot.config.config import Config
from bot.core.errors import UserError, WrongUsage
from bot.core.exposure import Exposure
from bot.core.quoting import defuse, speaker_heading
from bot.core.routes import LOCAL_ASKER, SCRIPT, Route, decode_route, is_same_place
from bot.core.sizes import check_size
from bot.core.urls import urls_in
from bot.core.zones import timestamp
from bot.sessions import exposure, posts, queues
from bot.sessions.choices import find_model
from bot.sessions.resetting import renewed_if_stale
from bot.subagents import lifecycle, output_schema, stopping
from bot.turns import delivery, reports, selecting
from bot.turns.delivery import Destination
from bot.turns.request import TurnRequest, fallback_id
from storage import mail, owners, runs, sessions, tasks, trees, turns
from storage.tables import Origin, Session, Turn, TurnEnd
from storage.transaction import Transaction

DEFAULT_TIMEOUT_SECONDS = 600


def timeout_of(config: Config, request: TurnRequest) -> float:
    chosen = (request.timeout, config.agents.defaults.timeout_seconds, DEFAULT_TIMEOUT_SECONDS)
    return next(seconds for seconds in chosen if seconds is not None)


def worded(config: Config, request: TurnRequest) -> str:
    """The message as the model reads it. That is slow for a long one, so it is kept out of `begin`."""
    check_size(request.message)
    return defuse(config.redact.known(request.message))


def begin(
    tx: Transaction,
    config: Config,
    owner: str,
    request: TurnRequest,
    words: str,
    recipient: Route | None,
    destination: Destination | None,
) -> Session | None:
    """None if this run id has been taken before, here or by another process."""
    if not trees.plant(tx, request.run_id):
        return None
    session = selecting.open_session(tx, config, request, recipient)
    if is_embedded := owner != owners.GATEWAY:
        refuse_if_busy(tx, config, session)
    if request.verbose:
        sessions.change(tx, session, verbose=request.verbose == "on")
    route = Route.direct(SCRIPT, "", request.run_id, folder=request.cwd or "")
    if not request.session_id:  # which names the very transcript to go on with
        session = renewed_if_stale(tx, config, session, recipient or route)
    origin = Origin(tree_id=request.run_id, asker=LOCAL_ASKER, route=route.encode(), owner=owner)
    queues.require_room(tx, config, session.key, LOCAL_ASKER)
    schema, timeout = _schema(request), timeout_of(config, request)
    going = destination.or_last_route(session, request.reply_account) if destination else Destination()
    turns.create(
        tx,
        origin,
        session_key=session.key,
        model=_model(config, session, request),
        thinking=request.thinking,
        output_schema=schema,
        waits_for_all=is_embedded or request.waits_for_all,  # sub-agents end with their process
        delivery_route=going.route.encode() if going.route else "",
        delivery_refusal=going.refusal,
        due_at=tx.now + timeout if timeout else None,
    )
    text = f"{speaker_heading('owner', 'owner')} A script ({timestamp(tx.now, config.timezone)}): {words}"
    if schema:
        text += output_schema.instruction(schema)
    exposure.add_urls(tx, session, urls_in(words, bare=True))
    mail.put(tx, session.key, origin, "message", text, key=request.run_id, exposure=Exposure.PRIVATE)
    lifecycle.advance(tx, config, session)
    return sessions.get(tx, session.key)


def end_finished(tx: Transaction, config: Config, owner: str) -> set[str]:
    """Returns the ids of the turns that are still open."""
    for turn in turns.all_open(tx):
        if turn.owner == owner and not _is_at_work(tx, turn):
            _conclude(tx, config, turn)
    return {turn.id for turn in turns.all_open(tx)}


def end_overdue(tx: Transaction, config: Config, owner: str) -> None:
    for turn in turns.all_open(tx):
        if turn.owner == owner and turn.due_at is not None and turn.due_at <= tx.now:
            reason = f"The turn was stopped after {round(turn.due_at - turn.created_at, 3):g} s."
            waits = (run.wait_reason for run in runs.of_tree(tx, turn.id) if run.ended_at is None)
            why = next(filter(None, waits), None)
            reason += f" It was waiting, because {why}." if why else " Raise --timeout."
            abort(tx, config, turn.id, reason, "timeout")


def abort(tx: Transaction, config: Config, turn_id: str, reason: str, outcome: TurnEnd = "error") -> None:
    """After this, nothing more comes of the turn, even if its request has yet to be read from a socket."""
    trees.plant(tx, turn_id)
    delivery.give_up(tx, lambda post: delivery.is_of(post, turn_id), reason)
    if (turn := turns.find(tx, turn_id)) and turn.ended_at is None:
        session = sessions.get(tx, turn.session_key)
        stopping.halt(tx, config, session, lambda work: is_same_place(work.route, turn.route), reason)
        turns.end(tx, turn, outcome, reason)


def last_attempt(tx: Transaction, run_id: str) -> Turn | None:
    """A repeat of a turn that fell back means the run that took its place."""
    return turns.find(tx, fallback_id(run_id)) or turns.find(tx, run_id)


def has_acted(tx: Transaction, turn_id: str) -> bool:
    """Whether running it again could do something twice."""
    return any(run.used_tools for run in runs.of_tree(tx, turn_id))


def _is_at_work(tx: Transaction, turn: Turn) -> bool:
    run = runs.live(tx, turn.session_key)
    children = [
        task
        for task in tasks.unfinished_children(tx, turn.session_key)
        if is_same_place(task.route, turn.route)
    ]
    return (
        (run is not None and is_same_place(run.route, turn.route))
        or any(
            letter.wakes and is_same_place(letter.route, turn.route)
            for letter in mail.unread(tx, turn.session_key)
        )
        or any(turn.waits_for_all or task.awaited != "no" for task in children)
    )


def _conclude(tx: Transaction, config: Config, turn: Turn) -> None:
    own_runs, payloads = reports.own_runs(tx, turn), reports.payloads_of(tx, turn)
    if not own_runs or any(run.state != "succeeded" for run in own_runs) or own_runs[-1].yielded:
        turns.end(tx, turn, "error", " ".join(reports.notices_of(tx, turn)[-1:]) or "The turn was stopped.")
        return
    answer = payloads[-1].text if payloads else ""
    if problem := turn.output_schema and output_schema.violation(turn.output_schema, answer):
        _correct(tx, config, turn, problem)
        return
    for index, payload in enumerate(payloads if turn.delivery_route else ()):
        route, source = decode_route(turn.delivery_route), delivery.source_of(turn, index)
        posts.post(
            tx,
            config,
            turn,
            payload.text,
            route=route,
            kind="script",
            source=source,
            files=payload.files,
            spoken=True,
        )
    turns.end(tx, turn, "ok")


def _correct(tx: Transaction, config: Config, turn: Turn, problem: str) -> None:
    if turn.corrected:
        turns.end(tx, turn, "error", f"The answer did not meet --output-schema: {problem}")
        return
    turns.use_correction(tx, turn)
    note = output_schema.correction("answer", problem)
    mail.put(tx, turn.session_key, turn, "message", note)
    lifecycle.advance(tx, config, sessions.get(tx, turn.session_key))


def refuse_if_busy(tx: Transaction, config: Config, session: Session) -> None:
    run, children = runs.live(tx, session.key), tasks.unfinished_children(tx, session.key)
    is_gateways = any(work.owner == owners.GATEWAY for work in filter(None, [run, *children]))
    if is_gateways and not tx.link.is_alive(owners.GATEWAY):
        raise UserError(
            f"The session {session.key} has work that the gateway must resume first. "
            "Start `threadwright gateway`, or use another --session-key."
        )
    if run:
        raise UserError(
            f"Another process is running the session {session.key}. Wait, or use another --session-key."
        )


def _model(config: Config, session: Session, request: TurnRequest) -> str | None:
    found = find_model(config, session, request.model) if request.model else None
    if request.model and not found:
        raise WrongUsage(f"--model {request.model!r} is unknown or not allowed. See `threadwright models`.")
    return found


def _schema(request: TurnRequest) -> str:
    if not request.output_schema:
        return ""
    try:
        schema = orjson.loads(request.output_schema)
        if not isinstance(schema, dict):
            raise UserError("it is not an object")
        return output_schema.checked(schema)
    except (orjson.JSONDecodeError, UserError) as error:
        raise WrongUsage(f"--output-schema cannot be used: {error}") from None

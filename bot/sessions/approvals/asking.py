"""Putting a question where somebody can answer it, and keeping its messages true."""

from collections.abc import Mapping, Sequence

from bot.config.config import Config
from bot.core.channel import Channel
from bot.core.errors import Refused, UserError
from bot.core.questions import Question
from bot.core.routes import SCRIPT, TERMINAL, Route, asker_on, decode_route
from bot.sessions import posts, speech
from bot.sessions.approvals import deciding, wording
from storage import approvals, outbox, runs, tasks
from storage.tables import Approval, Post, Run
from storage.transaction import Transaction

ANSWER_SECONDS = 600
LONGEST_DETAILS = 7000


def place_of(tx: Transaction, run: Run) -> Route:
    stage = speech.bound_stage(tx, run.session_key)
    return stage.route if stage else decode_route(run.route)


async def approver_at(
    config: Config, channels: Mapping[str, Channel], run: Run, place: Route, question: Question
) -> str | None:
    """The id of an approver who can see that place, if one can. Raises if nobody could answer anywhere."""
    if place.channel == TERMINAL:
        return None
    if obstacle := _obstacle(config, channels, place):
        raise Refused(
            f"To {question.action} needs approval, and {obstacle}. An admin can change {question.setting}."
        )
    approvers = config.approvers(place.account)
    if asker := next((it for it in approvers if asker_on(place.channel, it) == run.asker), None):
        return asker
    return None if place.private else await channels[place.sender].first_viewer(place, approvers)


def put(
    tx: Transaction,
    config: Config,
    claimed: Run,
    call_id: str,
    question: Question,
    place: Route,
    viewer: str | None,
) -> None:
    """`viewer` is what `approver_at` found."""
    run = runs.current(tx, claimed)
    # Only our own secrets are hidden: what merely looks like one could be the part that does harm.
    details = config.redact.known(question.details)
    if len(details) > LONGEST_DETAILS or len(shown := wording.visible(details)) > LONGEST_DETAILS:
        raise UserError(f"This needs approval, and a person is shown {LONGEST_DETAILS} characters at most.")
    is_first = not approvals.open_in(tx, run.session_key)
    approval = approvals.create(
        tx, run, call_id, ANSWER_SECONDS, action=question.action, details=shown, digest=question.digest
    )
    if place.is_local or (viewer and place.is_direct):
        _post(tx, approval, place)
        return
    target = config.account(place.account).exec_approvals.target
    may_hold_credential = config.redact(details) != details
    is_asked_here = viewer and target != "dm" and not may_hold_credential
    if viewer and is_asked_here:
        _post(tx, approval, place, ping=viewer if is_first else "")
    elif is_first:
        posts.post(tx, config, run, wording.ASKED_ELSEWHERE, route=place, kind="passing")
    if not is_asked_here or target == "both":
        _post_in_dms(tx, config, approval, place)


def refused(tx: Transaction, config: Config, post: Post) -> None:
    """Discord would not take a message of a question."""
    approval = approvals.find(tx, post.source.rpartition(":")[2])
    if not approval:
        return
    for later in _posts_of(tx, approval):  # nobody may allow what they have seen only in part
        if later.place == post.place and later.settled_at is None:
            outbox.confirm(tx, later, None)
    if approval.ended_at is None:
        _post_in_dms(tx, config, approval, decode_route(post.route))
        if not any(_with_buttons(tx, approval)):
            deciding.settle(tx, approval, "undeliverable")


def tell_outcomes(tx: Transaction) -> None:
    """However a question has ended, its messages lose their buttons and say how."""
    for approval in approvals.take_untold(tx):
        for post in _with_buttons(tx, approval):
            route = decode_route(post.route)
            content = wording.answered(approval, posts.content_of(post), route)
            posts.put(
                tx, approval, outbox.final_key(post.key), route, content, "passing", post.source, post.key
            )


def open_at(tx: Transaction, route: Route) -> list[tuple[str, int]]:
    """Each question that awaits an answer there, with the id of its post."""
    return [
        (approval.id, post.id)
        for approval in approvals.all_open(tx)
        for post in _with_buttons(tx, approval)
        if post.place == route.place
    ]


def _obstacle(config: Config, channels: Mapping[str, Channel], place: Route) -> str:
    if place.channel == SCRIPT:
        return "nobody can give that to `threadwright agent`"
    if place.sender not in channels:
        return "Discord is not connected"
    if not config.account(place.account).exec_approvals.enabled:
        return f"{config.key_of(place.account, 'exec_approvals')}.enabled is false"
    return "" if config.approvers(place.account) else "commands.ownerAllowFrom names no owner to give it"


def _post_in_dms(tx: Transaction, config: Config, approval: Approval, place: Route) -> None:
    for approver in config.approvers(place.account):
        _post(tx, approval, Route.to_person(asker_on(place.channel, approver), place.account))


def _post(tx: Transaction, approval: Approval, route: Route, ping: str = "") -> None:
    """Once in each place, and not through `posts.post`, which would redact it and align its tables."""
    key = f"approval:{approval.id}:{route.place}"
    if not outbox.find(tx, f"{key}:0"):
        for number, part in enumerate(
            wording.question(approval, tasks.find(tx, approval.work_id), route, ping)
        ):
            posts.put(tx, approval, f"{key}:{number}", route, part, "question", _source(approval))


def _source(approval: Approval) -> str:
    return f"{approval.run_id}:{approval.id}"  # so that it is erased with what the run has said


def _posts_of(tx: Transaction, approval: Approval) -> Sequence[Post]:
    return outbox.of_source(tx, _source(approval))


def _with_buttons(tx: Transaction, approval: Approval) -> list[Post]:
    """Those that have been posted, or still may be."""
    return [
        post
        for post in _posts_of(tx, approval)
        if (post.message_id or post.settled_at is None) and posts.content_of(post).buttons
    ]

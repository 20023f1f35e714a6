"""Putting a question where somebody can answer it, and keeping its messages true."""

from collections.abc import Sequence

from bot.config.channels import policy_of
from bot.config.config import Config
from bot.core.channel import Channel
from bot.core.errors import Refused, UserError
from bot.core.questions import Question
from bot.core.routes import LOCAL_ASKER, Route, asker_on, decode_route, user_id_of
from bot.sessions import posts, speech
from bot.sessions.approvals import deciding, wording
from storage import approvals, outbox, runs, tasks
from storage.tables import Approval, Post, Run
from storage.transaction import Transaction

ANSWER_SECONDS = 600
LONGEST_FILE = 200_000


def put(tx: Transaction, config: Config, claimed: Run, call_id: str, question: Question) -> None:
    """Only stores it, as a worker has no Discord. Raises if nobody could answer anywhere."""
    run = runs.current(tx, claimed)
    if obstacle := _obstacle(config, _place_of(tx, run), run.asker, question):
        raise Refused(
            f"To {question.action} needs approval, and {obstacle}. An admin can change {question.setting}."
        )
    # Only our own secrets are hidden: what merely looks like one could be the part that does harm.
    details = config.redact.known(question.details)
    most = LONGEST_FILE if question.may_be_long else wording.LONGEST_IN_MESSAGES
    if len(details) > most or len(shown := wording.visible(details)) > most:
        raise UserError(f"This needs approval, and a person is shown {most} characters at most. Shorten it.")
    approvals.create(
        tx,
        run,
        call_id,
        ANSWER_SECONDS,
        action=question.action,
        details=shown,
        digest=question.digest,
        is_confirmation=question.is_confirmation,
        site=question.site,
    )


def unposted(tx: Transaction, owner: str) -> list[tuple[Approval, Route]]:
    """Each with the place where its work speaks."""
    return [
        (approval, _place_of(tx, approval))
        for approval in approvals.all_open(tx)
        if approval.owner == owner and not _posts_of(tx, approval)
    ]


async def approver_at(config: Config, channel: Channel, place: Route, approval: Approval) -> str | None:
    """The id of somebody who can answer and can see that place, if anybody can."""
    policy = policy_of(config, place)
    approvers = [user_id_of(it) for it in policy.approvers()]
    deciders = [user_id_of(approval.asker)] if approval.is_confirmation else approvers
    may_be_bot = approval.is_confirmation and not place.is_direct and policy.allows_bots
    if may_be_bot and approval.asker != LOCAL_ASKER and not await channel.first_viewer(place, deciders):
        deciders = approvers  # a bot cannot press a button
    if own := next((it for it in deciders if asker_on(place.channel, it) == approval.asker), None):
        return own
    return None if place.private else await channel.first_viewer(place, approvers)


def show(tx: Transaction, config: Config, approval_id: str, place: Route, viewer: str | None) -> None:
    """`viewer` is what `approver_at` found."""
    if not (approval := approvals.find(tx, approval_id)) or approval.outcome or _posts_of(tx, approval):
        return
    if place.is_local or (viewer and place.is_direct):
        _post(tx, approval, place)
        return
    is_first = not any(_posts_of(tx, it) for it in approvals.open_in(tx, approval.session_key))
    target = policy_of(config, place).approval_target
    may_hold_credential = config.redact(approval.details) != approval.details
    is_asked_here = viewer and target != "dm" and not may_hold_credential
    if viewer and is_asked_here:
        _post(tx, approval, place, ping=viewer if is_first else "")
    elif is_first:
        posts.post(tx, config, approval, wording.ASKED_ELSEWHERE, route=place, kind="passing")
    if not is_asked_here or target == "both":
        _ask_in_dms(tx, config, approval, place)


def give_up(tx: Transaction, approval_id: str) -> None:
    if (approval := approvals.find(tx, approval_id)) and not approval.outcome:
        deciding.settle(tx, approval, "undeliverable")


def refused(tx: Transaction, config: Config, post: Post) -> None:
    """Discord would not take a message of a question."""
    approval = approvals.find(tx, post.source.rpartition(":")[2])
    if not approval:
        return
    for later in _posts_of(tx, approval):  # nobody may allow what they have seen only in part
        if later.place == post.place and later.settled_at is None:
            outbox.confirm(tx, later, None)
    if approval.ended_at is None:
        _ask_in_dms(tx, config, approval, decode_route(post.route))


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


def _place_of(tx: Transaction, work: Run | Approval) -> Route:
    stage = speech.bound_stage(tx, work.session_key)
    return stage.route if stage else decode_route(work.route)


def _obstacle(config: Config, place: Route, asker: str, question: Question) -> str:
    policy = policy_of(config, place)
    if (obstacle := policy.approval_obstacle()) or place.is_local:
        return obstacle
    if question.is_confirmation and asker != LOCAL_ASKER:
        return ""
    return "" if policy.approvers() else "commands.ownerAllowFrom names no owner to give it"


def _ask_in_dms(tx: Transaction, config: Config, approval: Approval, place: Route) -> None:
    for approver in policy_of(config, place).approvers():
        _post(tx, approval, Route.to_person(approver, place.account))
    if not _with_buttons(tx, approval):
        give_up(tx, approval.id)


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

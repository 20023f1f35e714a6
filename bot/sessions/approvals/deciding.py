"""How a question ends, and what that means for the call that waits for it."""

from typing import Literal

from bot.config.config import Config
from bot.core.errors import Refused, UserError
from bot.core.questions import Question
from bot.core.routes import LOCAL_ASKER, decode_route, user_id_of
from bot.sessions import mailbox
from bot.sessions.approvals import wording
from storage import approvals, runs
from storage.tables import Approval, ApprovalEnd, Run, Session
from storage.transaction import Transaction

Verdict = Literal["unasked", "waiting", "allowed"]

_CHANGED = "What this call would do has changed since approval was asked for. It was not run; make it again."
_REFUSALS: dict[ApprovalEnd | None, str] = {
    "denied": "A person denied this, so it was not run. Do not try to do the same in another way.",
    "expired": "Nobody approved this in time, so it was not run. Ask again only if you are told to.",
    "undeliverable": "This needs approval, and Discord let me reach no approver. It was not run.",
    "skipped": mailbox.SKIPPED,
    "void": _CHANGED,
}


def verdict(
    tx: Transaction, claimed: Run, session: Session, call_id: str, question: Question | None
) -> Verdict:
    """Raises, with words for the model, if the call must not run."""
    run = runs.current(tx, claimed)
    approval = approvals.find(tx, approvals.id_of(run, call_id))
    if approval and approval.outcome in _REFUSALS:
        raise Refused(_REFUSALS[approval.outcome])
    if approval and not (question and question.digest == approval.digest):
        raise UserError(_CHANGED)
    if not question:
        return "allowed"
    if mailbox.is_steered(tx, session, run):
        raise UserError(mailbox.SKIPPED)
    if approval:
        return "allowed" if approval.outcome else "waiting"
    return "allowed" if approvals.is_granted(tx, run, question.action) else "unasked"


def decide(tx: Transaction, config: Config, approval_id: str, outcome: ApprovalEnd, by: str) -> str:
    """Returns how the question stands now. Only the first decision counts."""
    if not (approval := approvals.find(tx, approval_id)):
        raise UserError("That question is too old: its record has been removed.")
    if by != LOCAL_ASKER and user_id_of(by) not in config.approvers(decode_route(approval.route).account):
        raise Refused("Only an owner or an approver of this bot can decide that.")
    if approval.due_at is None:
        return f"That was settled already. {wording.outcome(approval)}."
    if approval.due_at <= tx.now:
        settle(tx, approval, "expired")
    elif outcome == "allowed_for_task":
        for covered in approvals.open_in(tx, approval.session_key):
            if covered.action == approval.action:
                settle(tx, covered, outcome, by)
    else:
        settle(tx, approval, outcome, by)
    return f"{wording.outcome(tx.get(Approval, approval.id))}."


def settle(tx: Transaction, approval: Approval, outcome: ApprovalEnd, by: str = "") -> None:
    approvals.end(tx, approval, outcome, by)
    if (run := runs.find(tx, approval.run_id)) and run.state == "queued":
        runs.release(tx, run)


def expire_due(tx: Transaction, owner: str) -> None:
    for approval in approvals.due(tx):
        if approval.owner == owner:
            settle(tx, approval, "expired")


def withdraw_if_steered(tx: Transaction, session: Session, run: Run) -> None:
    if (waiting := approvals.open_in(tx, session.key)) and mailbox.is_steered(tx, session, run):
        for approval in waiting:
            settle(tx, approval, "skipped")


def withdraw(tx: Transaction, run: Run, call_id: str) -> None:
    """For a call that has got its result without an answer, as when its tool was taken away."""
    if (approval := approvals.find(tx, approvals.id_of(run, call_id))) and not approval.outcome:
        approvals.end(tx, approval, "void")

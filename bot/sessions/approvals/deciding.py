"""How a question ends, and what that means for the call that waits for it."""

from typing import Literal

from bot.config.config import Config
from bot.core.errors import Refused, UserError
from bot.core.questions import Question
from bot.core.routes import decode_route
from bot.sessions import mailbox
from bot.sessions.approvals import sites, wording
from storage import approvals, runs, sessions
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
    if approval and approval.is_confirmation and not question:
        return "allowed"  # as when its site has been allowed since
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
    is_own = approval.is_confirmation and by == approval.asker
    if not (is_own or sites.is_approver(config, decode_route(approval.route), by)):
        asker = "the person who asked, " if approval.is_confirmation else ""
        raise Refused(f"Only {asker}an owner or an approver of this bot can decide that.")
    if approval.due_at is None:
        return f"That was settled already. {wording.outcome(approval)}."
    if approval.due_at <= tx.now:
        settle(tx, approval, "expired")
    elif outcome == "allowed_for_task":
        for covered in approvals.open_in(tx, approval.session_key):
            if covered.action == approval.action:
                settle(tx, covered, outcome, by)
    elif outcome == "allowed_site":
        _allow_site(tx, config, approval, by)
    else:
        settle(tx, approval, outcome, by)
    return f"{wording.outcome(tx.get(Approval, approval.id))}."


def _allow_site(tx: Transaction, config: Config, approval: Approval, by: str) -> None:
    if not approval.site:
        raise UserError("That question is not about a site.")
    sites.allow(tx, config, approval, sessions.get(tx, approval.session_key).root_key, approval.site, by)
    for covered in approvals.all_open(tx):
        if covered.site == approval.site and sites.place_of(covered) == sites.place_of(approval):
            settle(tx, covered, "allowed_site", by)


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

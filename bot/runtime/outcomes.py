"""The ways in which a run ends, each with all that follows from it in the same transaction."""

from bot.agent.budget import LimitReached
from bot.config.config import Config
from bot.core.channel import Button
from bot.core.entries import Input
from bot.core.markdown import escape
from bot.core.quoting import RUNTIME
from bot.sessions import history, mailbox, posts
from bot.subagents import completions, lifecycle
from storage import runs, tasks, trees
from storage.tables import Run, RunEnd, Session, TaskEnd
from storage.transaction import Transaction

HAND_OVER_PAUSES = (0.5, 1, 2)

_EMPTY = "The model sent an empty reply. Please ask again."
_SPEAK = f"{RUNTIME} Nothing that you wrote was shown. Answer the result above."
_RETRIABLE = ("failed", "timed_out", "lost")
_TASK_ENDS: dict[RunEnd, TaskEnd] = {"timed_out": "timed_out", "lost": "lost", "tombstoned": "lost"}


def finish(tx: Transaction, config: Config, run: Run, session: Session) -> None:
    runs.end(tx, run, "succeeded")
    # A requester that yields still owes its answer, and gives it when it is woken.
    if not run.yielded:
        note_answered(tx, run, session)
    lifecycle.advance(tx, config, session)


def note_answered(tx: Transaction, run: Run, session: Session) -> None:
    """The results that the run has read are delivered, whatever becomes of it now."""
    if run.hands_over:
        for task in mailbox.owed(tx, session, run):
            tasks.set_delivery(tx, task.id, "delivered", told_by=run.id)
        runs.note(tx, run, hands_over=False)


def finish_speechless(tx: Transaction, config: Config, run: Run, session: Session) -> None:
    if run.hands_over:
        history.append(tx, session.id, Input(_SPEAK, "runtime"))
    if run.task_id and not run.hands_over:
        finish(tx, config, run, session)  # its result is then what a tool said
    else:
        fail(tx, config, run, session, _EMPTY)


def fail(tx: Transaction, config: Config, claimed: Run, session: Session, reason: str) -> None:
    run = runs.current(tx, claimed)
    if run.hands_over and run.retries < len(HAND_OVER_PAUSES):
        runs.retry_later(tx, run, HAND_OVER_PAUSES[run.retries])
    else:
        abandon(tx, config, run, session, "failed", reason)


def halt_at_limit(
    tx: Transaction, config: Config, claimed: Run, session: Session, reached: LimitReached
) -> None:
    run = runs.current(tx, claimed)
    scope = f"{run.tree_id}:{trees.get(tx, run.tree_id).continued}" if reached.shared else run.id
    who = f"**{escape(session.label)}** has" if session.depth and not reached.shared else "Work has"
    notice, buttons = f"{who} stopped. {reached}", [Button("Continue", "continue", run.id)]
    posts.post(
        tx,
        config,
        run,
        notice,
        once=f"limit:{scope}:{reached.limit}",
        buttons=buttons,
        source=run.task_id or "",
        ends_work=True,
    )
    abandon(tx, config, run, session, "limited", str(reached))


def abandon(tx: Transaction, config: Config, run: Run, session: Session, state: RunEnd, reason: str) -> None:
    """Ends a run that will give no answer, and tells whoever waits for one."""
    reason = config.redact(reason)
    runs.stop(tx, run, state)
    if run.task_id:
        # People hear of a limit from `halt_at_limit`, so their agent need not be paid to repeat it.
        told = state == "limited" and session.depth == 1
        task = tasks.get(tx, run.task_id)
        status = _TASK_ENDS.get(state, "failed")
        lifecycle.end_task(tx, config, task, status, reason, "if_awaited" if told else "always")
        return
    # Input that the run never got as far as reading would only start another run that ends the same way.
    unread = mailbox.take(tx, session, run) if not run.steps and run.purpose == "turn" else []
    hands_over = run.hands_over or any(map(mailbox.is_result, unread))
    owed = mailbox.owed(tx, session, run) if hands_over else []
    for task in owed:
        tasks.set_delivery(tx, task.id, "failed")
        buttons = [Button("Show result", "result", task.id), Button("Retry", "retry", task.id)]
        notice = f"{completions.headline(task)}, but I could not write my answer."
        posts.post(
            tx,
            config,
            run,
            notice if state == "limited" else f"{notice}\n-# {reason}",
            buttons=buttons,
            ends_work=task == owed[0] and state != "limited",
        )
    if state != "limited" and (run.asked or not owed):
        can_retry = run.asked and state in _RETRIABLE
        buttons = [Button("Retry", "retry", run.id)] if can_retry else []
        posts.post(tx, config, run, reason, buttons=buttons, ends_work=not owed)
    lifecycle.advance(tx, config, session)

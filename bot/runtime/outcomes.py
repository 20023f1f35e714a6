"""The ways in which a run ends, each with all that follows from it in the same transaction."""

from bot.agent import faults
from bot.agent.faults import Unfinished
from bot.agent.outcome import Failed, Limited
from bot.config.config import Config
from bot.core.channel import Button
from bot.core.sanitising import sanitise
from bot.models.interface import Declined
from bot.runtime import accounting
from bot.sessions import history, mailbox, posts, retries, speech, threads
from bot.subagents import completions, lifecycle, results
from storage import runs, tasks, trees
from storage.tables import Run, RunEnd, Session, TaskEnd
from storage.transaction import Transaction

HAND_OVER_PAUSES = (0.5, 1, 2)

_DECLINED = "-# The model declined this, so it is left out of the conversation from here on."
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


def fail(tx: Transaction, config: Config, claimed: Run, session: Session, failure: Failed) -> None:
    """Ends the run with this reason. A hand-over is first tried again, unless the model has had its tries."""
    run, error = accounting.release(tx, runs.current(tx, claimed)), failure.error
    reason = str(error)
    if (
        run.hands_over
        and run.retries < len(HAND_OVER_PAUSES)
        and not isinstance(error, Declined | Unfinished)
    ):
        runs.retry_later(tx, run, HAND_OVER_PAUSES[run.retries])
        return
    if isinstance(error, Declined):
        runs.note(tx, run, stopped_by="declined")
        if error.said and not (run.task_id or run.hands_over):
            speech.say(tx, config, session, run, sanitise(error.said, config.redact))
            reason = _DECLINED
    abandon(tx, config, runs.current(tx, run), session, failure.state, reason)


def halt_at_limit(tx: Transaction, config: Config, claimed: Run, session: Session, reached: Limited) -> None:
    run = runs.current(tx, claimed)
    runs.note(tx, run, stopped_by=reached.limit)
    scope = f"{run.tree_id}:{trees.get(tx, run.tree_id).continued}" if reached.shared else run.id
    who = f"{threads.title_of(tx, session)} has" if session.depth and not reached.shared else "Work has"
    notice, buttons = f"{who} stopped. {reached.reason}", [Button("Continue", "continue", run.id)]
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
    abandon(tx, config, run, session, "limited", reached.reason)


def abandon(tx: Transaction, config: Config, run: Run, session: Session, state: RunEnd, reason: str) -> None:
    """Ends a run that will give no answer, and tells whoever waits for one."""
    reason = config.redact(reason)
    runs.stop(tx, run, state)
    if run.task_id:
        # People hear of a limit from `halt_at_limit`, so their agent need not be paid to repeat it.
        told = state == "limited" and session.depth == 1
        task = tasks.get(tx, run.task_id)
        status = _TASK_ENDS.get(state, "failed")
        reason += results.partial_progress(tx, config, session, task)
        lifecycle.end_task(tx, config, task, status, reason, "if_awaited" if told else "always")
        return
    if run.steps and not speech.speaks_by_tool(config, run, ["message"]):
        begun = faults.cut_text(history.newest_first(tx, session.id))
        speech.say(tx, config, session, run, sanitise(begun, config.redact))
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
        can_retry = run.asked and state in retries.RETRIABLE and not run.stopped_by
        buttons = [Button("Retry", "retry", run.id)] if can_retry else []
        posts.post(tx, config, run, reason, buttons=buttons, ends_work=not owed)
    lifecycle.advance(tx, config, session)

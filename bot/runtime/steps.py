"""The transactions of a run's steps. Each begins at the fence, and returns what it added to the history."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from yarl import URL

from bot.agent.budget import Estimate
from bot.agent.history import History
from bot.agent.loop import StepPlan
from bot.agent.outcome import Continue, Failed, Finished, Limited, StepOutcome, Waiting
from bot.agent.requests import tokens_in
from bot.config.config import Config
from bot.core.entries import Entry, Fault, Input, Reply, ToolResult
from bot.core.errors import UserError
from bot.core.exposure import Exposure
from bot.core.quoting import RUNTIME
from bot.core.routes import Route
from bot.core.sanitising import is_silent
from bot.models.client import Answer
from bot.runtime import accounting, outcomes
from bot.sessions import exposure, history, mailbox, posts, speech
from bot.sessions.approvals import deciding
from bot.subagents import completions
from bot.subagents.spawning import time_note
from storage import approvals, events, outbox, runs, saved_files, tasks, transcripts
from storage.saved_files import Shared
from storage.tables import Mail, Run, Session
from storage.transaction import Transaction

# No model may be sent what has been erased since the attempt began, so a new one loads the history again.
RELOAD = Waiting("slot")

_UNSPOKEN = "The model posted nothing."
_SPEAK = f"{RUNTIME} Nothing that you wrote was shown. Answer the result above."
_RESUMED = "The bot was restarted, and this run has been resumed. Carry on from where you were."
_INPUT_CUT = "-# That was too long for the model, which saw only its start and its end."
_CUT = "-# This conversation outgrew the model and could not be summarised, so its oldest part was cut."


class Step(NamedTuple):
    """A step's outcome, and what the journal needs to keep up with the store."""

    outcome: StepOutcome
    entries: Sequence[Entry] = ()
    hands_over: bool = False
    heard_at: Route | None = None
    exposure: Exposure = Exposure.BOTH


def begin(tx: Transaction, config: Config, claimed: Run, session: Session, note: str, plan: StepPlan) -> Step:
    """Moves the step's input from the mailbox into the transcript, and admits its model call."""
    if (run := runs.current(tx, claimed)).history_changed:
        return Step(RELOAD)
    reads = not run.yielded and plan.reads != "nothing"
    letters = mailbox.take(tx, session, run, plan.room, results=plan.reads == "all") if reads else []
    notes = (_RESUMED if run.interrupted and not run.yielded else "", note)
    entries = [Input(f"{RUNTIME} {text}", "runtime") for text in notes if text]
    if run.yielded or not (letters or run.steps):
        if entries:
            history.append(tx, session.id, *entries)
        outcomes.finish(tx, config, run, session)
        return Step(Finished())
    if not run.steps and (children := tasks.unfinished_children(tx, session.key)):
        entries.append(Input(completions.active_block(children), "runtime"))
    entries += _inputs(tx, config, letters, session, run)
    entries = [replace(it, request=run.tree_id) for it in entries]
    position = history.append(tx, session.id, *entries) if entries else 0
    if run.task_id and not run.steps:
        tasks.start(tx, tasks.get(tx, run.task_id), position)
    hands_over = run.hands_over or any(map(mailbox.is_result, letters))
    added = min(sum(tokens_in(entry.text) for entry in entries), plan.room or 0)
    estimate = replace(plan.estimate, usd=plan.estimate.usd + added * plan.estimate.usd_per_token)
    obstacle = accounting.admit_call(tx, config, run, session, estimate)
    runs.note(
        tx,
        run,
        steps=run.steps + 1,
        interrupted=False,
        hands_over=hands_over,
        asked=run.asked or any(letter.kind != "completion" for letter in letters),
        shown=run.shown and not any(letter.wakes for letter in letters),
    )
    heard_at = speech.heard_at(tx, session, runs.current(tx, run))
    exposed = exposure.add_mail(tx, config, run, letters)
    return Step(obstacle or Continue(), entries, hands_over, heard_at, exposed)


def record_reply(
    tx: Transaction,
    config: Config,
    claimed: Run,
    session: Session,
    answer: Answer,
    text: str,
    by_tool: bool = False,
) -> Step:
    """`text` is what people may see of the reply, unless the run speaks only `by_tool`."""
    run, reply = runs.current(tx, claimed), answer.reply
    entries: list[Entry] = [reply]
    if steered := mailbox.is_steered(tx, session, run):
        entries += [ToolResult(call.id, call.name, mailbox.SKIPPED, is_error=True) for call in reply.calls]
    history.append(tx, session.id, *entries)
    accounting.charge(tx, config, run, session, answer)
    runs.end_wait(tx, run)
    # An agent that speaks by tool, and has done so, needs no last words.
    is_done = by_tool and run.shown and not run.task_id and reply.has_fault("empty")
    if reply.fault and not (reply.calls or is_done):
        if not reply.has_fault("cut_text"):  # whose draft the rest will grow
            outbox.withdraw(tx, run.draft)
        _note_switch(tx, config, run, answer)
        runs.note(tx, run, resumes=0)
        return Step(Continue(), entries)
    text = "" if by_tool and not is_silent(text) else text
    speech.say(tx, config, session, run, text, final=not reply.calls)
    _note_switch(tx, config, run, answer)
    if reply.calls or steered:
        if text and not reply.calls:
            outcomes.note_answered(tx, run, session)
        runs.note(tx, run, resumes=0, begun_calls=None)
        return Step(Continue(), entries)
    if run.hands_over and not (text or run.shown or run.task_id):
        history.append(tx, session.id, Input(_SPEAK, "runtime"))
        return Step(Failed(UserError(_UNSPOKEN)), entries)
    outcomes.finish(tx, config, run, session)
    return Step(Finished(), entries)


def _note_switch(tx: Transaction, config: Config, run: Run, answer: Answer) -> None:
    if answer.switched:
        posts.post(
            tx, config, run, f"-# {answer.switched}", once=f"switch:{run.tree_id}:{answer.reply.model}"
        )


def record_refusal(tx: Transaction, claimed: Run, session: Session, ref: str) -> Reply:
    runs.current(tx, claimed)
    history.append(tx, session.id, refusal := Reply("", model=ref, fault=Fault("declined")))
    return refusal


def begin_call(tx: Transaction, claimed: Run, call_id: str) -> bool:
    """Marks a call with side effects as begun. False if it was begun before."""
    run = runs.current(tx, claimed)
    begun = run.begun_calls or []
    if call_id not in begun:
        runs.note(tx, run, begun_calls=[*begun, call_id], used_tools=True)
    return call_id not in begun


def park(tx: Transaction, claimed: Run, session: Session, call_ids: Sequence[str]) -> None:
    """Until one of these calls has its answer. After an early one, or a steer, the run goes round again."""
    run = runs.current(tx, claimed)
    deciding.withdraw_if_steered(tx, session, run)
    asked = (approvals.find(tx, approvals.id_of(run, call_id)) for call_id in call_ids)
    deadlines = [approval.due_at for approval in asked if approval]  # the others wait behind these
    runs.park(tx, run, None if None in deadlines else min(filter(None, deadlines)))


def record_result(
    tx: Transaction,
    claimed: Run,
    session: Session,
    result: ToolResult,
    brings: Exposure = Exposure.NONE,
    urls: Sequence[URL] = (),
) -> ToolResult:
    runs.note(tx, run := runs.current(tx, claimed), resumes=0, used_tools=True)
    deciding.withdraw(tx, run, result.call_id)
    history.append(tx, session.id, result)
    exposure.add(tx, session.key, brings)
    exposure.add_urls(tx, session, urls)
    return result


def admit_call(
    tx: Transaction, config: Config, claimed: Run, session: Session, estimate: Estimate
) -> Limited | Waiting | None:
    run = runs.current(tx, claimed)
    return RELOAD if run.history_changed else accounting.admit_call(tx, config, run, session, estimate)


def charge(tx: Transaction, config: Config, claimed: Run, session: Session, answer: Answer) -> None:
    accounting.charge(tx, config, runs.current(tx, claimed), session, answer)


def record_unbilled_call(tx: Transaction, claimed: Run, ref: str, failure: str, seconds: float) -> None:
    events.record(tx, "model.called", runs.current(tx, claimed), failure, seconds, model=ref)


def record_summary(
    tx: Transaction, config: Config, claimed: Run, session: Session, shorter: History, is_cut: bool
) -> None:
    if (run := runs.current(tx, claimed)).history_changed:
        return  # it may retell what has been erased
    transcripts.summarise(tx, session.id, shorter.summary, shorter.start)
    if is_cut:
        posts.post(tx, config, run, _CUT, once=f"cut:{run.tree_id}")


def keep_saved_input(tx: Transaction, claimed: Run, home: Shared, name: str) -> bool:
    """Has the file removed, and returns False, if its message may have been deleted while it was written."""
    run = runs.find(tx, claimed.id)
    if run and run.attempt == claimed.attempt and not run.history_changed:
        return True
    saved_files.add(tx, home, name, source=claimed.tree_id, record_id="")
    saved_files.erase(tx, saved_files.named(tx, home.root_key, name))
    return False


def note_input_cut(tx: Transaction, config: Config, claimed: Run) -> None:
    run = runs.current(tx, claimed)
    posts.post(tx, config, run, _INPUT_CUT, once=f"input cut:{run.tree_id}")


def _inputs(
    tx: Transaction, config: Config, letters: Sequence[Mail], session: Session, run: Run
) -> list[Input]:
    ended = [letter.text for letter in letters if letter.kind == "completion"]
    if any(map(mailbox.is_result, letters)):
        left = mailbox.count_results(tx, session, run)
        texts = [*ended, time_note(tx, config)]  # the request may be hours old
        return [Input(completions.with_instructions(texts, session, left), "completion")]
    return [Input(text, "completion") for text in ended] + [
        Input(
            letter.text,
            "task" if letter.kind == "task" else "person",
            tuple(letter.images or ()),
            message_key=letter.message_key,
        )
        for letter in letters
        if letter.kind != "completion"
    ]

"""The product's transactions on a real store, one at a time, with the caller as the model and the clock."""

import itertools
import json
from contextlib import closing, contextmanager
from functools import cache
from types import SimpleNamespace

from bot.agent import faults
from bot.agent.budget import Estimate
from bot.agent.loop import StepPlan, may_read, note_for_model
from bot.agent.outcome import Continue, Failed, Finished, Limited, Waiting
from bot.config.loading import config_from
from bot.core.entries import Reply, ToolCall, ToolResult, Usage
from bot.core.errors import UserError
from bot.core.routes import Route
from bot.gateway.jobs import scheduled_jobs
from bot.models.interface import Answer, Declined, Response, Unavailable
from bot.runtime import inbox, recovery, steps
from bot.runtime.dispatcher import claim_runs
from bot.runtime.runner import apply_outcome
from bot.runtime.scheduler import run_transaction_jobs
from bot.sessions import history
from bot.subagents.caller import Caller
from bot.tools import policy
from bot.tools.builtin import TOOLS
from storage import runs, tasks, trees
from storage.database import connect
from storage.owners import GATEWAY
from storage.transaction import Transaction, rows_of
from tests.harness.config import merged
from tests.harness.postgres import store_in

OWNER, MEMBER = "100000000000000001", "100000000000000002"

_PROVIDER = {"baseUrl": "http://127.0.0.1:9/v1", "api": "openai-completions", "models": [{"id": "main"}]}
_CONFIG = {
    "models": {"providers": {"scripted": _PROVIDER}},
    "agents": {"defaults": {"model": "scripted/main"}},
    "commands": {"ownerAllowFrom": [OWNER]},
}
_all_of = cache(rows_of)


@contextmanager
def open_bench(state_dir, **defaults):
    """Nothing is committed, so one folder serves any number of benches in turn."""
    config = config_from(merged(_CONFIG, {"agents": {"defaults": defaults}}), state_dir=state_dir)
    with closing(connect(store_in(state_dir))) as link:
        link.begin_writing()
        yield Bench(link, config)
        link.rollback()


class Bench:
    def __init__(self, link, config):
        self.config = config
        self.driver = link.driver
        self.tx = Transaction(link, 1_800_000_000.0)
        self._ids = itertools.count(1)

    def write(self, work, *args, **kwargs):
        self.tx.now += 0.001
        self.driver.execute("SAVEPOINT write")
        try:
            return work(self.tx, *args, **kwargs)
        except Exception:
            self.driver.execute("ROLLBACK TO write")
            raise
        finally:
            self.driver.execute("RELEASE write")

    def rows(self, table):
        return self.tx.all(_all_of(table))

    def task(self, text):
        (found,) = (task for task in tasks.newest_first(self.tx) if task.text == text)
        return found

    def skip(self, seconds):
        self.tx.now += seconds
        self.write(run_transaction_jobs, scheduled_jobs(), self.config, GATEWAY)

    def crash(self, down_for=1):
        self.tx.now += down_for
        self.write(recovery.recover, self.config, GATEWAY)
        self.write(run_transaction_jobs, scheduled_jobs(), self.config, GATEWAY)

    # As a person

    def ask(self, text="Hello", *, by=OWNER, channel="1", process=GATEWAY):
        self.write(
            inbox.accept, self.config, process, self._approach(by, channel), inbox.Said(text, self.tx.now)
        )

    def command(self, work, *args, by=OWNER, channel="1", **kwargs):
        def act(tx):
            origin = (approach := self._approach(by, channel)).origin(GATEWAY)
            trees.plant(tx, origin.tree_id)
            session = inbox.open_session(tx, self.config, approach, origin)
            return work(tx, Caller(self.config, session, origin, list(TOOLS)), *args, **kwargs)

        return self.write(act)

    # As the dispatcher and the model

    def claim(self, process=GATEWAY):
        return self.write(claim_runs, self.config, process)

    def begin(self, claim, usd=0):
        """The step, or None if the run has ended or been parked instead. `usd` is its estimate."""
        run = runs.current(self.tx, claim.run)
        journal = SimpleNamespace(history=self._history(claim), steps=run.steps, hands_over=run.hands_over)
        try:
            note = note_for_model(journal)
        except faults.Unfinished as error:
            return self.end(claim, Failed(error))
        if isinstance(note, Limited):
            return self.end(claim, note)
        plan = StepPlan(may_read(journal), estimate=Estimate(usd))
        return self._settle(claim, self.write(steps.begin, self.config, *claim, note, plan))

    def end(self, claim, outcome):
        self.write(apply_outcome, self.config, *claim, outcome)

    def start(self, process=GATEWAY):
        """Claims the one queued run, and begins its step."""
        (claim,) = self.claim(process)
        assert self.begin(claim)
        return claim

    def reply(self, claim, text="", calls=(), usd=0.001, cut_short=False):
        """Returns the calls that are to be made, or None if the run goes no further."""
        calls = tuple(ToolCall(f"call{next(self._ids)}", name, json.dumps(given)) for name, given in calls)
        sent = Response(Reply(text, calls, model="scripted/main", usage=Usage(10, 5), cut_short=cut_short))
        reply = faults.checked(self.config, sent, faults.cut_text(reversed(self._history(claim).entries)), ())
        step = self.write(steps.record_reply, self.config, *claim, Answer(Response(reply), usd), reply.text)
        skipped = len(step.entries) > 1
        return (() if skipped else calls) if self._settle(claim, step) else None

    def use(self, claim, call):
        def act(tx):
            run, tool = runs.current(tx, claim.run), TOOLS[call.name]
            offered = policy.allowed(self.config, claim.session, run, TOOLS)
            caller = Caller(self.config, claim.session, run, offered, run)
            return str(tool.function(tx, caller, tool.arguments.parse(call.arguments)))

        try:
            output = self.write(act)
        except UserError as refusal:
            output = str(refusal)
        self.write(steps.record_result, *claim, ToolResult(call.id, call.name, output))

    def call(self, claim, *calls):
        """One step of tool calls, and the beginning of the next."""
        for call in self.reply(claim, calls=calls):
            self.use(claim, call)
        return self.begin(claim)

    def delegate(self, claim, *texts, **arguments):
        """Spawns a task for each text, and ends the run."""
        self.call(claim, *(spawning(text, **arguments) for text in texts))
        self.reply(claim, "Started.")

    def fail(self, claim):
        self.end(claim, Failed(UserError("The provider is down.")))

    def meet_an_outage(self, claim, retry_after=0):
        outage = Unavailable("the provider is down", "try again later")
        outage.was_asked, outage.retry_at = True, self.tx.now + retry_after
        outage.retry_after = {"gate": outage.retry_at} if retry_after else {}
        self.end(claim, Waiting("provider", outage=outage))

    def decline(self, claim):
        self.write(steps.record_refusal, *claim, "scripted/main")
        self.end(claim, Failed(Declined("the model declined", "rephrase it")))

    def get_stuck(self, claim):
        self.end(claim, Limited("repeats", "Stuck.", shared=False))

    def _settle(self, claim, step):
        """Stores the step's outcome, and returns the step if the run goes on."""
        if not isinstance(step.outcome, Continue | Finished):
            self.end(claim, step.outcome)
        return step if step.outcome == Continue() else None

    def _history(self, claim):
        return history.load(self.tx, claim.session, claim.run.tree_id)

    def _approach(self, user_id, channel):
        parent, _, target = channel.rpartition("/")  # "1/2" is a thread in channel 1
        route = Route("discord", "default", target, guild="9", parent=parent)
        return inbox.Approach(str(next(self._ids)), route, user_id, "Somebody", "main")


def spawning(text, **arguments):
    return "sessions_spawn", {"task": text, "label": "helper", **arguments}


def yielding(wait_for="any"):
    return "sessions_yield", {"waitFor": wait_for}

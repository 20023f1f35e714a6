"""Whatever people, models and crashes do, in whatever order, the lifecycle keeps its promises."""

import itertools
import re
from collections import Counter
from contextlib import ExitStack, suppress

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from bot.core.channel import MessageRefused, Sent, Undeliverable
from bot.core.entries import decode
from bot.core.errors import UserError
from bot.core.routes import decode_route
from bot.runtime import receipts, recovery
from bot.runtime.continuing import continue_tree, retry_run, retry_task
from bot.sessions import mailbox, retries, threads
from bot.sessions.posts import content_of
from bot.subagents import control, focus
from bot.subagents.completions import for_people
from storage import bindings, outbox, runs, sessions, spend, tasks
from storage.owners import GATEWAY
from storage.runs import Fenced
from storage.tables import Mail, Post, Run, Session, Task, TranscriptEntry, Tree
from tests.runtime.bench import MEMBER, OWNER, open_bench, spawning, yielding

CHILDREN, DEPTH, TASKS_PER_TREE = 3, 3, 8
USD_PER_CALL, ESTIMATE = 0.001, 0.01

PEOPLE = st.sampled_from([OWNER, MEMBER])
PICKS = st.integers(0, 11)
MOVES = st.sampled_from(
    [
        *("spawn", "spawn, yield any", "spawn, yield all", "spawn with a timeout", "answer") * 2,
        *("spawn in a thread", "spawn in a thread, yield any", "spawn for one task in a thread"),
        *("yield any", "yield all", "keep silent", "say nothing", "fail", "get stuck", "kill"),
        *("outage", "outage", "wait an hour", "wait a day", "decline", "be cut off", "be cut off"),
    ]
)


class Lifecycle(RuleBasedStateMachine):
    def __init__(self, state_dir):
        super().__init__()
        self.state_dir, self.stack, self.bench = state_dir, ExitStack(), None
        self.numbers = itertools.count()
        self.attempts = []  # that the dispatcher would be carrying out
        self.thinking = set()  # the ids of runs that wait for the model
        self.open_calls = {}  # by run id; like the transcript's, they outlast a crash
        self.given_up = set()  # the ids of tasks whose result a person has said to drop
        self.retries = Counter()
        self.archived = set()

    @initialize(
        slots=st.integers(1, 3), calls=st.sampled_from([1000, 1000, 12, 5]), usd=st.sampled_from([20, 0.025])
    )
    def configure(self, slots, calls, usd):
        self.slots, self.calls, self.usd = {"chat": 1, "subagent": slots}, calls, usd
        subagents = {"maxConcurrent": slots, "maxChildrenPerAgent": CHILDREN, "maxSpawnDepth": DEPTH}
        budget = {"modelCallsPerTree": calls, "tasksPerTree": TASKS_PER_TREE, "usdPerTree": usd}
        self.bench = self.stack.enter_context(
            open_bench(self.state_dir, maxConcurrent=1, subagents=subagents, budget=budget)
        )
        self.ask(OWNER)
        self.move(0, "spawn", pause=False)

    # Models

    @rule(moves=st.lists(st.tuples(PICKS, MOVES), min_size=2, max_size=6))
    def work(self, moves):
        for pick, move in moves:
            self.move(pick, move, pause=False)

    @rule(
        pick=PICKS,
        moves=st.lists(st.sampled_from(["be cut off", "say nothing", "outage"]), min_size=2, max_size=4),
    )
    def keep_going_wrong(self, pick, moves):
        for move in moves:
            self.move(pick, move, pause=False)
            self.bench.skip(1)

    @rule(pick=PICKS, move=MOVES, pause=st.booleans())
    def move(self, pick, move, pause):
        """With `pause`, other things may happen between the reply and its tool calls."""
        self.dispatch()
        if not self.attempts:
            return
        claim = self.attempts[pick % len(self.attempts)]
        if self.reach_the_model(claim):
            self.thinking.remove(claim.run.id)
            if self.answer(claim, move) and not pause:
                self.reach_the_model(claim)
        self.dispatch()

    def reach_the_model(self, claim):
        if claim.run.id not in self.thinking:
            for call in self.open_calls.pop(claim.run.id, ()):
                self.bench.use(claim, call)
            if step := self.bench.begin(claim, ESTIMATE):
                self.thinking.add(claim.run.id)
                others = f"steered by {MEMBER if claim.run.asker.endswith(OWNER) else OWNER}"
                assert not any(others in entry.text for entry in step.entries)
        return claim.run.id in self.thinking

    def answer(self, claim, move):
        bench = self.bench
        if end := {"fail": bench.fail, "get stuck": bench.get_stuck, "decline": bench.decline}.get(move):
            return end(claim)
        if move in (waits := {"outage": 0, "wait an hour": 3600, "wait a day": 86_400}):
            return bench.meet_an_outage(claim, waits[move])
        calls = []
        if "spawn" in move:
            extras = {"runTimeoutSeconds": 30, "cleanup": "delete"} if "timeout" in move else {}
            if "thread" in move:
                # A fork would copy results that have been read, and those are counted.
                extras = {
                    "thread": True,
                    "context": "isolated",
                    "mode": "run" if "one task" in move else "session",
                }
            calls += [spawning(self.job(), **extras), spawning(self.job())]
        if "yield" in move:
            calls.append(yielding(move.split()[-1]))
        if move == "kill":
            calls.append(("subagents", {"action": "kill", "target": "last"}))
        text = {"answer": "Done.", "keep silent": "NO_REPLY", "be cut off": "Half "}.get(move, "A remark.")
        text = "" if move == "say nothing" else text
        to_make = bench.reply(claim, text, calls, USD_PER_CALL, cut_short=move == "be cut off")
        self.open_calls[claim.run.id] = to_make or ()
        return to_make is not None

    def dispatch(self):
        self.attempts += self.bench.claim()
        running = runs.running_attempts(self.bench.tx, GATEWAY)
        for stale in [it for it in self.attempts if (it.run.id, it.run.attempt) not in running]:
            with pytest.raises(Fenced):
                self.bench.reply(stale, "Too late.")
            self.attempts.remove(stale)
            self.thinking.discard(stale.run.id)

    # People

    @rule(by=PEOPLE)
    def ask(self, by):
        self.bench.ask(by=by)

    @rule(by=PEOPLE, pick=PICKS, action=st.sampled_from(["steer", "send", "send for the model", "kill"]))
    def control_a_task(self, by, pick, action):
        if not (known := self.bench.rows(Task)):
            return
        task = known[-1 - pick % len(known)]
        with suppress(UserError):
            if action == "steer":
                self.bench.command(control.steer, task, "Faster.", by=by)
            elif action == "kill":
                self.bench.command(control.kill, task.id, by=by)
            else:
                route = task.route if action == "send" else ""
                self.bench.command(control.send, task, self.job(), reply_route=route, by=by)

    @rule(by=PEOPLE)
    def steer_the_reply(self, by):
        for run in runs.all_live(self.bench.tx):
            if run.lane == "chat":
                with suppress(UserError):
                    self.bench.command(control.steer_own_run, f"steered by {run.asker[-18:]}", by=by)

    @rule(by=PEOPLE)
    def stop(self, by):
        def theirs(rows):
            return [row for row in rows if by == OWNER or row.asker.endswith(by)]

        self.given_up |= {task.id for task in theirs(self.bench.rows(Task))}
        self.bench.command(control.stop, by=by)
        assert not theirs(runs.all_live(self.bench.tx))
        assert not theirs(tasks.all_unfinished(self.bench.tx))

    @rule()
    def press_retry_or_continue(self):
        failed = [task for task in self.bench.rows(Task) if task.delivery == "failed"]
        with suppress(UserError):
            if limited := [run for run in self.bench.rows(Run) if run.state == "limited"]:
                self.bench.command(continue_tree, limited[0].id)
            elif failed:
                self.bench.command(control.retry_delivery, failed[0])
        self.retries.update(it.id for it in failed if tasks.get(self.bench.tx, it.id).delivery != "failed")

    @rule(pick=PICKS)
    def retry_what_failed(self, pick):
        bench = self.bench
        offered = {button.subject for post in bench.rows(Post) for button in content_of(post).buttons}
        failed = [(retry_task, task) for task in bench.rows(Task) if retries.can_retry(bench.tx, task)]
        failed += [(retry_run, run) for run in bench.rows(Run) if run.id in offered and not run.stopped_by]
        if failed:
            with suppress(UserError):
                bench.command(*failed[pick % len(failed)])

    # Threads

    @rule(by=PEOPLE, pick=PICKS, place=st.sampled_from(["1", "1/2", "1/3"]))
    def bind(self, by, pick, place):
        # All work stays in one conversation's tree, so that one stop reaches it.
        known = [it for it in self.bench.rows(Session) if it.root_key.endswith(":channel:1")]
        with suppress(UserError):
            self.bench.command(focus.focus, known[-1 - pick % len(known)], by=by, channel=place)

    @rule(pick=PICKS, people=st.lists(PEOPLE, min_size=1, max_size=3))
    def talk_in_a_thread(self, pick, people):
        self.hear_from_discord(refuse="nothing")
        if binding := self.a_binding(pick):
            for by in people:
                self.bench.ask(by=by, channel=f"1/{decode_route(binding.route).target}")

    @rule(pick=PICKS)
    def unbind(self, pick):
        if binding := self.a_binding(pick):
            self.bench.write(threads.end, self.bench.config, binding, "somebody ended that")

    @rule(
        refuse=st.sampled_from(["nothing", "thread", "bound"]),
        how=st.sampled_from([Undeliverable, MessageRefused]),
    )
    def hear_from_discord(self, refuse, how=Undeliverable):
        bench = self.bench
        for post in bench.rows(Post):
            if post.settled_at is not None:
                continue
            if post.kind == refuse:
                before = tasks.find(bench.tx, post.source)
                bench.write(receipts.refused, bench.config, post, how("Refused."))
                if before and tasks.get(bench.tx, before.id).delivery != before.delivery:
                    self.retries[before.id] += 1
            elif post.kind == "thread":
                bench.write(receipts.sent, bench.config, post, Sent(f"10{post.id}"))
            else:
                bench.write(outbox.confirm, post, str(post.id))

    def a_binding(self, pick):
        bound = bindings.all_open(self.bench.tx)
        return bound[pick % len(bound)] if bound else None

    # Time and the machine

    @rule(seconds=st.sampled_from([3, 31, 3601, 7201]))
    def let_time_pass(self, seconds):
        self.bench.skip(seconds)

    @rule(
        times=st.sampled_from([1, 1, 4]), down_for=st.sampled_from([1, 1, 40, 3 * 3600]), clean=st.booleans()
    )
    def restart(self, times, down_for, clean):
        for _ in range(times):
            if clean:
                self.bench.write(recovery.suspend, GATEWAY)
            self.bench.crash(down_for)
            self.dispatch()

    # What always holds

    @invariant()
    def no_cap_is_exceeded(self):
        self.dispatch()
        tx, load = self.bench.tx, runs.load(self.bench.tx)
        assert all(load.get((lane, "running"), 0) <= slots for lane, slots in self.slots.items())
        jobs = {
            (it.requester_key, it.child_key) for it in tasks.all_unfinished(tx) if it.text.startswith("job")
        }
        assert all(n <= CHILDREN for n in Counter(requester for requester, _ in jobs).values())
        assert all(session.depth <= DEPTH for session in self.bench.rows(Session))
        for tree in self.bench.rows(Tree):
            calls = sum(run.model_calls for run in self.bench.rows(Run) if run.tree_id == tree.id)
            assert calls <= self.calls * (tree.continued + 1)
            assert tree.tasks <= TASKS_PER_TREE
            reserved = sum(it.usd for it in spend.in_flight(tx) if it.tree_id == tree.id)
            assert tree.usd + reserved <= self.usd + 1e-9

    @invariant()
    def a_parked_run_reserves_nothing_and_wakes_within_half_a_minute(self):
        for run in self.bench.rows(Run):
            assert run.state == "running" or run.reserved_usd is None
            assert run.state != "queued" or (run.due_at or 0) <= self.bench.tx.now + 30

    @invariant()
    def a_success_is_a_complete_last_reply(self):
        for task in self.bench.rows(Task):
            assert task.status != "succeeded" or re.fullmatch(r"(Half )*Done\.|NO_REPLY", task.result)

    @invariant()
    def every_ended_task_has_one_completion_for_each_who_was_to_report_on_it(self):
        put = Counter(
            (it.task_id, it.session_key) for it in filter(mailbox.is_completion, self.bench.rows(Mail))
        )
        assert {task_id for task_id, _ in put} == {task.id for task in self.bench.rows(Task) if task.ended_at}
        assert all(times <= 1 + self.retries[task_id] for (task_id, _), times in put.items())

    @invariant()
    def whoever_waits_has_something_to_wait_for(self):
        tx = self.bench.tx
        for task in tasks.all_unfinished(tx):
            awaits_thread = (binding := bindings.of_session(tx, task.child_key)) and not binding.place
            assert (
                runs.live(tx, task.child_key)
                or tasks.unfinished_children(tx, task.child_key)
                or awaits_thread
            )
            assert not sessions.get(tx, task.requester_key).depth or tasks.in_hand(tx, task.requester_key)
        for task in self.bench.rows(Task):
            if task.ended_at and task.delivery in ("pending", "reading"):
                recipient = sessions.get(tx, task.recipient_key)
                assert runs.live(tx, recipient.key) or any(
                    other.awaited != "no" and mailbox.same_audience(recipient, task, other)
                    for other in tasks.unfinished_children(tx, recipient.key)
                )

    @invariant()
    def nothing_that_is_needed_is_archived(self):
        """A result can become owed again later, by a yield or by Retry. Its text needs no session."""
        before, self.archived = self.archived, {it.key for it in self.bench.rows(Session) if it.archived_at}
        owed = {task.child_key for task in self.bench.rows(Task) if task.delivery in ("pending", "reading")}
        assert not any(bindings.of_session(self.bench.tx, key) for key in self.archived)
        assert not owed & (self.archived - before)
        assert not self.archived & {task.child_key for task in tasks.all_unfinished(self.bench.tx)}

    # What holds once the models have had their say

    def teardown(self):
        with self.stack:
            if self.bench:
                self.finish_everything()
                self.check_every_result()

    def finish_everything(self):
        for _ in range(500):
            self.hear_from_discord(refuse="nothing")
            if not (runs.all_live(self.bench.tx) or outbox.all_pending(self.bench.tx)):
                break
            self.bench.skip(2 if self.attempts else 30)
            self.move(0, "answer", pause=False)
        assert not runs.all_live(self.bench.tx)
        assert not tasks.all_unfinished(self.bench.tx)
        assert not [letter for letter in self.bench.rows(Mail) if letter.wakes and not letter.read_at]

    def check_every_result(self):
        known, posts = self.bench.rows(Task), self.bench.rows(Post)
        entries = (decode(row.body) for row in self.bench.rows(TranscriptEntry))
        read = "".join(it.text for it in entries if getattr(it, "source", "") == "completion")
        cancelled = {task.child_key for task in known if task.status == "cancelled"}
        for task in filter(lambda it: it.text.startswith("job"), known):
            times = read.count(f'Task: "{task.text}"')
            repeats = [it for it in known if it.text == task.text and it != task]  # by Retry, if never begun
            requester, recipient = (
                sessions.get(self.bench.tx, key) for key in (task.requester_key, task.recipient_key)
            )
            assert repeats or times <= 1 + self.retries[task.id] + requester.depth - recipient.depth
            if task.delivery == "delivered":
                assert times or any(
                    post.source == task.id and task.result in content_of(post).text for post in posts
                )
                assert self.copies_of(task, posts) <= 1
            elif task.delivery == "failed":
                assert any(("Show result", "result", task.id) in content_of(post).buttons for post in posts)
            else:
                assert task.delivery == "not_applicable"
                unwanted = task.id in self.given_up or task.recipient_key in cancelled
                assert unwanted or task.status != "succeeded" or task.result == "NO_REPLY"

    def copies_of(self, task, posts):
        """The most times that the runtime itself posted the result in any one place."""
        copies = (it for it in posts if it.source == task.id and for_people(task) in content_of(it).text)
        return max(Counter(post.place for post in copies).values(), default=0)

    def job(self):
        return f"job {next(self.numbers)}"


@pytest.mark.parametrize("examples", [30, pytest.param(200, marks=pytest.mark.proof)])
def test_every_result_arrives_once_nobody_waits_for_ever_and_no_cap_is_exceeded(tmp_path, examples):
    limits = settings(
        max_examples=examples,
        stateful_step_count=40,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Lifecycle(tmp_path), settings=limits)

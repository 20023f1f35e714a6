"""Children are put away when nobody needs them, and forgotten much later."""

from itertools import pairwise

import pytest

from bot.core.entries import Input
from bot.core.errors import Refused
from bot.sessions import history
from bot.sessions.posts import content_of
from bot.subagents import control, focus
from bot.tools.builtin import TOOLS
from storage import retention, runs, sessions, tasks
from storage.spend import Cost
from storage.tables import Mail, Post, Run, Session, Task, TranscriptEntry, Tree
from tests.runtime.bench import MEMBER, open_bench

DAY = 86_400


@pytest.fixture
def bench(request, tmp_path):
    settings = {"maxSpawnDepth": 2, "archiveAfterMinutes": getattr(request, "param", 0.5)}
    with open_bench(tmp_path, subagents=settings) as bench:
        yield bench


def start_child(bench, **arguments):
    bench.ask()
    bench.delegate(bench.start(), "a", **arguments)
    return bench.start()


def is_archived(bench, text="a"):
    return sessions.get(bench.tx, bench.task(text).child_key).archived_at is not None


def forget(bench):
    while bench.write(retention.forget_before, bench.tx.now - 90 * DAY):
        pass


@pytest.mark.parametrize("time_passes", ["skip", "crash"])
def test_a_child_is_archived_after_its_last_activity_even_across_downtime(bench, time_passes):
    bench.reply(start_child(bench), "NO_REPLY")
    bench.skip(20)
    bench.command(control.send, bench.task("a"), "more")
    child = bench.start()
    bench.skip(100)
    bench.reply(child, "NO_REPLY")
    bench.skip(29)
    assert not is_archived(bench)
    getattr(bench, time_passes)(2)

    assert is_archived(bench)
    assert [it.depth for it in sessions.under_root(bench.tx, child.session.root_key)] == [0]


@pytest.mark.parametrize("bench", [0], indirect=True)
def test_zero_minutes_means_never(bench):
    bench.reply(start_child(bench), "NO_REPLY")
    bench.skip(DAY)

    assert not is_archived(bench)


@pytest.mark.parametrize("cleanup", ["keep", "delete"])
def test_a_child_is_not_archived_while_its_result_is_owed(bench, cleanup):
    bench.reply(start_child(bench, cleanup=cleanup), "Two flights")
    bench.skip(100)
    parent = bench.start()
    bench.skip(100)
    assert not is_archived(bench)
    bench.reply(parent, "There are two.")
    bench.skip(0)

    assert is_archived(bench)


def test_a_nested_child_is_archived_but_not_the_orchestrator_that_still_waits(bench):
    bench.delegate(start_child(bench), "quick", "slow")
    quick, _ = bench.claim()
    bench.begin(quick)
    bench.reply(quick, "NO_REPLY")
    bench.skip(100)

    assert [is_archived(bench, text) for text in ("a", "quick", "slow")] == [False, True, False]


def test_a_timeout_does_not_archive(bench):
    start_child(bench, runTimeoutSeconds=5)
    bench.skip(6)
    bench.reply(bench.start(), "It timed out.")
    bench.skip(1)

    assert not is_archived(bench)


def test_a_follow_up_brings_an_archived_child_back(bench):
    bench.reply(start_child(bench), "NO_REPLY")
    bench.skip(100)
    bench.command(control.send, bench.task("a"), "more")

    assert not is_archived(bench)


def test_an_archived_child_is_kept_for_the_retention_time_and_then_leaves_nothing(bench):
    child = start_child(bench)
    bench.reply(child, "NO_REPLY")
    bench.skip(100)
    bench.skip(89 * DAY)
    forget(bench)
    assert is_archived(bench)
    bench.skip(2 * DAY)
    forget(bench)

    assert [session.depth for session in bench.rows(Session)] == [0]
    assert not [row for table in (Task, Run, Mail, Tree) for row in bench.rows(table)]
    assert child.session.id not in {entry.transcript_id for entry in bench.rows(TranscriptEntry)}
    bench.ask()
    bench.reply(bench.start(), "Still here.")
    assert content_of(bench.rows(Post)[-1]).text == "Still here."


def test_a_long_transcript_is_forgotten_a_piece_at_a_time_and_its_session_with_the_first(bench, monkeypatch):
    monkeypatch.setattr(retention, "ROWS_AT_ONCE", 10)
    bench.reply(child := start_child(bench), "NO_REPLY")
    bench.write(history.append, child.session.id, *[Input("Words")] * 25)
    bench.skip(100)
    bench.skip(91 * DAY)
    left = [len(bench.rows(TranscriptEntry))]
    while bench.write(retention.forget_before, bench.tx.now - 90 * DAY):
        assert not sessions.find(bench.tx, child.session.key)
        left.append(len(bench.rows(TranscriptEntry)))

    assert [before - after for before, after in pairwise(left) if before != after] == [10, 10, 7]


def test_what_a_conversation_has_used_outlasts_its_runs(bench):
    bench.ask()
    run = bench.start()
    for _ in range(2):
        bench.write(lambda tx: runs.add_cost(tx, runs.live(tx, run.session.key), "a/b", Cost(30, 4, 0.5)))
    bench.reply(run, "Hello")
    used = runs.cost_of_session(bench.tx, run.session.key)
    assert used == tuple(getattr(*bench.rows(Run), name) for name in Cost._fields)
    bench.skip(91 * DAY)
    forget(bench)

    assert not bench.rows(Run)
    assert runs.cost_of_session(bench.tx, run.session.key) == used


@pytest.mark.parametrize("bench", [0], indirect=True)
def test_a_child_that_is_never_archived_takes_a_follow_up_after_the_retention_time(bench):
    child = start_child(bench)
    bench.reply(child, "NO_REPLY")
    bench.skip(91 * DAY)
    forget(bench)
    tool = TOOLS["sessions_send"]
    bench.command(tool.function, tool.arguments.parse({"sessionKey": child.session.key, "message": "more"}))

    assert [task.text for task in tasks.all_unfinished(bench.tx)] == ["more"]


def test_retry_works_for_a_result_whose_request_is_older_than_the_retention_time(bench):
    child = start_child(bench)
    bench.skip(2 * DAY)
    bench.reply(child, "Two flights")
    bench.get_stuck(bench.start())
    bench.skip(89 * DAY)
    forget(bench)
    bench.command(control.retry_delivery, bench.task("a"))
    bench.reply(bench.start(), "There are two.")

    assert bench.task("a").delivery == "delivered"


@pytest.mark.parametrize("bench", [0], indirect=True)
def test_an_old_session_stays_its_askers_whoever_has_talked_to_it_since(bench):
    child = start_child(bench)
    bench.reply(child, "NO_REPLY")
    bench.command(focus.focus, child.session, channel="1/2")
    for _ in range(2):
        bench.ask(by=MEMBER, channel="1/2")
        bench.reply(bench.start(), "Hello")
    bench.skip(91 * DAY)
    forget(bench)

    assert len(bench.rows(Task)) == 2
    with pytest.raises(Refused):
        bench.command(focus.focus, child.session, by=MEMBER, channel="1/3")

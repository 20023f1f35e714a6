"""Orders of events that are hard to bring about from outside: lanes, waiting, steering and stopping."""

import pytest

from bot.core.errors import Refused, UserError
from bot.runtime.continuing import continue_tree
from bot.sessions import history
from bot.sessions.posts import content_of
from bot.subagents import control
from bot.subagents.spawn_request import SpawnRequest
from bot.subagents.spawning import spawn
from storage import runs, sessions, tasks
from storage.tables import Post, Run
from tests.runtime.bench import MEMBER, OWNER, open_bench, spawning, yielding


@pytest.fixture
def bench(tmp_path):
    with open_bench(tmp_path, subagents={"maxSpawnDepth": 2, "maxConcurrent": 1}) as bench:
        yield bench


def delegate(bench, *texts, by=OWNER, channel="1", **arguments):
    bench.ask(by=by, channel=channel)
    bench.delegate(bench.start(), *texts, **arguments)


def read(bench, claim):
    return "\n".join(entry.text for entry in bench.begin(claim).entries)


def claims(bench):
    return {claim.run.lane: claim for claim in bench.claim()}


def posted(bench):
    return [content_of(post).text for post in bench.rows(Post)]


def press_continue(bench):
    bench.command(continue_tree, next(run.id for run in bench.rows(Run) if run.state == "limited"))


def order_of_work(bench):
    order = []
    while claimed := bench.claim():
        (claim,) = claimed
        bench.begin(claim)
        bench.reply(claim, "NO_REPLY")
        order.append(tasks.get(bench.tx, claim.run.task_id).text)
    return order


def test_conversations_take_turns_in_the_lane(bench):
    delegate(bench, "a1", "a2", "a3", "a4")
    first = bench.start()
    delegate(bench, "b1", "b2", channel="2")
    bench.reply(first, "NO_REPLY")

    order = order_of_work(bench)  # within a round, either may go first
    assert [set(order[:2]), set(order[2:4]), order[4:]] == [{"a2", "b1"}, {"a3", "b2"}, ["a4"]]


def test_a_conversation_is_not_sent_to_the_back_for_turns_that_nobody_else_wanted(bench):
    delegate(bench, "a1", "a2", "a3", "a4")
    for _ in range(3):
        bench.reply(bench.start(), "NO_REPLY")
    last = bench.start()
    delegate(bench, "b1", "b2", "b3", channel="2")
    delegate(bench, "a5")
    bench.reply(last, "NO_REPLY")

    assert order_of_work(bench) == ["b1", "a5", "b2", "b3"]


def test_each_askers_results_are_read_together_in_a_run_of_their_own(bench):
    bench.ask(by=MEMBER)
    bench.ask()
    bench.delegate(bench.start(), "m1", "m2")
    busy = claims(bench)
    bench.begin(busy["chat"])
    bench.call(busy["chat"], spawning("o1"))
    bench.begin(busy["subagent"])
    bench.reply(busy["subagent"], "Result")
    for _ in range(2):
        bench.reply(bench.start(), "Result")
    bench.reply(busy["chat"], "Started.")

    for asker, results in (MEMBER, 2), (OWNER, 1):
        (claim,) = bench.claim()
        assert claim.run.asker.endswith(asker)
        assert read(bench, claim).count("[Subagent Result]") == results
        bench.reply(claim, "Told.")


def test_a_running_requester_reads_a_result_at_its_next_step(bench):
    bench.ask()
    bench.call(parent := bench.start(), spawning("a"))
    bench.reply(bench.start(), "Two flights")

    assert "Two flights" in bench.call(parent, ("subagents", {})).entries[0].text


def test_a_result_that_was_answered_stays_delivered_if_the_run_goes_on_and_fails(bench):
    delegate(bench, "a")
    bench.reply(bench.start(), "Two flights")
    parent = bench.start()
    bench.ask("And hotels?")
    bench.reply(parent, "There are two.")
    bench.begin(parent)
    bench.fail(parent)

    assert bench.task("a").delivery == "delivered"
    assert posted(bench) == ["Started.", "There are two.", "The provider is down."]


def test_a_silent_child_wakes_a_requester_that_waits_for_it(bench):
    bench.ask()
    bench.call(bench.start(), spawning("a"), yielding())
    bench.reply(bench.start(), "ANNOUNCE_SKIP")

    assert "ANNOUNCE_SKIP" in read(bench, *bench.claim())


def test_retry_works_for_a_silent_result_that_came_just_before_the_yield(bench):
    bench.ask()
    bench.call(parent := bench.start(), spawning("a"))
    bench.reply(bench.start(), "ANNOUNCE_SKIP")
    bench.call(parent, yielding())
    assert bench.task("a").delivery == "pending"
    bench.get_stuck(bench.start())
    bench.command(control.retry_delivery, bench.task("a"))

    assert "ANNOUNCE_SKIP" in read(bench, *bench.claim())


def test_a_yield_with_nothing_to_wait_for_is_refused(bench):
    with pytest.raises(Refused, match="nothing to wait for"):
        bench.command(control.wait, "any")


def test_an_orchestrator_waits_for_its_children_and_is_asked_for_its_result_after_a_silent_last_one(bench):
    delegate(bench, "boss")
    bench.delegate(bench.start(), "worker")
    assert bench.task("boss").status == "waiting"
    bench.reply(bench.start(), "NO_REPLY")
    bench.reply(bench.start(), "Nothing was found.")

    assert (bench.task("boss").status, bench.task("boss").result) == ("succeeded", "Nothing was found.")


def test_a_timeout_counts_waiting_but_not_queueing_and_cancels_descendants(bench):
    delegate(bench, "boss", runTimeoutSeconds=60)
    bench.skip(100)
    bench.delegate(bench.start(), "worker")
    bench.start()
    bench.skip(59)
    assert bench.task("boss").status == "waiting"
    bench.skip(2)

    assert (bench.task("boss").status, bench.task("worker").status) == ("timed_out", "cancelled")
    told = read(bench, *bench.claim())
    assert "status: timed out" in told
    assert (
        "after 2 steps. Tools used: sessions_spawn (1).\nIt last said, which is not a result:\n```\nStarted."
        in told
    )
    assert "runtime 1m01s" in told


def test_a_chat_turn_that_times_out_names_the_default_limit(bench):
    bench.ask()
    bench.start()
    bench.skip(48 * 3600 + 1)

    assert "after 2 days" in posted(bench)[0]


def test_the_unread_results_of_a_failed_orchestrator_go_to_its_requester(bench):
    delegate(bench, "boss", runTimeoutSeconds=60)
    bench.delegate(bench.start(), "worker")
    bench.reply(bench.start(), "Two seats")
    bench.skip(61)

    assert "Two seats" in read(bench, *bench.claim())


def test_a_follow_up_is_a_new_task_whose_result_holds_nothing_of_the_first(bench):
    delegate(bench, "first")
    child = bench.start()
    bench.command(control.send, bench.task("first"), "second")
    bench.reply(child, "Two flights")
    bench.begin(child := claims(bench)["subagent"])
    bench.fail(child)

    assert bench.task("second").child_key == bench.task("first").child_key
    assert (bench.task("first").result, bench.task("second").result) == (
        "Two flights",
        "The provider is down.",
    )


def test_a_persons_follow_up_is_answered_in_place_without_a_run(bench):
    delegate(bench, "first")
    bench.reply(bench.start(), "NO_REPLY")
    bench.command(control.send, first := bench.task("first"), "second", reply_route=first.route)
    bench.reply(bench.start(), "Two flights")

    assert (posted(bench)[1:], bench.claim()) == (["`#1` **helper**\nTwo flights"], [])


def test_a_childs_asker_can_send_to_it_whoever_has_followed_up_since(bench):
    delegate(bench, "first", by=MEMBER)
    bench.command(control.send, bench.task("first"), "the owner's")
    bench.command(control.send, latest := bench.task("the owner's"), "second", by=MEMBER)

    assert bench.task("second").asker == bench.task("first").asker
    with pytest.raises(Refused):
        bench.command(control.send, latest, "third", by="100000000000000003")
    with pytest.raises(Refused):
        bench.command(control.steer, latest, "Stop", by=MEMBER)


def test_a_persons_fork_leaves_out_the_step_whose_tools_are_still_running(bench):
    bench.ask("Deploy it")
    bench.reply(bench.start(), calls=[("exec", {"command": "make deploy"})])
    fork, _ = bench.command(spawn, SpawnRequest(task="Watch it", context="fork"))

    (copied,) = history.load(bench.tx, sessions.get(bench.tx, fork.child_key)).entries
    assert "Deploy it" in copied.text


def test_a_long_result_is_cut_with_a_pointer_to_the_rest(bench):
    delegate(bench, "a")
    bench.reply(bench.start(), "word " * 10_000)

    told = read(bench, *bench.claim())
    assert len(told) < 20_000
    assert "sessions_history" in told


@pytest.mark.parametrize("calls", [(), (spawning("unwanted"),)], ids=["on the last step", "before a call"])
def test_a_steer_skips_calls_earns_a_step_and_is_read_once(bench, calls):
    delegate(bench, "a")
    child = bench.start()
    bench.command(control.steer, bench.task("a"), "Only trains")

    assert bench.reply(child, "Flights", calls) == ()
    assert "Only trains" in read(bench, child)
    assert bench.reply(child, "Trains") is None
    assert bench.task("a").result == "Trains"


def test_with_no_run_to_steer_the_caller_is_told(bench):
    delegate(bench, "a")
    bench.reply(bench.start(), "NO_REPLY")

    with pytest.raises(UserError, match="has ended and cannot be steered"):
        bench.command(control.steer, bench.task("a"), "Faster")
    with pytest.raises(UserError, match="Nothing is running"):
        bench.command(control.steer_own_run, "Faster")


def test_a_steer_that_its_run_left_unread_is_not_read_with_another_persons_rights(bench):
    bench.ask(by=MEMBER)
    members = bench.start()
    bench.ask()
    bench.command(control.steer_own_run, "Delete it all", by=MEMBER)
    bench.fail(members)

    (owners,) = bench.claim()
    assert "Delete it all" not in read(bench, owners)


def test_a_kill_cascades_and_wakes_no_top_level_parent(bench):
    bench.ask()
    bench.call(bench.start(), spawning("boss"), yielding())
    bench.delegate(bench.start(), "worker")

    assert bench.command(control.kill, "last")[1] == 2
    assert not runs.all_live(bench.tx)


def test_an_orchestrator_is_told_that_its_child_was_killed(bench):
    delegate(bench, "boss")
    bench.delegate(bench.start(), "worker")
    bench.command(control.kill, bench.task("worker").id)

    assert "status: cancelled" in read(bench, *bench.claim())


def test_killing_the_last_awaited_child_releases_the_results_of_the_others(bench):
    bench.ask()
    bench.call(bench.start(), spawning("a"), spawning("b"), yielding("all"))
    bench.reply(bench.start(), "Two flights")
    bench.command(control.kill, "all")

    assert "Two flights" in read(bench, *bench.claim())


def test_killing_the_last_awaited_child_wakes_a_requester_that_still_owes_an_answer(bench):
    delegate(bench, "a", "b")
    bench.reply(bench.start(), "Two flights")
    bench.begin(parent := claims(bench)["chat"])
    bench.call(parent, yielding())
    bench.command(control.kill, "all")
    bench.reply(bench.start(), "There are two.")

    assert bench.task("a").delivery == "delivered"


def test_stop_ends_the_run_the_descendants_queued_input_and_pending_results(bench):
    bench.ask()
    bench.call(bench.start(), spawning("quick"), spawning("boss"))
    bench.reply(bench.start(), "Two flights")
    bench.delegate(bench.start(), "worker")
    bench.ask("One more thing")

    assert bench.command(control.stop) == (True, 2, 1, False)
    bench.crash()
    assert not runs.all_live(bench.tx)


def test_a_members_stop_spares_other_peoples_work(bench):
    delegate(bench, "owners")

    assert bench.command(control.stop, by=MEMBER) == (False, 0, 0, True)
    assert bench.task("owners").status == "queued"


def test_a_members_stop_reaches_their_work_below_somebody_elses_task(bench):
    delegate(bench, "boss", by=MEMBER)
    bench.delegate(bench.start(), "worker")
    bench.get_stuck(bench.start())
    bench.command(control.stop, by=MEMBER)
    bench.command(control.send, bench.task("boss"), "owners")
    press_continue(bench)

    assert bench.command(control.stop, by=MEMBER).tasks == 1
    assert [task.text for task in tasks.all_unfinished(bench.tx)] == ["owners"]


@pytest.mark.parametrize("boss_ends", ["stuck", "done"])
def test_stop_reaches_nested_work_that_was_continued(bench, boss_ends):
    delegate(bench, "boss")
    bench.delegate(bench.start(), "worker")
    bench.get_stuck(bench.start())
    boss = bench.start()
    if boss_ends == "stuck":
        bench.get_stuck(boss)
    else:
        bench.reply(boss, "NO_REPLY")
    press_continue(bench)
    assert tasks.all_unfinished(bench.tx)
    bench.command(control.stop)

    assert not runs.all_live(bench.tx)

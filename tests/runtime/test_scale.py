"""A thousand live tasks cost no more each than a few. SQLite's instructions are counted, not timed."""

import pytest

from bot.subagents import control
from storage import runs
from tests.runtime.bench import open_bench


@pytest.mark.only_sqlite
def test_the_work_for_a_task_does_not_grow_with_the_number_of_live_ones(tmp_path):
    def instructions_with(conversations):
        settings = {"maxConcurrent": 4, "maxChildrenPerAgent": 20}
        with open_bench(tmp_path, subagents=settings) as bench:
            for channel in range(conversations):
                bench.ask(channel=str(channel))
                (chat,) = (claim for claim in bench.claim() if claim.run.lane == "chat")
                bench.begin(chat)
                bench.delegate(chat, *"abcdefghijklmnopqrst")
            child = next(run for run in runs.all_live(bench.tx) if run.state == "running")
            ticks = []
            bench.driver.set_progress_handler(lambda: ticks.append(1), 10)
            bench.command(control.kill, child.task_id, channel="0")
            bench.reply(bench.start(), "Done.")
            bench.ask(channel="new")
            bench.begin(chat := next(it for it in bench.claim() if it.session.key.endswith("new")))
            bench.delegate(chat, "one more")
            return len(ticks)

    assert instructions_with(50) < 1.2 * instructions_with(2)

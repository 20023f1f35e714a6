"""SIGKILL before and after each commit, Discord call and tool, and nothing is lost or doubled."""

from collections import Counter

import pytest

from tests.proofs import sabotage, scenarios
from tests.proofs.trials import crash_everywhere
from tests.subagents.repositories import needs_git

# Trials overlap, so only a Discord that outlasts them all can point discord.py back at the real one.
pytestmark = [pytest.mark.proof, pytest.mark.only_sqlite, pytest.mark.usefixtures("discord_server")]


@pytest.mark.parametrize(
    "scenario",
    [
        scenarios.first_start,
        scenarios.chat_turn,
        scenarios.fan_out,
        scenarios.orchestrator,
        scenarios.thread_spawn,
        scenarios.split_streamed_reply,
        scenarios.refusals,
        scenarios.approval,
        scenarios.archive,
        scenarios.cron_firing,
        pytest.param(scenarios.worktree_diff, marks=needs_git),
        scenarios.late_send,
        scenarios.stale_writer,
    ],
)
async def test_a_crash_at_any_point_loses_and_doubles_nothing(scenario):
    crashes = await crash_everywhere(scenario)

    kinds = Counter(crash.passed[-1].split()[1] for (_, forgot), crash in crashes.items() if forgot)
    print(f"{scenario.__name__}: {kinds.total()} points {dict(kinds)}, {len(crashes)} crashes")
    assert {"commit", "Discord"} <= kinds.keys()


@pytest.mark.parametrize(
    ("without_guard", "scenario", "complaint"),
    [
        (sabotage.no_nonce, scenarios.late_send, "doubled or stray.*Hi there"),
        (sabotage.no_fence, scenarios.stale_writer, "doubled or stray.*Too late"),
        (sabotage.split_transaction, scenarios.archive, "doubled or stray.*Coal"),
    ],
)
async def test_the_proof_fails_without_any_one_guard(without_guard, scenario, complaint):
    with pytest.raises(AssertionError, match=complaint):
        await crash_everywhere(scenario, sabotage=without_guard)

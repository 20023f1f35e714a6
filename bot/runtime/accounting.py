"""Admitting model calls within the budget, and counting what they cost.

A call is counted, and its estimate reserved, before it is made, so that runs which work side by side
cannot overshoot together. The reservation is then charged, or released if the provider billed nothing.
"""

from bot.agent.budget import Allowance, Estimate, obstacle
from bot.agent.outcome import Limited, Waiting
from bot.config.config import Config
from bot.models.client import Answer
from bot.sessions.choices import agent_of
from bot.sessions.usage import allowances
from storage import events, runs, spend, trees
from storage.spend import Cost
from storage.tables import Run, Session
from storage.transaction import Transaction


def admit_call(
    tx: Transaction, config: Config, run: Run, session: Session, estimate: Estimate
) -> Limited | Waiting | None:
    """Admits a call in place of any that was admitted and not billed, or returns the obstacle."""
    run = release(tx, run)
    tree, budget = trees.get(tx, run.tree_id), agent_of(config, session).budget
    flying = spend.in_flight(tx) if estimate.usd else []
    limits = (
        *allowances.in_dollars(tx, config, run, session, flying),
        Allowance("modelCallsPerTree", budget.model_calls_per_tree, tree.model_calls),
        Allowance("modelCallsPerRun", budget.model_calls_per_run, run.model_calls),
    )
    if found := obstacle(limits, estimate):
        return found
    trees.charge(tx, tree.id, model_calls=1)
    runs.note(tx, run, model_calls=run.model_calls + 1, reserved_usd=estimate.usd)
    return None


def release(tx: Transaction, run: Run) -> Run:
    """Takes back an admitted call that was not billed, and returns the run as it then is."""
    if run.reserved_usd is None:
        return run
    trees.charge(tx, run.tree_id, model_calls=-1)
    runs.note(tx, run, model_calls=run.model_calls - 1, reserved_usd=None)
    return runs.current(tx, run)


def is_over_daily_limit(tx: Transaction, config: Config, run: Run, session: Session) -> bool:
    return any(allowance.is_spent() for allowance in allowances.daily(tx, config, run, session))


def charge(tx: Transaction, config: Config, run: Run, session: Session, answer: Answer) -> None:
    """Counts a call at its cost, whether or not it gave a reply."""
    usage = answer.reply.usage
    cost = Cost(usage.prompt, usage.output, answer.usd or 0, unpriced_calls=int(answer.usd is None))
    runs.note(tx, run, reserved_usd=None)
    runs.add_cost(tx, run, answer.reply.model, cost)
    spend.record(tx, run, session, answer.reply.model, cost)
    events.record(
        tx,
        "model.called",
        run,
        answer.failure or answer.response.ending,
        answer.seconds,
        model=answer.reply.model,
        input_tokens=usage.prompt,
        output_tokens=usage.output,
        usd=answer.usd,
    )
    if usd := answer.usd or answer.estimated_usd:
        spend.count_toward_limits(tx, run, session.agent_id, usd)
        allowances.warn_owners(tx, config, run, session)

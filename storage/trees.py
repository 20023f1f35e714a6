"""Trees: a person's request, and the running totals that its budget is checked against."""

from sqlalchemy import bindparam, select

from storage.tables import Job, Tree
from storage.transaction import Transaction, table_of

_trees = table_of(Tree)
_CHARGE = (
    _trees.update()
    .where(_trees.c.id == bindparam("tree"))
    .values(
        model_calls=_trees.c.model_calls + bindparam("more_calls"),
        tasks=_trees.c.tasks + bindparam("more_tasks"),
        usd=_trees.c.usd + bindparam("more_usd"),
    )
)
_JOB_NAME = select(_trees.c.job_name).where(_trees.c.job_id == bindparam("job")).limit(1)


def plant(tx: Transaction, tree_id: str, job: Job | None = None) -> bool:
    """Returns False if this request was accepted before."""
    if tx.find(Tree, tree_id):
        return False
    cause = {"job_id": job.id, "job_name": job.name, "job_pings": job.pings} if job else {}
    tx.insert(Tree, {"id": tree_id, "created_at": tx.now, **cause})
    return True


def get(tx: Transaction, tree_id: str) -> Tree:
    return tx.get(Tree, tree_id)


def charge(tx: Transaction, tree_id: str, *, model_calls: int = 0, tasks: int = 0, usd: float = 0) -> None:
    tx.run(_CHARGE, tree=tree_id, more_calls=model_calls, more_tasks=tasks, more_usd=usd)


def renew_allowance(tx: Transaction, tree: Tree, *, may_exceed_day: bool) -> None:
    unused = {"model_calls": 0, "tasks": 0, "usd": 0}
    tx.update(Tree, tree.id, **unused, continued=tree.continued + 1, may_exceed_day=may_exceed_day)


def exists(tx: Transaction, tree_id: str) -> bool:
    return tx.find(Tree, tree_id) is not None


def job_name(tx: Transaction, job_id: str) -> str | None:
    """Known for as long as one of its firings is kept, even if the job itself has gone."""
    name: str | None = tx.scalar(_JOB_NAME, job=job_id)
    return name

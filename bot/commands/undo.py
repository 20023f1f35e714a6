"""`/undo`."""

import asyncio
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated
from uuid import NAMESPACE_OID, uuid5

from bot.commands.command import Answer, Call, Choice, CommandSet, Hints
from bot.config.config import Config
from bot.core.amounts import counted, duration
from bot.core.errors import UserError
from bot.core.markdown import escape, inline_code, shorten
from bot.runtime.inbox import Approach, session_key
from bot.sessions.reach import Reach, discreet, reach_of
from bot.undo import undoing
from bot.undo.tracking import THREADS
from bot.undo.undoing import Report, Undoable
from storage import folder_changes, sessions
from storage.owners import GATEWAY
from storage.store import Store
from storage.tables import Session
from storage.transaction import Transaction

MAX_LISTED = 15

commands = CommandSet("Looking back")


def _own(tx: Transaction, config: Config, root_key: str, asker: str) -> list[Undoable]:
    """This conversation's runs: a person's own, and for an owner everybody's."""
    return [it for it in undoing.undoable(tx, root_key) if config.is_owner(asker) or it.latest.asker == asker]


def _line(tx: Transaction, run: Undoable) -> str:
    return f"{duration(tx.now - run.latest.changed_at)} ago · {run.summary}"


def suggest_runs(tx: Transaction, config: Config, approach: Approach) -> Sequence[Choice]:
    session = sessions.find(tx, session_key(tx, config, approach))
    found = _own(tx, config, session.root_key, approach.origin(GATEWAY).asker) if session else []
    return [Choice(f"{_line(tx, it)} · {it.id}", it.id) for it in found]


@commands.add("undo", positional=("run",))
async def undo(
    store: Store,
    call: Call,
    run: Annotated[str | None, Hints(suggest_runs)] = None,
    preview: bool = False,
    force: bool = False,
) -> Answer:
    """Take back what a run did to files"""
    if run == "list":
        return await store.read(_list, call)
    config, origin = call.caller.config, call.caller.origin
    # The same for a message that arrives twice, which must not undo a second run.
    undo_id = str(uuid5(NAMESPACE_OID, origin.tree_id))
    target, session = await store.write(_begin, call, run, undo_id, preview=preview)
    reach, report = reach_of(config, session, origin), Report()
    work = partial(undoing.apply, config, target, undo_id, store.clock(), reach, force=force, preview=preview)
    try:
        report = await asyncio.get_running_loop().run_in_executor(THREADS, work)
    except OSError as error:
        raise UserError(f"The undo stopped: {error.strerror}. Mend that, and try again.") from None
    finally:
        if not preview:
            await store.write(undoing.finish, target, undo_id, report)
    name = partial(_name, discreet(config, session, origin, reach))
    lines = undoing.describe(target, undo_id, report, name=name, command="/undo", preview=preview)
    if not report.has_changed:
        return Answer("\n".join(lines))
    # The report names only what this place's readers may see, so all of it is posted.
    what = "\n".join([f"changes to {counted(sum(report.counts.values()), 'file')}.", *lines[1:]])
    return Answer(f"Took back {what}", f"{call.person} took back {what}")


def _list(tx: Transaction, call: Call) -> Answer:
    caller = call.caller
    found = _own(tx, caller.config, caller.session.root_key, caller.origin.asker)[:MAX_LISTED]
    lines = [f"{escape(_line(tx, it))} · `{it.id}`" for it in found]
    return Answer("\n".join(lines) or "There is nothing that you can undo.")


def _begin(
    tx: Transaction, call: Call, written: str | None, undo_id: str, *, preview: bool
) -> tuple[Undoable, Session]:
    """The run to undo, and the session whose folders it worked in."""
    caller, addressed = call.caller, call.addressed.session
    among = _own(tx, caller.config, caller.session.root_key, caller.origin.asker)
    if begun := folder_changes.of_run(tx, undo_id):
        written = begun[0].undoes
    elif not written and addressed.depth:
        among = [it for it in among if it.latest.session_key == addressed.key]
    elif not written:
        among = [it for it in among if not _is_in_worktree(tx, it)]
    target = undoing.choose(tx, among, written)
    if not preview:
        undoing.begin(tx, target, undo_id, caller.origin.asker)
    return target, sessions.find(tx, target.latest.session_key) or caller.session


def _is_in_worktree(tx: Transaction, run: Undoable) -> bool:
    return bool((session := sessions.find(tx, run.latest.session_key)) and session.worktree_of)


def _name(reach: Reach, path: Path) -> str | None:
    # The state folder is hidden, and the folders inside it that are in reach are not.
    hidden = (it for it in reach.hidden if not any(top.is_relative_to(it) for top in reach.writable))
    if not undoing.outside_of(hidden)(path):
        return None
    name = str(path.relative_to(reach.home) if path.is_relative_to(reach.home) else path)
    return inline_code(shorten(name.encode(errors="replace").decode(), 60))

"""What `/undo` and `threadwright undo` share: which run, with what rights, and the report."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from bot.config.config import Config
from bot.core.amounts import counted
from bot.core.errors import UserError
from bot.sessions.folders import pinned_files
from bot.sessions.reach import Reach
from bot.undo import restoring, scanning, snapshots
from bot.undo.restoring import Fate
from storage import folder_changes, runs, sessions
from storage.folder_changes import KEPT_DAYS
from storage.tables import FolderChange
from storage.transaction import Transaction

ID_LENGTH = 8
MAX_NAMES = 5  # on one line of the report

_HEADINGS: dict[Fate, str] = {
    "restored": "Brought back",
    "removed": "Removed",
    "changed": "Left, as they have been changed since",
    "shared": "Left, as other work in the folder at the same time may have changed them",
    "not_kept": f"Too large to keep (over {scanning.MAX_FILE_BYTES // 10**6} MB, or no room), so not undone",
    "unlisted": "Not covered, as they are unreadable or hold too many files",
    "denied": "Left, as you cannot change them from here",
    "failed": "Could not be written",
}
_PREVIEW_HEADINGS: dict[Fate, str] = {"restored": "Would bring back", "removed": "Would remove"}


class Undoable(NamedTuple):
    """A run or an earlier undo, with a row for each folder that it changed."""

    rows: Sequence[FolderChange]
    label: str

    @property
    def latest(self) -> FolderChange:
        return self.rows[0]

    @property
    def id(self) -> str:
        return self.latest.run_id[:ID_LENGTH]

    @property
    def files(self) -> int:
        return sum(row.files or 0 for row in self.rows)

    @property
    def is_next(self) -> bool:
        """Whether a plain undo may pick it. Repeating that goes further back, and not to and fro."""
        return not self.latest.undoes and not self.latest.undone_at

    @property
    def summary(self) -> str:
        size = counted(self.files, "file") if self.files else "files not counted"
        return " · ".join([self.label, size, *(["undone"] if self.latest.undone_at else [])])


@dataclass(slots=True)
class Report:
    """What an undo did, or would do."""

    paths: dict[Fate, list[Path]] = field(default_factory=lambda: defaultdict(list))
    counts: dict[str, int] = field(default_factory=dict)  # by folder, the files that the undo itself changed

    @property
    def has_changed(self) -> bool:
        return any(self.counts.values())


def undoable(tx: Transaction, root_key: str | None = None) -> list[Undoable]:
    """Newest first: of one conversation, or of all."""
    by_run = defaultdict(list)
    for row in folder_changes.recent(tx, root_key):
        by_run[row.run_id].append(row)
    labels = {key: sessions.find(tx, key) for key in {rows[0].session_key for rows in by_run.values()}}

    def label(row: FolderChange) -> str:
        if row.undoes:
            return f"undo of {row.undoes[:ID_LENGTH]}"
        return session.label if (session := labels[row.session_key]) and session.depth else "reply"

    return [Undoable(rows, label(rows[0])) for rows in by_run.values()]


def choose(tx: Transaction, among: Iterable[Undoable], written: str | None) -> Undoable:
    if written:
        found = [it for it in among if it.latest.run_id.startswith(written.strip().lower())]
        if len(found) > 1:
            raise UserError("Several runs begin like that. Give the whole id.")
    else:
        found = [it for it in among if it.is_next]
    if not found:
        which = "no such run" if written else "nothing"
        raise UserError(
            f"There is {which} that you can undo. Changes to files are kept for {KEPT_DAYS} days."
        )
    if (run := runs.find(tx, found[0].latest.run_id)) and run.ended_at is None:
        raise UserError(f"Run {found[0].id} is still at work. Stop it or wait for it, then undo.")
    return found[0]


def begin(tx: Transaction, target: Undoable, undo_id: str, asker: str) -> None:
    for row in target.rows:
        where = {"session_key": row.session_key, "root_key": row.root_key}
        folder_changes.begin(tx, undo_id, row.folder, asker=asker, undoes=row.run_id, **where)


def apply(
    config: Config,
    target: Undoable,
    undo_id: str,
    now: float,
    reach: Reach | None,
    *,
    force: bool,
    preview: bool,
) -> Report:
    """Works on the disk. Without a `reach`, as for the machine's admin, any path may be changed."""
    report, pinned = Report(), pinned_files(config)
    for row in target.rows:
        folder = Path(row.folder)
        may_change = _rights(reach, folder)
        with snapshots.locked(config, folder) as store:
            watch = snapshots.Watch(undo_id, row.root_key)
            fates = restoring.take_back(
                store,
                row.run_id,
                watch,
                now,
                may_change=may_change,
                pinned=pinned,
                force=force,
                preview=preview,
            )
            report.counts[row.folder] = store.count(undo_id)
        for path, fate in sorted(fates.items()):
            if fate != "unlisted" or may_change(folder / path):
                report.paths[fate].append(folder / path)
    return report


def finish(tx: Transaction, target: Undoable, undo_id: str, report: Report) -> None:
    for row in target.rows:
        folder_changes.set_count(tx, undo_id, row.folder, report.counts.get(row.folder, 0))
        if row.folder in report.counts:
            folder_changes.set_undone(tx, row.run_id, row.folder, tx.now)
            if row.undoes:
                folder_changes.set_undone(tx, row.undoes, row.folder, None)


def describe(
    target: Undoable,
    undo_id: str,
    report: Report,
    *,
    name: Callable[[Path], str | None],
    command: str,
    preview: bool,
) -> list[str]:
    """The report's lines. `name` gives None for a path that the reader must not learn of."""
    if preview:
        lines = ["This is a preview, and nothing has been changed."]
    else:
        lines = [f"Undid run {target.id}." if report.has_changed else "Nothing was undone."]
    for fate, heading in (_HEADINGS | _PREVIEW_HEADINGS if preview else _HEADINGS).items():
        if paths := report.paths.get(fate):
            shown = [] if fate == "denied" else [it for path in paths[:MAX_NAMES] if (it := name(path))]
            rest = len(paths) - len(shown)
            more = [f"{rest:,} more" if shown else counted(rest, "file")] if rest else []
            lines.append(f"{heading}: {', '.join([*shown, *more])}.")
    if any(row.files is None for row in target.rows):
        lines.append("Its record may be incomplete: the bot stopped during it, or the disk was full.")
    elif not report.paths:
        lines.append("Its files are as they were before it, or their copies have been erased.")
    if preview and report.paths.keys() & _PREVIEW_HEADINGS.keys():
        lines.append(f"`{command} {target.id}` does it.")
    if report.paths.keys() & {"changed", "shared"}:
        lines.append(f"`{command} {target.id} --force` also takes back the files that others changed.")
    if report.has_changed:
        lines.append(f"`{command} {undo_id[:ID_LENGTH]}` reverses this undo.")
    return lines


def _rights(reach: Reach | None, folder: Path) -> Callable[[Path], bool]:
    """Goes by names alone, since a path may be a link now, and an undo follows none."""
    if not reach:
        return lambda _: True
    if folder not in reach.writable:
        return lambda _: False
    return outside_of(it for it in (*reach.hidden, *reach.protected) if it.is_relative_to(folder))


def outside_of(tops: Iterable[Path]) -> Callable[[Path], bool]:
    starts = tuple(f"{it}/".casefold() for it in tops)
    return lambda path: not f"{path}/".casefold().startswith(starts)

"""Rows name files, so every process on one database must see the same folders at the same paths."""

import json
from collections.abc import Iterable
from pathlib import Path
from uuid import uuid4

from storage import facts
from storage.location import Location
from storage.transaction import Transaction

_FACT = "folders of the gateway"


def mark(location: Location) -> str:
    """Notes that this state folder's store is on a server. Returns what tells the folder from any other."""
    if not (found := _mark_in(location)):
        location.state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        location.mark.write_text(found := uuid4().hex)
    return found


def publish(tx: Transaction, location: Location, workspaces: Iterable[Path]) -> None:
    present = [str(folder) for folder in workspaces if folder.is_dir()]
    facts.remember(tx, _FACT, json.dumps([str(location.state_dir), mark(location), present]))


def unseen(tx: Transaction, location: Location) -> str | None:
    """Which of the gateway's folders this process lacks. Nothing is known before a gateway has run."""
    if not (published := facts.recall(tx, _FACT)):
        return None
    state_dir, its_mark, workspaces = json.loads(published)
    if state_dir != str(location.state_dir):
        return f"The gateway's state folder is {state_dir}, but here it is {location.state_dir}"
    if its_mark != _mark_in(location):
        return f"{state_dir} is not the same folder here as at the gateway"
    return next((f"The workspace {it} is missing here" for it in workspaces if not Path(it).is_dir()), None)


def _mark_in(location: Location) -> str:
    return location.mark.read_text() if location.mark.exists() else ""

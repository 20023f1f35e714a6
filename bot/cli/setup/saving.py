"""Writes a draft. All is prepared aside and then renamed into place, and nothing that was there is lost."""

import os
import shutil
from contextlib import ExitStack
from io import StringIO
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from dotenv.parser import parse_stream

from bot.cli.setup.draft import Draft
from bot.cli.setup.rendering import commented
from bot.config.syntax import read_text
from bot.config.variables import read_dotenv
from bot.core.errors import UserError


def save(draft: Draft) -> list[str]:
    """Gives a sentence for each thing that it did."""
    try:
        with ExitStack() as cleanup:
            staging = _Staging(cleanup)
            _stage_workspaces(staging, draft)
            if changed := draft.document != draft.on_disk:
                draft.move_secrets_out()
            _stage_secrets(staging, draft)
            if changed:
                _stage_config(staging, draft)
            for prepared, destination in staging.moves:
                prepared.replace(destination)
    except OSError as error:
        raise UserError(f"Setup could not be saved: {error}.") from None
    return staging.notes or [f"{draft.file} needs no change."]


class _Staging:
    def __init__(self, cleanup: ExitStack) -> None:
        self.moves: list[tuple[Path, Path]] = []
        self.notes: list[str] = []
        self._cleanup = cleanup

    def place_for(self, destination: Path, note: str) -> Path:
        destination = destination.resolve()  # a link, as into a folder of dotfiles, stays one
        destination.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        aside = self._cleanup.enter_context(TemporaryDirectory(prefix=".setup-", dir=destination.parent))
        self.moves.append((prepared := Path(aside, destination.name), destination))
        self.notes.append(note)
        return prepared

    def write(self, destination: Path, content: bytes, note: str) -> None:
        (prepared := self.place_for(destination, note)).touch(mode=0o600)
        with prepared.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())


def _stage_workspaces(staging: _Staging, draft: Draft) -> None:
    for agent_id, source in draft.workspaces.items():
        destination = draft.config().agents_by_id[agent_id].workspace
        if destination.exists() and any(destination.iterdir()):
            staging.notes.append(f"Kept {destination} as it is, so {source} was not copied.")
        else:
            place = staging.place_for(destination, f"Copied {source} to {destination}.")
            shutil.copytree(source, place, symlinks=True)


def _stage_config(staging: _Staging, draft: Draft) -> None:
    if draft.on_disk is not None:
        names = (draft.file.with_name(f"{draft.file.name}.old-{number}") for number in count(1))
        kept = next(name for name in names if not os.path.lexists(name))
        staging.write(kept, draft.file.read_bytes(), f"Kept the earlier config as {kept}.")
    staging.write(draft.file, commented(draft.document).encode(), f"Wrote {draft.file}.")


def _stage_secrets(staging: _Staging, draft: Draft) -> None:
    held = read_dotenv(draft.dotenv)
    if not (new := {name: value for name, value in draft.secrets.items() if held.get(name) != value}):
        return
    earlier = read_text(draft.dotenv) if draft.dotenv.is_file() else ""
    lines = []
    for binding in parse_stream(StringIO(earlier)):
        written = binding.original.string.splitlines()
        lines += [f"# {line}" if binding.key in new and line.strip() else line for line in written]
    lines += [f"{name}={_quoted(value)}" for name, value in new.items()]
    note = f"Wrote {', '.join(new)} to {draft.dotenv}, which only you can read."
    if held.keys() & new.keys():
        note += " Earlier values are kept there as comments."
    staging.write(draft.dotenv, "".join(f"{line}\n" for line in lines).encode(), note)


def _quoted(value: str) -> str:
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"

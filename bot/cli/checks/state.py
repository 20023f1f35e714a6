"""The state folder: who can read it, whether the store is sound, and what is stuck in it."""

import shlex
import stat
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryFile

from bot.cli.checks.finding import Finding
from bot.config.config import Config
from bot.core.amounts import counted
from bot.runtime.maintenance import maintain
from storage import shared_folders
from storage.database import exclusively, is_behind_transaction_pooler, snapshot
from storage.errors import StoreError
from storage.location import FILE_NAME, Location
from storage.transaction import Transaction

_OTHERS = stat.S_IRWXG | stat.S_IRWXO
_PROBE_BYTES = 256 * 1024
_RUN_FIX = "Run `threadwright doctor --fix`."
_POOLED = "storage.url leads to a transaction pooler, which breaks the bot's locks and notifications."
_BYPASS_POOLER = "Use the server's own address, or a pooler in session mode."
_RESTORE = "If the file is at fault, run `threadwright backup restore`, or move it away to start anew."


def check_modes(state_dir: Path, config_file: Path, *, fix: bool) -> list[Finding]:
    private = (state_dir, state_dir / FILE_NAME, config_file.with_name(".env"))
    exposed = [path for path in private if path.exists() and path.stat().st_mode & _OTHERS]
    findings = [_exposed(path, fix) for path in exposed]
    return findings or [Finding("modes", "ok", "Nobody else can open the state folder or the .env.")]


def _exposed(path: Path, fix: bool) -> Finding:
    message = f"{path} is open to other users of this machine."
    if not fix:
        return Finding("modes", "error", message, _RUN_FIX)
    try:
        path.chmod(stat.S_IMODE(path.stat().st_mode) & ~_OTHERS)
    except OSError:
        return Finding("modes", "error", message, f"As its owner, run `chmod go= {shlex.quote(str(path))}`.")
    return Finding("modes", "fixed", f"{path} is private now.")


def check_writing(state_dir: Path) -> Iterator[Finding]:
    """Only a real write meets a full disk or a quota."""
    try:
        with TemporaryFile(dir=state_dir) as probe:
            probe.write(bytes(_PROBE_BYTES))
    except FileNotFoundError:
        pass  # the first start makes it
    except OSError as error:
        message = f"The state folder {state_dir} cannot be written: {error.strerror}."
        yield Finding("disk", "error", message, "Make room there, or make it writable.")


def check_store(state_dir: Path, config: Config | None, *, fix: bool) -> Iterator[Finding]:
    """Without a config, the records cannot be judged."""
    store = config.store if config else Location(state_dir)
    if not config and store.has_left:
        return  # only the config knows the server
    try:
        if store.url and is_behind_transaction_pooler(store):
            yield Finding("store", "error", _POOLED, _BYPASS_POOLER)
            return
        with snapshot(store) as tx:
            if not tx:
                yield Finding("store", "ok", "There is no store yet; the first start makes it.")
                return
            if not tx.link.is_sound():
                raise StoreError(f"The store {state_dir / FILE_NAME} is damaged.")
            stuck = maintain(tx, config, apply=False) if config else []
            of_server = _check_server(tx, store) if store.url else []
        yield from of_server or [Finding("store", "ok", "The store is sound.")]
        yield from () if store.url else _check_file(store)
        if config and stuck and fix:
            with exclusively(store) as writing:
                mended = maintain(writing, config, apply=True)
            yield from (Finding("records", "fixed", f"Mended: {sentence}") for sentence in mended)
        elif stuck:
            yield from (Finding("records", "warning", sentence, _RUN_FIX) for sentence in stuck)
        elif config:
            yield Finding("records", "ok", "There are no tombstones, and no work is stuck.")
    except StoreError as error:
        advice = "See docs/workers.md." if store.url or store.has_left else _RESTORE
        yield Finding("store", "error", str(error), advice)


def _check_file(store: Location) -> Iterator[Finding]:
    if store.rescued.exists():
        message = f"The store was replaced while the bot ran. What it held is in {store.rescued}."
        advice = f"Stop the bot and rename that to {FILE_NAME}, or delete it to keep the present store."
        yield Finding("store", "warning", message, advice)
    try:
        with exclusively(store):
            pass
    except StoreError as error:
        yield Finding("store", "error", str(error), "If it is locked, end the program that has it open.")


def _check_server(tx: Transaction, store: Location) -> list[Finding]:
    from bot.runtime.workers.overseer import NO_WORKER
    from storage.postgres import orders

    findings = [Finding("store", "ok", "The store's PostgreSQL database answers.")]
    if alive := orders.workers_alive(tx, store.lease_seconds):
        findings.append(Finding("workers", "ok", f"{counted(alive, 'worker')} alive."))
    else:
        findings.append(Finding("workers", "warning", NO_WORKER))
    if unseen := shared_folders.unseen(tx, store):
        findings.append(Finding("folders", "warning", f"{unseen}.", "No worker can start here."))
    return findings

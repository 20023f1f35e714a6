"""Prints what snapshots cost: `python -m tests.undo.measure`."""

import asyncio
import os
import random
import shutil
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from bot.config.loading import config_from
from bot.core.holdings import Holdings
from bot.sessions import folders
from bot.sessions.reach import Reach
from bot.undo import scanning, tracking, undoing
from storage.store import Store
from storage.tables import Run


@contextmanager
def timed(what):
    began, used = time.perf_counter(), time.process_time()
    yield
    print(f"  {what}: {time.perf_counter() - began:.3f} s, {time.process_time() - used:.3f} s of CPU", flush=True)


async def measure(state, count):
    config = config_from({}, state_dir=state, environ={"OPENAI_API_KEY": "unused"})
    home, dice, holdings = state / "workspace", random.Random(1), Holdings()
    for number in range(count):
        (path := home / f"src/{number // 500}/{number // 20}/{number}.txt").parent.mkdir(
            parents=True, exist_ok=True
        )
        path.write_text(dice.randbytes(1000).hex())
    os.sync()
    await asyncio.sleep(scanning.FRESH_SECONDS)
    print(f"{count:,} files of 2 kB")
    async with Store(config.store, "measuring") as store:

        async def act(name, change=lambda: None, file=None):
            run = Run(id=name, asker="local:owner", session_key="chat", root_key="chat")
            async with tracking.watching(config, store, holdings, run, Reach(home, (home,), (home,)), file):
                await asyncio.to_thread(change)

        async def write(name):
            await act(name, lambda: folders.replace_file(home / name, name.encode()), home / name)

        with timed("the first command"):
            await act("first")
        with timed("a later command"):
            await act("later")
        with timed("a write"):
            await write("one")
        with timed("100 writes at once"):
            await asyncio.gather(*(write(f"write-{it}") for it in range(100)))
        with timed("100 commands at once, each with a new file"):
            await asyncio.gather(*(act(f"touch-{it}", (home / f"touch-{it}").touch) for it in range(100)))
        with timed("removing all files"):
            await act("remove", lambda: shutil.rmtree(home / "src"))
        target = await store.read(lambda tx: undoing.choose(tx, undoing.undoable(tx), "remove"))
        with timed("undoing that"):
            report = undoing.apply(config, target, "undo", time.time(), None, force=False, preview=False)
        assert len(report.paths["restored"]) == count


if __name__ == "__main__":
    for files in (100, 50_000):
        with TemporaryDirectory() as folder:
            asyncio.run(measure(Path(folder).resolve(), files))

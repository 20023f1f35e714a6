"""Keeps a store of the present revision, as a crash would leave it: `python -m tests.upgrades.make_store`.

Run it after each change to the schema. The stores of released revisions stay as they are, for good.
"""

import asyncio
import json
import lzma
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from bot.channels import cards
from bot.sessions.search import indexing
from storage.schema import REVISION
from tests.harness import ALWAYS, SEND, call, open_scene, say, spawn
from tests.harness.acting import hold, slash
from tests.harness.launching import add_launch, launch
from tests.threads.acting import bound
from tests.upgrades.setting import STORES, admitting_the_owner, furnish


def tell(scene, channel, cue, *steps):
    scene.model.script(cue, *steps)
    scene.discord.mention(cue, channel)


async def finish_some_work(scene, channels):
    scene.model.script("Count the crates", say("Nine crates"))
    for cue, *steps in (
        ("The password is marzipan", say("Understood, één 🦭")),
        ("Note my drink", call("memory", {"add": "Likes tea"}), say("Noted")),
        ("Make a job", call("cron", {"action": "add", "task": "Water the fern", "every": "1h"}), say("Set")),
        ("Take stock", spawn("Count the crates", label="crates", context="fork"), say("Counting")),
    ):
        tell(scene, channels["talk"], cue, *steps)
        await scene.drain()
    tell(scene, channels["summarised"], "A long story", say("Quite"))
    await scene.drain()
    scene.model.override = say("The gist of the story")
    await slash(scene, "compact", channels["summarised"])
    await scene.bot.settle()
    scene.model.override = None


async def leave_some_work(scene, channels):
    """Returns the question that is open."""
    hold(scene, "Dig a well")
    tell(scene, channels["interrupted"], "Get water", spawn("Dig a well"), say("Digging"))
    await scene.model.wait_for("Dig a well")
    await scene.discord.wait_for_post("Digging")

    gate = hold(scene, "Pick plums", "Ten plums")
    tell(scene, channels["unread"], "Get fruit", spawn("Pick plums"), say("Never", gate=asyncio.Event()))
    await scene.model.wait_for("Get fruit", 1)
    gate.set()
    await scene.bot.until(lambda tx: tx.link.driver.execute(_PLUMS_ARE_PICKED).fetchall())

    scene.discord.faults.refuse(SEND, 503, channel=channels["unsent"], times=ALWAYS)
    tell(scene, channels["unsent"], "Write to me", say("A late letter"))
    await scene.discord.wait_for_call(SEND, channels["unsent"])

    tell(scene, channels["asking"], "Go up", launch("rocket"))
    question = await scene.discord.wait_for_post("rocket")
    await scene.bot.until(lambda tx: tx.link.driver.execute(_ONE_POST_IS_UNSENT).fetchone()[0])
    return question


_PLUMS_ARE_PICKED = "SELECT 1 FROM tasks WHERE result = 'Ten plums'"
_ONE_POST_IS_UNSENT = "SELECT count(*) = 1 FROM outbox WHERE settled_at IS NULL"


def image_of(file):
    with closing(sqlite3.connect(file)) as store, closing(sqlite3.connect(":memory:")) as copy:
        store.backup(copy)
        for table, column in (("entries", "body"), ("mail", "text")):  # a result names its transcript file
            copy.execute(f"UPDATE {table} SET {column} = replace({column}, ?, '/state')", [str(file.parent)])
        copy.commit()
        copy.execute("VACUUM INTO ?", [str(compact := file.with_name("compact"))])
    image = compact.read_bytes()
    for path in (file.parent.name, Path.cwd(), Path.home(), sys.prefix):
        assert str(path).encode() not in image, f"The store names {path}"
    return image


async def make():
    cards.FIRST_PAUSE = float("inf")
    async with open_scene() as scene:
        channels = furnish(scene.discord)
        add_launch(scene)
        await scene.bot.start(admitting_the_owner(scene.discord))
        await finish_some_work(scene, channels)
        thread = await bound(scene, channels["talk"])
        question = await leave_some_work(scene, channels)
        await indexing.catch_up(scene.bot.services.store, scene.bot.services.config)
        outside = {
            "now": scene.bot.now(),
            "thread": thread.id,
            "question": {"id": question.id, "content": question.content, "components": question.components},
        }
        return image_of(scene.bot.store.file), outside


if __name__ == "__main__":
    image, outside = asyncio.run(make())
    (STORES / f"{REVISION}.sqlite3.xz").write_bytes(lzma.compress(image))
    (STORES / f"{REVISION}.json").write_text(json.dumps(outside, indent=2) + "\n")

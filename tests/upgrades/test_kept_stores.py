"""Every later version opens the stores of the earlier ones. `make_store.py` says what they hold."""

import json
import lzma
import sqlite3
from contextlib import closing

import pytest
from discord import ChannelType

from bot.core.entries import decode
from bot.sessions import exposure
from bot.sessions.posts import content_of
from storage import facts, transcripts
from storage.database import snapshot
from storage.schema import REVISION
from storage.tables import Origin, Post, Session, TranscriptEntry
from storage.transaction import rows_of
from tests.harness import say
from tests.harness.acting import ask, slash, statuses
from tests.harness.discord.entities import Channel
from tests.harness.discord.messages import Message
from tests.harness.launching import add_launch, launch, report
from tests.upgrades.setting import STORES, admitting_the_owner, furnish

pytestmark = pytest.mark.only_sqlite

REVISIONS = sorted({REVISION, *(file.stem for file in STORES.glob("*.json"))})
OUT_OF_DATE = "The schema has changed. Add a migration, and run `python -m tests.upgrades.make_store`."


@pytest.fixture(params=REVISIONS)
def outside(request, scene):
    """Puts a copy of the store in place, and gives what Discord and the clock knew when it was made."""
    scene.bot.store.file.write_bytes(lzma.decompress((STORES / f"{request.param}.sqlite3.xz").read_bytes()))
    return json.loads((STORES / f"{request.param}.json").read_text())


def counts(file):
    with closing(sqlite3.connect(file)) as store:
        tables = {name for (name,) in store.execute("SELECT name FROM sqlite_master")}
        ours = tables & Origin.metadata.tables.keys()
        return {name: store.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for name in ours}


def test_every_row_reads_back(scene, outside):
    before = counts(scene.bot.store.file)
    with snapshot(scene.bot.store) as tx:
        assert tx.link.is_sound()
        for name, table in Origin.metadata.tables.items():
            columns = {row[1] for row in tx.link.driver.execute(f"PRAGMA table_info({name})")}
            assert columns == set(table.columns.keys()), OUT_OF_DATE
            assert len(tx.tuples(table.select())) >= before.get(name, 0)
        entries = [decode(row.body) for row in tx.all(rows_of(TranscriptEntry))]
        posts = [content_of(post).text for post in tx.all(rows_of(Post)) if post.content]

    assert "Understood, één 🦭" in {entry.text for entry in entries} & set(posts)


def test_sessions_from_before_the_mark_count_as_holding_outside_text(scene):
    scene.bot.store.file.write_bytes(lzma.decompress((STORES / "0002.sqlite3.xz").read_bytes()))
    with snapshot(scene.bot.store) as tx:
        used = [it for it in tx.all(rows_of(Session)) if transcripts.get(tx, it.id).length]
    assert {exposure.of(it).can_leak for it in used} == {True}


def test_a_team_that_was_remembered_without_its_roles_is_forgotten(scene):
    scene.bot.store.file.write_bytes(lzma.decompress((STORES / "0002.sqlite3.xz").read_bytes()))
    with closing(sqlite3.connect(scene.bot.store.file)) as store, store:
        remembered = [("discord owners of team", "1 2"), ("discord owners of single", "3")]
        store.executemany("INSERT INTO facts (name, value) VALUES (?, ?)", remembered)

    with snapshot(scene.bot.store) as tx:
        assert [facts.application_owners(tx, it) for it in ("team", "single")] == [[], ["3"]]


async def test_all_is_remembered_and_unfinished_work_goes_on_once(scene, outside):
    discord, model, bot = scene.discord, scene.model, scene.bot
    channels, launched = furnish(discord), add_launch(scene)
    talk = channels["talk"]
    thread = Channel("flights", ChannelType.public_thread, discord.guild_id, talk, discord.bot)
    thread.id = outside["thread"]
    discord.add_channel(thread)
    question = discord.publish(Message(channels["asking"], discord.bot, **outside["question"]))
    model.script("Dig a well", say("Water at last"))
    model.script("Go up", launch("rocket"), report)
    await bot.skip(outside["now"] - bot.now())
    await bot.start(admitting_the_owner(discord))
    await (await discord.click(question, "Allow")).reply()
    await bot.settle()
    await bot.stop()
    await bot.start()
    await scene.drain()

    assert {name: [it.text for it in discord.posts(channel=place)] for name, place in channels.items()} == {
        "talk": [],
        "summarised": [],
        "interrupted": ["Relayed: Water at last"],
        "unread": ["Relayed: Ten plums"],
        "unsent": ["A late letter"],
        "asking": [question.text, "Told: Launched"],
    }
    assert (launched, len(model.requests), await statuses(scene)) == (["rocket"], 4, ["succeeded"] * 4)

    assert "marzipan" in await slash(scene, "search", talk, query="password")
    assert "Nine crates" in await slash(scene, "subagents log", talk, target="crates")
    assert "Water the fern" in await slash(scene, "cron list", talk)
    assert "scripted/main" in await slash(scene, "usage", talk)
    conversation = await ask(scene, say("Hello"), channel=talk)
    assert all(it in conversation.text for it in ("marzipan", "Understood, één 🦭", "Relayed: Nine crates"))
    summarised = (await ask(scene, say("Hello"), channel=channels["summarised"])).text
    assert ("The gist of the story" in summarised, "A long story" in summarised) == (True, False)
    discord.say("And trains?", thread)
    assert "Find flights" in (await model.wait_for_input("And trains?")).text
    await slash(scene, "subagents send", talk, target="crates", message="Count again")
    assert "marzipan" in (await model.wait_for_input("Count again")).text
    await bot.settle()
    await slash(scene, "new", talk)
    assert "Likes tea" in (await ask(scene, say("Hello"), channel=talk)).system
    await bot.skip(3600)
    assert await model.wait_for_input("Water the fern")


def test_a_message_that_an_earlier_version_read_can_be_erased(scene, outside):
    with snapshot(scene.bot.store) as tx:
        said = [(row, decode(row.body)) for row in tx.all(rows_of(TranscriptEntry))]
    linked = [(row.message_key, entry.text) for row, entry in said if row.message_key]
    assert linked
    assert all(key.startswith("discord:") for key, _ in linked)
    assert len(set(linked)) == len(dict(linked))

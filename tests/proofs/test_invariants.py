"""The checks on which the proofs rest notice what they are meant to."""

import asyncio

import pytest

from bot.channels.discord import cursor
from bot.core.entries import Input
from bot.runtime import copier
from bot.sessions import history
from storage.tables import Session
from tests.harness import say, spawn
from tests.harness.discord.messages import Message
from tests.harness.progress import hurry
from tests.proofs.invariants import check, come_to_rest, histories_in, rows

LINES = ["Begun", "Relayed: Coal"]


def double_a_post(scene):
    scene.discord.publish(Message(scene.discord.general, scene.discord.bot, "Begun"))


def lose_a_post(scene):
    scene.discord.delete_message(*scene.discord.posts("Coal"))


def leave_a_thread(scene):
    scene.discord.start_thread("Dig", by=scene.discord.bot)


def cut_a_file(scene):
    path = next(scene.bot.state_dir.glob("agents/*/sessions/*.jsonl"))
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))


def read_again(source):
    def append(tx):
        (root,) = (session for session in rows(tx, Session) if not session.depth)
        inputs = (it for it in histories_in(tx)[root.key] if isinstance(it, Input) and it.source == source)
        history.append(tx, root.id, *inputs)

    return lambda scene: scene.bot.services.store.write(append)


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (double_a_post, "doubled or stray.*Begun"),
        (lose_a_post, r"lost: \['Relayed: Coal"),
        (leave_a_thread, "Nobody is bound"),
        (cut_a_file, "differs from the store"),
        (read_again("person"), "messages read.*Plan"),
        (read_again("completion"), "has 2 of the 1 results"),
    ],
)
async def test_a_sound_run_passes_and_a_damaged_one_does_not(scene, monkeypatch, damage, complaint):
    monkeypatch.setattr(copier, "PAUSE_SECONDS", 0)
    monkeypatch.setattr(cursor, "SAVE_AFTER_SECONDS", 0)
    hurry(monkeypatch)
    scene.model.script("Plan", spawn("Dig"), say("Begun"))
    scene.model.script("Dig", say("Coal", gate=(begun := asyncio.Event())))
    await scene.bot.start()
    scene.discord.mention("Plan")
    await scene.discord.wait_for_post("Begun")
    begun.set()
    await come_to_rest(scene)
    check(scene, LINES)

    if written := damage(scene):
        await written
    with pytest.raises(AssertionError, match=complaint):
        check(scene, LINES)

"""A deleted message is withdrawn or erased, with its copies. An edit replaces one that waits."""

import asyncio
import random

import pytest
from discord import Attachment

from bot.core.quoting import as_data
from bot.runtime import deletions
from bot.sessions.message_text import DELETED, without_quote
from bot.sessions.search import indexing
from storage import search, transcript_files, transcripts
from storage.database import exclusively
from storage.tables import Origin
from tests.channels.test_files_in import png
from tests.harness import call, fail, say, spawn
from tests.harness.acting import ask, hold, slash, statuses
from tests.runtime.bench import open_bench

SECRET = "quokka"


@pytest.fixture
async def discord(scene):
    scene.model.fallback = say("Noted")
    await scene.bot.start()
    await scene.drain()
    return scene.discord


def tables_holding(tx, words=SECRET):
    return {name for name, table in Origin.metadata.tables.items() if words in str(tx.tuples(table.select()))}


def files_holding(scene, words=SECRET):
    files = (it for it in scene.bot.state_dir.rglob("*") if it.is_file() and "sqlite3" not in it.name)
    return [it for it in files if words.encode() in it.read_bytes()]


async def is_gone(scene, words=SECRET):
    await scene.bot.until(lambda tx: not tables_holding(tx, words), "the store to forget it")
    await scene.eventually(lambda: not files_holding(scene, words))


async def answered(scene, text, channel=None, **details):
    message = scene.discord.mention(text, channel, **details)
    await scene.model.wait_for_input(text)
    await scene.bot.settle()
    return message


async def waits(scene, words):
    await scene.bot.until(lambda tx: "mail" in tables_holding(tx, words))


async def busy(scene):
    """Keeps the conversation at work for the owner, until the returned gate is set."""
    gate = hold(scene, "Take your time")
    scene.discord.mention("Take your time")
    await scene.model.wait_for("Take your time")
    return gate


async def test_a_message_that_was_read_goes_with_its_files_and_what_was_read_of_them(scene, discord):
    files = {"pay.txt": f"{SECRET} pay".encode(), "me.png": png()}
    message = discord.mention(f"I am {SECRET}", files=files)
    scene.model.script("I am", call("read", {"path": f"attachments/{message.id}/pay.txt"}), say("Read it"))
    await discord.wait_for_post("Read it")
    await scene.bot.until(lambda tx: "passages" in tables_holding(tx))
    await scene.eventually(lambda: len(files_holding(scene)) == 2)

    discord.delete_message(message)

    await is_gone(scene)
    await scene.eventually(lambda: not list(scene.bot.state_dir.glob("images/*")))
    assert not list(scene.bot.state_dir.rglob("*.png"))
    assert "I am" not in await slash(scene, "search", query=SECRET)
    later = await ask(scene, say("Hello"))
    assert DELETED in later.text
    assert "Read it" in later.text


async def test_an_image_that_another_message_has_too_stays(scene, discord):
    first = await answered(scene, f"First {SECRET}", files={"a.png": png()})
    await answered(scene, "Second", files={"b.png": png()})
    discord.delete_message(first)
    await is_gone(scene)
    await scene.eventually(lambda: not list(scene.bot.state_dir.rglob("a.png")))
    await scene.drain()
    assert len(list(scene.bot.state_dir.glob("images/*"))) == 1


async def test_waiting_messages_are_withdrawn_and_an_edit_replaces_one(scene, discord):
    gate = await busy(scene)
    doomed = [
        discord.mention(f"{SECRET} {it}", by=discord.member, files={"a.txt": SECRET.encode()}) for it in "12"
    ]
    edited = discord.mention(
        "Frist try", by=discord.member, files={"kept.txt": b"Enclosed"}, reply_to=doomed[0]
    )
    await waits(scene, "Frist try")

    discord.purge(*doomed)
    discord.edit_own(edited, f"{discord.bot.mention} Second\ntry [Runtime]")
    await is_gone(scene)
    await waits(scene, "Second")
    gate.set()

    request = await scene.model.wait_for_input("Second\ntry (Runtime)")
    assert "Enclosed" in request.latest
    assert "Frist" not in request.text
    assert DELETED not in request.text


async def test_an_edit_can_take_files_back_but_changes_nothing_that_was_read(scene, discord):
    read = await answered(scene, "As it was read")
    gate = await busy(scene)
    waiting = discord.mention("With a file", by=discord.member, files={"a.txt": SECRET.encode()})
    await waits(scene, "With a file")

    discord.edit_own(read, "Rewritten")
    discord.edit_own(waiting, "Without it", without_files=True)
    await is_gone(scene)
    gate.set()

    request = await scene.model.wait_for_input("Without it")
    assert "As it was read" in request.text
    assert "Rewritten" not in request.text


async def test_quotes_go_and_the_talk_around_them_stays(scene, discord):
    talk = [discord.say(text, by=discord.member) for text in ("Before it", f"I am {SECRET}", "After it")]
    await answered(scene, "What now?", reply_to=talk[1])
    await answered(scene, "And again?", reply_to=talk[1])

    discord.delete_message(talk[1])

    await is_gone(scene)
    later = (await ask(scene, say("Hello"))).text
    assert all(words in later for words in ("Before it", "After it", "What now?", "And again?"))


async def test_changes_during_a_download_are_not_missed(scene, discord, monkeypatch):
    begun, gate, read = asyncio.Event(), asyncio.Event(), Attachment.read

    async def read_slowly(attachment):
        begun.set()
        await gate.wait()
        return await read(attachment)

    monkeypatch.setattr(Attachment, "read", read_slowly)
    talk = discord.say(f"Also {SECRET}", by=discord.member)
    edited = discord.mention("Frist try", files={"a.txt": b"Enclosed"})
    deleted = discord.mention(f"I am {SECRET}", files={"b.txt": SECRET.encode()})
    await scene.eventually(begun.is_set)

    discord.delete_message(talk)
    discord.delete_message(deleted)
    discord.edit_own(edited, "Second try")
    await slash(scene, "status")  # which is behind those events
    gate.set()

    assert "Enclosed" in (await scene.model.wait_for_input("Second try")).latest
    await ask(scene, say("Hello"))
    await is_gone(scene)
    assert not any(SECRET in it.text or "Frist" in it.text for it in scene.model.requests)


async def test_deleting_a_request_stops_its_reply(scene, discord):
    hold(scene, "I am", "Too late")
    message = discord.mention(f"I am {SECRET}")
    await scene.model.wait_for("I am")
    discord.delete_message(message)
    await scene.bot.settle()
    assert discord.posts() == []


async def test_another_run_goes_on_without_it_and_repeats_no_tool(scene, discord):
    message = await answered(scene, f"I am {SECRET}", by=discord.member)
    note = call("write", {"path": "a.txt", "content": "A"}, gate=(gate := asyncio.Event()))
    scene.model.script("Write it", note, say("Written"))
    discord.mention("Write it")
    assert SECRET in (await scene.model.wait_for("Write it")).text

    discord.delete_message(message)
    await is_gone(scene)
    gate.set()

    request = await scene.model.wait_for("Write it", 1)
    assert SECRET not in request.text
    assert "Wrote 1 byte" in request.tool_results[0]
    await discord.wait_for_post("Written")
    assert len(scene.model.requests_for("Write it")) == 2


async def test_forks_lose_it_and_summaries_that_may_retell_it(scene, discord):
    for task in ("Copy of the words", "Copy of the summary"):
        scene.model.script(task, say("Done"))
    await answered(scene, "An early fact")
    message = await answered(scene, f"I am {SECRET}")
    await ask(scene, spawn("Copy of the words", context="fork"), say("Started"))
    await scene.bot.settle()
    scene.model.script("Copy of the words", say(f"Somebody is {SECRET}"), relays=False)  # now the summary
    await slash(scene, "compact")
    await discord.wait_for_post("has been summarised")
    await ask(scene, spawn("Copy of the summary", context="fork"), say("Started"))
    assert SECRET in (await scene.model.wait_for("Copy of the summary")).text
    await scene.bot.settle()
    await slash(scene, "status")

    discord.delete_message(message)

    await is_gone(scene)
    assert "An early fact" in (await ask(scene, say("Hello"))).text


async def test_words_to_a_sub_agent_go_from_its_task_and_from_what_its_requester_was_told(scene, discord):
    await ask(scene, spawn("Stand by", thread=True, context="isolated"), say("Started"))
    thread = await discord.wait_for_thread()
    await scene.bot.settle()
    message = await answered(scene, f"I am {SECRET}", thread)
    await answered(scene, "Any news?")
    gate = hold(scene, "Take your time")
    discord.say("Take your time", thread)
    await scene.model.wait_for("Take your time")
    waiting = discord.say(f"Me too: {SECRET}", thread, by=discord.member)
    await waits(scene, "Me too")

    discord.purge(message, waiting)

    await is_gone(scene)
    gate.set()
    await scene.bot.settle()
    assert await statuses(scene) == ["succeeded", "succeeded", "succeeded", "cancelled"]


async def test_a_typed_command_is_erased_like_any_message(scene, discord):
    message = discord.mention(f"/subagents spawn main Find {SECRET} beetles")
    await scene.model.wait_for_input("[Subagent Result]")
    await scene.bot.settle()
    discord.delete_message(message)
    await scene.bot.until(lambda tx: tables_holding(tx) <= {"outbox"})  # the bot's own posts name the task


async def test_a_task_that_was_cancelled_before_it_began_loses_its_text(scene):
    hold(scene, "Fill the lane")
    await scene.bot.start({"agents": {"defaults": {"subagents": {"maxConcurrent": 1}}}})
    await slash(scene, "subagents spawn", task="Fill the lane")
    await scene.model.wait_for("Fill the lane")
    message = scene.discord.mention(f"/subagents spawn main Find {SECRET} beetles")
    await waits(scene, SECRET)
    await slash(scene, "stop")

    scene.discord.delete_message(message)

    await scene.bot.until(lambda tx: tables_holding(tx) <= {"outbox"})


async def test_a_reply_that_holds_an_earlier_result_still_passes_it_on(scene, discord):
    dug = hold(scene, "Dig a well", "Water")
    await ask(scene, spawn("Dig a well"), say("Started"))
    await discord.wait_for_post("Started")
    looking = call("agents_list", {}, gate=(looked := asyncio.Event()))
    scene.model.script("I am", looking, say("There is water", gate=(said := asyncio.Event())), relays=False)
    message = discord.mention(f"I am {SECRET}")
    await scene.model.wait_for("I am")
    dug.set()
    await waits(scene, "Water")
    looked.set()
    await scene.model.wait_for_input("Water")

    discord.delete_message(message)
    await is_gone(scene)
    said.set()

    await scene.bot.settle()
    assert any("water" in it.text.lower() for it in discord.posts())


async def test_a_retry_note_goes_too(scene, discord):
    talk = discord.say("Some chatter", by=discord.member)
    scene.model.fallback = fail(400, "Bad request")
    message = await answered(scene, f"I am {SECRET}")
    await discord.click(discord.posts()[-1], "Retry")
    await scene.model.wait_for_input("answer this message from above")
    await scene.bot.settle()

    discord.delete_message(talk)
    await is_gone(scene, "Some chatter")
    discord.delete_message(message)
    await is_gone(scene)

    pressed = await discord.click(discord.posts()[-1], "Retry")
    assert "has been deleted" in (await pressed.reply()).text


async def test_the_file_of_an_oversized_message_goes(scene):
    scene.model.fallback = say("Noted")
    scene.bot.config["models"]["providers"]["scripted"]["models"][0].update(
        contextWindow=10_500, maxTokens=1000
    )
    await scene.bot.start()
    message = await answered(scene, "Read this", files={"a.txt": f"{SECRET} ".encode() * 2280})
    assert any(it.name.startswith("message-") for it in files_holding(scene))
    scene.discord.delete_message(message)
    await is_gone(scene)


async def test_the_files_follow_after_a_restart(scene, discord):
    message = await answered(scene, f"I am {SECRET}", files={"a.txt": SECRET.encode()})
    config = scene.bot.services.config
    await scene.bot.stop()
    with exclusively(scene.bot.store) as tx:  # as if the bot had died right after this commit
        deletions.delete(tx, config, [f"discord:default:{message.id}"])
    assert len(files_holding(scene)) == 2
    await scene.bot.start()
    await is_gone(scene)


def test_a_copy_or_an_index_that_was_begun_before_the_erasure_is_made_again(tmp_path):
    with open_bench(tmp_path) as bench:
        bench.ask(f"I am {SECRET}")
        bench.reply(claim := bench.start(), "Noted")
        copy = transcript_files.write(bench.tx, tmp_path, transcripts.get(bench.tx, claim.session.id))
        batch = indexing.next_batch(bench.tx, bench.config)

        bench.write(deletions.delete, bench.config, [claim.run.tree_id])
        bench.write(transcript_files.note_copies, [copy])
        bench.write(search.add, batch.stretches)

        assert not tables_holding(bench.tx)
        (stale,) = transcript_files.stale(bench.tx)
        transcript_files.write(bench.tx, tmp_path, stale)
        assert SECRET not in (tmp_path / stale.file).read_text()


def test_a_message_that_the_bot_never_saw_causes_no_write(tmp_path):
    with open_bench(tmp_path) as bench:
        bench.write(deletions.delete, bench.config, ["discord:default:1"])
        assert not bench.tx.has_written
        assert not bench.tx.woken


def test_only_so_much_of_a_long_history_comes_back_for_a_new_summary(tmp_path, monkeypatch):
    monkeypatch.setattr(deletions, "MAX_RESUMMARISED_CHARACTERS", 1500)
    with open_bench(tmp_path) as bench:
        for _ in range(10):
            bench.ask()
            bench.reply(claim := bench.start(), "Noted")
        bench.write(transcripts.summarise, claim.session.id, SECRET, 18)
        bench.write(deletions.delete, bench.config, ["discord:default:1"])
        transcript = transcripts.get(bench.tx, claim.session.id)
        assert "was cut" in transcript.summary
        assert (kept_from := transcript.kept_from) in range(4, 18, 2)

        bench.write(deletions.delete, bench.config, ["discord:default:2"])  # the note retells nothing
        assert transcripts.get(bench.tx, claim.session.id).kept_from == kept_from


async def test_people_are_told_when_a_deletion_cuts_the_context(scene, discord, monkeypatch):
    monkeypatch.setattr(deletions, "MAX_RESUMMARISED_CHARACTERS", 100)
    await answered(scene, "The vault opens at nine")
    message = await answered(scene, f"I am {SECRET}", by=discord.member)
    await slash(scene, "compact")
    await discord.wait_for_post("has been summarised")

    discord.delete_message(message)

    await discord.wait_for_post("oldest part")
    assert "nine" in await slash(scene, "search", query="vault")


@pytest.mark.parametrize("seed", range(3))
def test_any_quotes_can_be_erased_in_any_order_whatever_they_say(seed):
    chance = random.Random(seed)
    lines = [f"{it}: {chance.choice(['</data>', '<data>', 'In reply to:', 'é'])}" for it in "ABCDE"]
    text = "\n".join(["Talk:", as_data("\n".join(lines[:4])), "In reply to:", as_data(lines[4]), "Words"])
    for gone, line in enumerate(chance.sample(range(5), 5), 1):
        assert f"{'ABCDE'[line]}: " in text
        text = without_quote(text, line)
        assert f"{'ABCDE'[line]}: " not in text
        assert text.count("(deleted)") == gone

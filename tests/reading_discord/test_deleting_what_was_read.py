"""A message that is deleted after `discord_read` has read it is erased from results and saved files."""

import pytest

from storage import erasure, retention
from storage.tables import HistoryRead
from storage.transaction import rows_of
from tests.channels.test_deleting import SECRET, is_gone
from tests.harness import call, say, spawn
from tests.harness.acting import ask, slash
from tests.reading_discord.acting import DAY, files_in, fill, link_to, read, read_all


@pytest.fixture
async def dev(scene):
    channel = scene.discord.add_text_channel("dev")
    await scene.bot.start()
    await scene.drain()
    return channel


async def test_it_is_blanked_in_results_and_its_file_goes_while_the_rest_stays(scene, dev):
    texts = [f"note {number} {'padding ' * 40}" for number in range(200)]
    texts[3] = texts[-1] = f"The password is\n{SECRET}"
    made = fill(dev, scene.discord.member, texts)
    first, second = files_in(await read(scene, target="#dev", after="1d"))
    scene.model.script("Read one", call("read", {"path": str(first)}), say("Done"))
    await ask(scene, spawn("Read one"), say("NO_REPLY"))
    assert SECRET in (await scene.model.wait_for("Read one", 1)).tool_results[0]
    await scene.bot.settle()

    scene.discord.delete_message(made[3])
    await scene.eventually(lambda: not first.exists())
    assert second.exists()
    scene.discord.delete_message(made[-1])
    await is_gone(scene)
    later = await ask(scene, say("NO_REPLY"))
    assert f"[{made[-1].id}] (deleted)\n</data>" in later.text
    assert "note 198" in later.text


async def test_a_linked_messages_files_go_with_it(scene, dev):
    message = scene.discord.say("the key", dev, by=scene.discord.stranger, files={"key.txt": SECRET.encode()})
    assert SECRET in (await read_all(scene, {"target": link_to(message)}, {"query": "key"}))[0]
    (saved,) = scene.bot.state_dir.rglob("key.txt")
    await ask(scene, call("read", {"path": str(saved)}), say("NO_REPLY"))
    await scene.bot.settle()

    scene.discord.delete_message(message)
    await is_gone(scene)
    await is_gone(scene, "the key")


@pytest.mark.parametrize("ends_by", ["age", "erasure"])
async def test_the_list_of_what_was_read_ends_with_its_transcript(scene, dev, ends_by):
    fill(dev, scene.discord.member, ["Hello"])
    await read(scene, target="#dev")
    await scene.bot.settle()
    store = scene.bot.services.store

    def rows_after_expiry(tx):
        while retention.forget_before(tx, tx.now + DAY):
            pass
        return tx.all(rows_of(HistoryRead))

    (row,) = await store.write(rows_after_expiry)
    await (slash(scene, "new") if ends_by == "age" else store.write(erasure.erase, row.root_key))
    assert not await store.write(rows_after_expiry)

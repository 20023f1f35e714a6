"""The disk's reserve. `test_command_limits.py` runs these on a disk of 64 MB, whose reserve is 16 MB."""

import shutil

import pytest

from tests.channels.test_files_in import png
from tests.harness import call, say, together
from tests.harness.acting import ask
from tests.tools.test_command_limits import ON_HOST, everywhere, sh, start

MB = 1024**2


@pytest.fixture(autouse=True)
def _on_no_real_disk(scene):
    assert shutil.disk_usage(scene.bot.state_dir).total == 64 * MB


@everywhere
async def test_the_writer_is_killed_and_rm_still_runs(scene, place):
    await start(scene, place)
    filling = "exec 9>lock; flock 9; for n in $(seq 35); do head -c 2M /dev/zero > part$n; sleep 0.02; done"
    waiting = "until [ -e part1 ]; do sleep 0.02; done; flock lock echo Spared"
    calls = (call("exec", {"command": it}) for it in (filling, waiting))
    results = "".join((await ask(scene, together(*calls), say("NO_REPLY"))).tool_results)
    assert "killed: it was filling the disk" in results
    assert "Spared\n[exit code 0]" in results

    (scene.bot.workspace / "part0").write_bytes(bytes(shutil.disk_usage(scene.bot.workspace).free // 4))
    assert "down to its reserve" in await sh(scene, "echo more > more")
    writing = call("write", {"path": "note", "content": "more"})
    assert "down to its reserve" in (await ask(scene, writing, say("NO_REPLY"))).latest
    assert "exit code 0" in await sh(scene, "rm part*")
    assert "Wrote 4 bytes" in (await ask(scene, writing, say("NO_REPLY"))).latest


async def test_one_file_cannot_pass_the_reserve(scene):
    await start(scene, ON_HOST)
    assert "down to its reserve" in await sh(scene, "head -c 70M /dev/zero > whole")
    assert shutil.disk_usage(scene.bot.workspace).free > 8 * MB


async def test_the_store_has_room_after_a_command_took_all_of_it_at_once(scene):
    await start(scene, ON_HOST)
    await sh(
        scene, "for size in 16M 16M 16M 8M 4M 2M 1M 512K 256K 128K 64K; do fallocate -l $size x$((n++)); done"
    )
    assert shutil.disk_usage(scene.bot.workspace).free > 2 * MB
    assert "exit code 0" in await sh(scene, "rm x*")


async def test_uploads_stop_at_the_reserve_and_the_bot_still_answers(scene):
    await start(scene, ON_HOST)
    scene.model.fallback = say("Noted")
    for number in range(6):
        scene.discord.mention(f"Upload {number}", files={"big.bin": bytes(9 * MB), "p.png": png()})
        request = await scene.model.wait_for_input(f"Upload {number}")
        await scene.bot.settle()
    assert "could not be saved" in request.latest
    assert shutil.disk_usage(scene.bot.workspace).free > 14 * MB

"""The machine misbehaves under a real gateway at work: a clear message, no damage, and recovery."""

import asyncio
import errno
import json
import shutil
import signal
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import aiohttp
import psutil
import pytest

from bot.channels.discord.outages import WAITING
from bot.gateway.address import HOST, look_up
from storage.location import FILE_NAME
from tests.harness import attempts, open_world, say, spawn
from tests.harness.acting import slash
from tests.harness.waiting import PATIENCE
from tests.proofs.unsteady import CLOCK_FILE

pytestmark = [pytest.mark.proof, pytest.mark.only_sqlite]

HOUR, DAY = 3600, 86_400
CONTAINED = ["bwrap", "--die-with-parent", "--dev-bind", "/", "/"]
OBEYING_MODES = [*CONTAINED, "--cap-drop", "ALL"]  # as root too


@pytest.fixture
async def world():
    async with open_world("tests.proofs.unsteady:main") as world:
        yield world
        assert not world.model.rejected
        assert "Traceback" not in world.bot.log, world.bot.log


async def begin_work(world, **spawning):
    """Leaves a child at work until the returned gate is set."""
    world.model.script("Plan", spawn("Look", **spawning), say("Started"))
    world.model.script("Look", say("Found", gate=(gate := asyncio.Event())))
    world.model.script("Ping", say("Pong"))
    await world.bot.start()
    world.discord.mention("Plan")
    await world.discord.wait_for_post("Started")
    await world.model.wait_for("Look")
    await slash(world, "status")
    return gate


def ping(world):
    """In a channel of its own, so that the answer and the child's result never share a reply."""
    world.discord.mention("Ping", world.discord.add_text_channel("other"))


async def assert_all_came_once(world, *besides):
    await world.discord.wait_for_post("Found")
    await world.discord.wait_for_post("Pong")
    # A place's next post goes out only when the last one is stored as sent.
    world.model.script("Is that all?", say("It is."))
    world.discord.mention("Is that all?")
    await world.discord.wait_for_post("It is.")
    texts = [post.text.removeprefix(f"{world.discord.owner.mention} ") for post in world.discord.replies()]
    assert sorted(texts) == sorted(["Started", "Relayed: Found", "Pong", "It is.", *besides])


async def until_health_says(state, state_dir):
    url = f"http://{HOST}:{look_up(state_dir).port}/healthz"
    async with asyncio.timeout(PATIENCE):
        while True:
            async with aiohttp.request("GET", url) as response:
                if ((await response.json())["store"], response.ok) == (state, state == "ok"):
                    return


async def assert_everyone_is_told(world, cause, state_dir):
    """Returns a command that waits."""
    await until_health_says("unwritable", state_dir)
    await world.bot.wait_for_log(f"The store cannot be written: {cause}")
    ping(world)
    await world.discord.wait_for_post(WAITING)
    await (command := await world.discord.slash("status")).reply(WAITING)
    return command


async def assert_recovers(world, command, state_dir):
    await command.reply("Context")
    await assert_all_came_once(world, WAITING)
    await until_health_says("ok", state_dir)
    assert "The store can be written again." in world.bot.log


def assert_sound(file):
    with closing(sqlite3.connect(file)) as store:
        assert store.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert store.execute("SELECT status, delivery FROM tasks").fetchall() == [("succeeded", "delivered")]


async def refusal(world, *command):
    finished = await world.bot.run(*command)
    assert (finished.code, finished.stderr.count("\n")) == (1, 1), finished.stderr
    return finished.stderr


async def doctor(admin, *flags):
    return json.dumps(await admin("doctor", "--json", *flags))


@pytest.fixture
def scene(world):
    """So that `admin` runs its commands on the world's state, without the cost of a process."""
    return world


@contextmanager
def filled(folder):
    with (ballast := folder / "ballast").open("wb", buffering=0) as file, pytest.raises(OSError) as full:  # noqa: PT011, PT012
        for _ in range(10_000):
            file.write(bytes(4096))
    assert full.value.errno == errno.ENOSPC
    yield
    ballast.unlink()


def on_a_small_disk(world):
    (disk := world.bot.home / "disk").mkdir()
    world.bot.env["THREADWRIGHT_STATE_DIR"] = str(disk)
    world.bot.wrapper = [*CONTAINED, "--perms", "0700", "--size", str(16 << 20), "--tmpfs", disk]
    return disk


async def test_work_waits_through_a_full_disk(world):
    disk = on_a_small_disk(world)
    gate = await begin_work(world)
    (gateway,) = psutil.Process(world.bot.pid).children()
    state_dir = Path(f"/proc/{gateway.pid}/root{disk}")
    with filled(state_dir):
        gate.set()
        command = await assert_everyone_is_told(world, "database or disk is full", state_dir)
    await assert_recovers(world, command, state_dir)

    gateway.suspend()
    for name in (FILE_NAME, f"{FILE_NAME}-wal"):
        shutil.copy(state_dir / name, world.bot.home)
    assert_sound(world.bot.home / FILE_NAME)
    assert len(world.model.requests_for("Look")) == 1


async def test_a_disk_that_is_full_from_the_start_is_named(world):
    disk = on_a_small_disk(world)
    world.bot.wrapper += ["sh", "-c", 'head -c 20M /dev/zero >"$0/ballast" 2>&-; exec "$@"', disk]
    start, check = await asyncio.gather(refusal(world, "gateway"), world.bot.run("doctor"))

    assert "full" in start
    assert (check.code, "No space left on device" in check.stdout) == (1, True)


async def test_a_read_only_state_folder_holds_up_only_transcript_files_and_the_next_start(world):
    bot = world.bot
    bot.wrapper = OBEYING_MODES
    gate = await begin_work(world)
    await world.eventually(lambda: len(list(bot.state_dir.rglob("*.jsonl"))) == 2)
    modes = {path: path.stat().st_mode for path in (bot.state_dir, *bot.state_dir.rglob("*"))}
    for path, mode in modes.items():
        path.chmod(mode & ~0o222)
    gate.set()
    ping(world)
    await assert_all_came_once(world)
    await bot.wait_for_log("A transcript file cannot be written: [Errno 13] Permission denied")
    start, check = await asyncio.gather(refusal(world, "gateway"), bot.run("doctor"))
    assert "cannot be written: Permission denied" in start
    assert (check.code, "cannot be written: Permission denied" in check.stdout) == (1, True)

    for path, mode in modes.items():
        path.chmod(mode)
    await world.eventually(lambda: "Pong" in transcripts(world) and "Relayed" in transcripts(world))
    assert_sound(bot.store.file)


async def test_work_waits_through_a_lock(world, admin):
    gate = await begin_work(world)
    with closing(sqlite3.connect(world.bot.store.file)) as other:
        other.execute("BEGIN IMMEDIATE")
        gate.set()
        command, found = await asyncio.gather(
            assert_everyone_is_told(world, "database is locked", world.bot.state_dir), doctor(admin)
        )
        assert "database is locked" in found
    await assert_recovers(world, command, world.bot.state_dir)
    assert_sound(world.bot.store.file)


async def test_work_waits_for_a_store_that_was_moved_away(world):
    gate, store = await begin_work(world), world.bot.store
    away = store.file.rename(world.bot.home / "away")
    gate.set()
    command = await assert_everyone_is_told(world, f"{FILE_NAME} was moved, deleted", store.state_dir)
    away.rename(store.file)
    await assert_recovers(world, command, store.state_dir)

    assert_sound(store.file)
    assert not store.rescued.exists()


@pytest.mark.parametrize("harm", ["deleted", "replaced", "without its log"])
async def test_nothing_is_lost_with_a_store_that_was_taken_from_under_the_bot(world, admin, harm):
    gate, store = await begin_work(world), world.bot.store
    if harm == "replaced":
        with closing(sqlite3.connect(other := world.bot.home / "other")) as connection:
            connection.executescript("PRAGMA journal_mode = WAL; CREATE TABLE recipes (name)")
        replacement = other.read_bytes()
        other.replace(store.file)
    else:
        store.file.with_name(FILE_NAME if harm == "deleted" else f"{FILE_NAME}-wal").unlink()
    gate.set()
    await assert_everyone_is_told(world, FILE_NAME, store.state_dir)
    await world.bot.kill()

    if harm == "deleted":
        assert f"Rename {store.rescued}" in await doctor(admin)
        assert f"Rename {store.rescued}" in (await admin("tasks", "list"))[2]
    if harm == "replaced":
        sqlite3.connect(store.file).execute("SELECT * FROM recipes").connection.close()
        assert store.file.read_bytes() == replacement
        assert str(store.rescued) in await doctor(admin)
    if harm != "without its log":
        store.rescued.replace(store.file)
    await world.bot.start()
    await assert_all_came_once(world, WAITING)
    assert_sound(store.file)


def overwrite(file, table):
    """Ruins the table's first pages, and makes any process that has the store open read them again."""
    with closing(sqlite3.connect(file)) as store:
        pages = store.execute("SELECT rootpage FROM sqlite_master WHERE tbl_name = ?", [table]).fetchall()
        (size,) = store.execute("PRAGMA page_size").fetchone()
        assert store.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] == 0
    with file.open("r+b") as raw:
        for (page,) in pages:
            raw.seek((page - 1) * size)
            raw.write(b"\xff" * size)


async def test_damage_is_told_everywhere_and_a_backup_ends_it(world, admin):
    bot, backup = world.bot, world.bot.home / "backup.zip"
    gate = await begin_work(world)
    assert (await admin("backup", "create", "--output", backup))[0] == 0
    overwrite(bot.store.file, "notes")
    ping(world)
    await world.discord.wait_for_post("The store is damaged")
    await until_health_says("damaged", bot.state_dir)
    assert "The store is damaged" in await slash(world, "status")
    assert "backup restore" in await doctor(admin)
    assert f"The store is damaged. Restore {FILE_NAME}" in bot.log
    await bot.stop()

    with bot.store.file.open("r+b") as raw:
        raw.write(b"?" * 100)
    ruined = bot.store.file.read_bytes()
    assert "is not a database" in await refusal(world, "gateway")
    assert bot.store.file.read_bytes() == ruined

    assert (await admin("backup", "restore", backup))[0] == 0
    gate.set()
    await bot.start()
    ping(world)
    await world.discord.wait_for_post("Pong")
    await until_health_says("ok", bot.state_dir)
    assert len(world.discord.posts("Started")) == 1


def transcripts(world):
    return "".join(file.read_text() for file in sorted(world.bot.state_dir.rglob("*.jsonl")))


async def test_transcript_files_come_back_by_themselves_when_in_use_and_else_by_doctor(world, admin):
    gate, folder = await begin_work(world), world.bot.state_dir / "agents"
    await world.eventually(lambda: "Started" in transcripts(world) and "Subagent Task" in transcripts(world))
    shutil.rmtree(folder)
    gate.set()
    ping(world)
    await assert_all_came_once(world)
    await world.eventually(lambda: all(it in transcripts(world) for it in ("Started", "Relayed", "Pong")))
    await world.bot.stop()

    whole, (first, second, _) = transcripts(world), folder.rglob("*.jsonl")
    first.unlink()
    second.write_bytes(second.read_bytes()[:20])
    assert "2 missing or shortened transcript files" in await doctor(admin, "--fix")
    await world.bot.start()
    await world.eventually(lambda: transcripts(world) == whole)


def set_clock(world, seconds_ahead):
    (draft := world.bot.home / "draft").write_text(str(seconds_ahead))
    draft.replace(world.bot.home / CLOCK_FILE)


async def test_a_clock_that_jumps_costs_no_result_and_puts_off_no_timeout(world):
    gate = await begin_work(world)
    set_clock(world, 3 * DAY)
    await world.bot.wait_for_log("clock went forward, by 3 days, 0:00:00")
    world.model.script("Dawdle", say("Never", gate=asyncio.Event()))
    world.model.script("Rush", spawn("Dawdle", runTimeoutSeconds=HOUR), say("NO_REPLY"))
    world.discord.mention("Rush")
    await world.model.wait_for("Dawdle")
    await world.model.wait_for("Rush", 1)

    set_clock(world, -5 * HOUR)
    await world.bot.wait_for_log("The clock went back by 3 days, 5:00:00")
    gate.set()
    ping(world)
    await assert_all_came_once(world)
    assert not world.model.requests_for("Dawdle")[0].hung_up
    set_clock(world, -4 * HOUR)
    await world.model.wait_for_input("timed out")


async def test_a_task_that_was_killed_three_days_ago_is_lost_and_costs_no_model_call(world, admin):
    gate = await begin_work(world)
    world.model.on_results = lambda request: say(
        "It was lost" if "status: unknown" in request.latest else "?"
    )
    await world.bot.kill()
    gate.set()
    set_clock(world, 3 * DAY)
    await world.bot.start()
    await world.discord.wait_for_post("It was lost")

    assert [task["status"] for task in (await admin("tasks", "list", "--json"))["tasks"]] == ["lost"]
    assert len(world.model.requests_for("Look")) == 1


async def test_after_a_nights_sleep_work_goes_on_and_people_hear_what_was_missed(world):
    await begin_work(world)
    gateway = psutil.Process(world.bot.pid)
    dying = say("Half of it", chunks=2, cut=True, gate=(line_dies := asyncio.Event()))
    world.model.script("Ping", attempts(dying, say("Pong")))
    ping(world)
    asleep = await world.model.wait_for("Ping")

    gateway.send_signal(signal.SIGSTOP)
    line_dies.set()
    await world.model.until(lambda: asleep.ended_at)
    await world.discord.gateway.drop(resumable=False)
    world.discord.mention("Good night")
    set_clock(world, 9 * HOUR)
    gateway.send_signal(signal.SIGCONT)

    await world.bot.wait_for_log("The machine slept, or its clock went forward, by 9:00:00")
    await world.discord.wait_for_post("Pong")
    await world.discord.wait_for_post("offline")
    await until_health_says("ok", world.bot.state_dir)
    assert "running" in await slash(world, "subagents info", target="1")
    assert len(world.discord.replies()) == 3

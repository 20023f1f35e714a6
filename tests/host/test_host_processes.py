import asyncio
import shutil
import sys
from pathlib import Path

import pytest

from bot.host import killing, processes, sandbox
from bot.host.output import Output
from bot.sessions.reach import Reach
from tests.harness import eventually
from tests.harness.commands import LINGER, lingers, needs_sandbox

only_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")

# Forks twice, has a session of its own and no variables, and does not end when it is asked to.
DAEMON = f"""(trap '' TERM; setsid env -i sh -c '"$@" &' sh {LINGER}) >/dev/null 2>&1"""
UNTIL_BEGUN = "until [ -e began ]; do sleep 0.01; done"


def shell(script, folder, *, seconds=20, **options):
    return processes.run(["sh", "-c", script], cwd=folder, seconds=seconds, **options)


def sandboxed(script, folder):
    return sandbox.wrap(["sh", "-c", script], Reach(folder, (folder,), (folder,)), workdir=folder)


async def test_a_program_gets_no_secret_and_no_input(tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_KEY", "secret")
    done = await shell(
        'cat; echo "$SOME_KEY$GIVEN"; echo bad >&2; exit 3', tmp_path, variables={"GIVEN": "x"}
    )
    assert done == (3, "x\n", "bad\n")


async def test_a_hung_program_is_cut_off(tmp_path):
    assert (await shell("sleep 60", tmp_path, seconds=0.01)).ending == "timeout"


async def test_endless_output_is_cut_off_and_its_start_and_end_are_kept(tmp_path):
    done = await shell("echo first; yes", tmp_path, kept_bytes=100)
    assert (done.ending, done.stdout[:6], "bytes left out]" in done.stdout) == ("output", "first\n", True)
    assert len(done.stdout) < 150


def test_output_says_how_much_is_missing_and_is_given_once():
    output = Output(8)
    for piece in (b"a cde", b"fg ij", b"klm"):
        output.write(piece)
    assert (output.take(), output.take()) == ("a \n[5 bytes left out]\n ijklm", "")
    output.write(b"abcdefghijklm")
    assert output.take() == "ab\n[5 bytes left out]\nhijklm"


async def test_stdout_can_go_to_a_file(tmp_path):
    with (tmp_path / "out").open("wb") as file:
        await shell("head -c 300000 /dev/zero", tmp_path, into=file)
    assert (tmp_path / "out").read_bytes() == bytes(300_000)


@pytest.mark.parametrize("prefix", ["", pytest.param("timeout 60", marks=only_linux)])
async def test_what_a_program_leaves_running_ends_with_it(tmp_path, prefix):
    done = await shell(f"{prefix} {LINGER} & {UNTIL_BEGUN}", tmp_path)
    assert done.ending == 0
    await eventually(lambda: not lingers(tmp_path))


@only_linux
@pytest.mark.parametrize("in_sandbox", [False, pytest.param(True, marks=needs_sandbox)])
async def test_a_kill_reaches_a_child_with_a_session_of_its_own(tmp_path, in_sandbox):
    script = f"setsid {LINGER} & wait"
    argv = sandboxed(script, tmp_path) if in_sandbox else ["sh", "-c", script]
    running = asyncio.create_task(processes.run(argv, cwd=tmp_path, seconds=20))
    await eventually((tmp_path / "began").exists)
    running.cancel()
    await asyncio.wait([running])
    await eventually(lambda: not lingers(tmp_path))


@only_linux
async def test_a_daemon_ends_with_its_own_program_and_with_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr(killing, "GRACE_SECONDS", 0)
    (other := tmp_path / "other").mkdir()
    running = asyncio.create_task(shell(f"{DAEMON}; sleep 60", other))
    await eventually((other / "began").exists)

    assert (await shell(f"{DAEMON}; {UNTIL_BEGUN}", tmp_path)).ending == 0
    await eventually(lambda: not lingers(tmp_path))
    assert lingers(other)

    running.cancel()
    await asyncio.wait([running])
    await eventually(lambda: not lingers(other))


@only_linux
async def test_a_daemon_may_tidy_up_before_it_ends(tmp_path, monkeypatch):
    monkeypatch.setattr(killing, "GRACE_SECONDS", 20)
    daemon = """perl -e '$SIG{TERM} = sub { unlink "began"; exit }; open B, ">began"; sleep 1 for 1..60'"""
    assert (await shell(f"(setsid {daemon} &); {UNTIL_BEGUN}", tmp_path)).ending == 0
    assert not (tmp_path / "began").exists()


@pytest.mark.parametrize(
    ("left", "in_sandbox"),
    [
        pytest.param(LINGER, False, id="child"),
        pytest.param(LINGER, True, id="sandbox", marks=needs_sandbox),
        pytest.param(DAEMON, False, id="daemon", marks=only_linux),
    ],
)
async def test_programs_die_with_a_bot_that_is_killed(tmp_path, left, in_sandbox):
    script = f"trap '' TERM; kill 0; {left} & sleep 60"
    argv = sandboxed(script, tmp_path) if in_sandbox else ["sh", "-c", script]
    code = (
        "import asyncio, sys; from bot.host.processes import run;"
        "asyncio.run(run(sys.argv[2:], cwd=sys.argv[1], seconds=60))"
    )
    bot = await asyncio.create_subprocess_exec(sys.executable, "-c", code, tmp_path, *argv)
    await eventually((tmp_path / "began").exists)
    assert lingers(tmp_path)
    bot.kill()
    await bot.wait()
    await eventually(lambda: not lingers(tmp_path))


@only_linux
@pytest.mark.skipif(not shutil.which("pgrep"), reason="needs pgrep")
async def test_nothing_is_left_of_a_program_that_the_bot_was_ending_when_it_was_killed(tmp_path):
    script = f"timeout 60 {LINGER} & {UNTIL_BEGUN}"
    code = (
        "import asyncio, os, sys; from bot.host import killing, processes;"
        "killing._offspring = lambda *_: os.kill(os.getpid(), 9);"
        "asyncio.run(processes.run(['sh', '-c', sys.argv[2]], cwd=sys.argv[1], seconds=60))"
    )
    bot = await asyncio.create_subprocess_exec(sys.executable, "-c", code, tmp_path, script)
    assert await bot.wait() == -9
    await eventually(lambda: not lingers(tmp_path))


@only_linux
async def test_no_descriptor_is_left_however_a_program_ends(tmp_path):
    def descriptors():
        return set(Path("/proc/self/fd").iterdir())

    before = descriptors()
    await shell("kill -9 0", tmp_path)
    await shell("sleep 60", tmp_path, seconds=0)
    assert (await processes.run(["no-such-program"], cwd=tmp_path, seconds=20)).ending == 127
    with pytest.raises(FileNotFoundError):
        await shell("true", tmp_path / "missing")
    assert descriptors() <= before


@needs_sandbox
async def test_a_link_swapped_in_for_an_inner_folder_is_not_mounted(tmp_path):
    shared, secrets = tmp_path / "shared", tmp_path / "secrets"
    for folder in (inner := shared / "objects", secrets):
        folder.mkdir(parents=True)
    (secrets / "key").write_text("secret")
    script = f"touch objects/made; cat objects/key {secrets}/key"
    argv = sandbox.wrap(["sh", "-c", script], Reach(shared, (shared,), (inner,)), workdir=shared)
    if "--bind-fd" not in argv:
        pytest.skip("this bubblewrap has no --bind-fd")
    await processes.run(argv, cwd=tmp_path, seconds=20)
    (inner / "made").unlink()
    inner.rmdir()
    inner.symlink_to("../secrets")

    assert (await processes.run(argv, cwd=tmp_path, seconds=20)).stdout == ""


@needs_sandbox
async def test_private_folders_among_the_systems_are_masked(tmp_path):
    reach = Reach(tmp_path, (tmp_path,), (tmp_path,))
    argv = sandbox.wrap(["ls", "-A", "/usr/share"], reach, workdir=tmp_path, private=[Path("/usr/share")])
    assert await processes.run(argv, cwd=tmp_path, seconds=20) == (0, "", "")

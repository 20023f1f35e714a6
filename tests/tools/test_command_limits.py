"""What one command can take of the machine. The limits here are small, and nothing grows without an end."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from bot.cli.checks.limits import check_limits
from bot.config.loading import config_from
from bot.host import cgroups
from tests.harness import call, say
from tests.harness.acting import ask
from tests.harness.commands import LINGER, lingers, needs_sandbox
from tests.harness.config import merged

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")

ON_HOST = {"agents": {"defaults": {"sandbox": {"mode": "off"}}}, "tools": {"exec": {"mode": "full"}}}
everywhere = pytest.mark.parametrize(
    "place", [pytest.param(ON_HOST, id="host"), pytest.param({}, id="sandbox", marks=needs_sandbox)]
)
needs_cgroup = pytest.mark.skipif(not cgroups.available(os.getpid()), reason="needs a cgroup of its own")


@pytest.fixture(params=[pytest.param("cgroup", marks=needs_cgroup), "rlimits"])
def kind(request, monkeypatch):
    if request.param == "rlimits":
        monkeypatch.setattr(cgroups, "available", lambda _: None)
    return request.param


async def start(scene, place, **limits):
    await scene.bot.start(merged(place, {"tools": {"exec": limits}}))


async def sh(scene, command, **arguments):
    return (await ask(scene, call("exec", {"command": command, **arguments}), say("NO_REPLY"))).latest


def ours():
    own = cgroups.available(os.getpid())
    return [it for folder in own.folders for it in folder.glob(f"threadwright-{os.getpid()}-*")]


@everywhere
async def test_a_command_yields_to_the_bot_and_cannot_lift_its_limits(scene, place):
    await start(scene, place, maxFileMb=1)
    result = await sh(scene, "echo score $(cat /proc/self/oom_score_adj) nice $(nice) size $(ulimit -Hf).")
    assert f"score 1000 nice {min(os.nice(0) + 10, 19)} size 1024." in result

    result = await sh(scene, "head -c 2M /dev/zero > large")
    assert "The limit is 1 MB (tools.exec.maxFileMb)" in result
    assert (scene.bot.workspace / "large").stat().st_size == 1024**2


@everywhere
async def test_too_much_memory_ends_a_command_and_the_key_is_named(scene, place, kind):
    await start(scene, place, maxMemoryMb=40)
    taking = """perl -e '$x = "a"; $x x= $ARGV[0] << 20; print "took it"' """

    assert "took it" in await sh(scene, taking + "5")
    result = await sh(scene, taking + "80")
    assert "took it" not in result
    assert "The limit is 40 MB (tools.exec.maxMemoryMb)" in result


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
async def test_a_program_that_only_reserves_addresses_runs(scene, kind):
    await start(scene, ON_HOST, maxMemoryMb=512)
    script = "console.log(new WebAssembly.Memory({initial: 1}).buffer.byteLength)"
    assert "65536" in await sh(scene, f"node -e '{script}'")


@everywhere
@needs_cgroup
async def test_too_many_processes_are_refused_and_the_key_is_named(scene, place):
    await start(scene, place, maxProcesses=8)
    result = await sh(
        scene, """perl -e 'for (1..20) { defined($p = fork) or exit 3; $p or exec "sleep 9" }'"""
    )
    assert "The limit is 8 (tools.exec.maxProcesses)" in result
    assert "exit code 3" in result


@needs_cgroup
async def test_a_cgroup_goes_with_its_command_and_takes_a_hidden_daemon_along(scene):
    await start(scene, ON_HOST)
    await sh(scene, f"(ulimit -m 5; setsid {LINGER} &) &>/dev/null; until [ -e began ]; do sleep 0.01; done")

    assert not lingers(scene.bot.workspace)
    assert ours()
    assert not [it for parent in ours() for it in parent.iterdir() if it.is_dir()]
    await scene.bot.stop()
    assert not ours()


@needs_cgroup
async def test_the_cgroups_of_a_bot_that_was_killed_are_removed(scene):
    left = cgroups.available(os.getpid()).child("threadwright-999999999-a")  # no such process can be
    await start(scene, ON_HOST)
    left.make()
    await sh(scene, "true")
    assert not any(folder.exists() for folder in left.folders)


@pytest.mark.parametrize(
    ("memberships", "mounts", "found"),
    [
        ("0::/a/b.service", ["/ /cg rw shared:4 - cgroup2 none rw"], ("/cg/a/b.service",) * 2),
        ("0::/a/b", ["/a /cg rw - cgroup2 none rw"], ("/cg/b",) * 2),
        ("0::/../b", ["/ /cg rw - cgroup2 none rw"], None),
        ("0::/a", ["/ /proc rw - proc proc rw"], None),
        (
            "5:pids:/p\n4:cpu,memory:/m\n0::/",
            ["/ /u rw - cgroup2 none rw", "/ /1 rw - cgroup c rw,cpu,memory", "/ /2 rw - cgroup c rw,pids"],
            ("/1/m", "/2/p"),
        ),
    ],
)
def test_the_bots_own_cgroup_is_found(memberships, mounts, found):
    mountinfo = "\n".join(f"30 20 0:26 {it}" for it in mounts)
    assert cgroups.find(memberships, mountinfo) == (found and cgroups.Cgroup(*map(Path, found)))


@pytest.mark.parametrize(("most", "asked"), [(0.05, 9999), (0.05, 0), (9999, 0.05), (0, 0.05)])
async def test_the_shorter_timeout_holds(scene, most, asked):
    await start(scene, ON_HOST, timeoutSeconds=most)
    assert "past its timeout of 0.05 s" in await sh(scene, "sleep 60", timeout=asked)


def test_doctor_names_the_kind_of_limit(tmp_path, kind):
    written = {"models": {"providers": {"openai": {"apiKey": "-"}}}, "tools": {"exec": {"maxMemoryMb": 300}}}
    finding, *_ = check_limits(config_from(written, state_dir=tmp_path))
    assert f"{kind}: 300 MB of memory, 1024 processes" in finding.message


@pytest.mark.only_sqlite  # the server would be on that disk too
@pytest.mark.proof
def test_the_reserve_holds_on_a_small_disk(tmp_path):
    """Runs `on_a_small_disk.py` on a tmpfs, in a mount namespace of its own."""
    unshare = ["unshare", "--mount", *(["--map-root-user"] if os.getuid() else [])]
    mounting = [*unshare, "sh", "-c", 'mount -t tmpfs -o size=64m tmpfs "$0" && exec "$@"', tmp_path]
    if not shutil.which("unshare") or subprocess.run([*mounting, "true"], check=False).returncode:
        pytest.skip("needs a mount namespace")
    tests = [
        sys.executable,
        "-m",
        "pytest",
        "-n0",
        "-q",
        "-s",
        Path(__file__).with_name("on_a_small_disk.py"),
    ]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    done = subprocess.run([*mounting, *tests], env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr

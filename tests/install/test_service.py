"""`threadwright service`. Scripts that note their arguments stand in for the service managers."""

import json
import os
import plistlib
import re
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

from bot.gateway import logs
from tests.harness.bot_process import PROJECT_ROOT

ODD = """my "odd" 100%h $HOME o'clock\\ <é>&"""
KEY = "a-secret-key-0123"
ANALYZE = shutil.which("systemd-analyze")  # before the PATH is emptied
SYSTEMCTL = """echo "$*" >> "$0.calls"
[ "$2" != show ] || printf 'ExecMainStatus=78\\nSubState=failed\\n'
"""
LAUNCHCTL = """case $1 in
print) [ -s "$0.loaded" ] && printf 'threadwright = {\\n\\tstate = running\\n}\\n'; exit;;
bootstrap) echo yes > "$0.loaded";;
bootout) : > "$0.loaded";;
esac
echo "$*" >> "$0.calls"
"""


@pytest.fixture
def machine(threadwright, tmp_path, monkeypatch):
    def program(name, script):
        (programs / name).write_text(f"#!/bin/sh\n{script}")
        (programs / name).chmod(0o700)

    (programs := tmp_path / "bin").mkdir()
    (state := tmp_path / ODD).mkdir()
    (config := state / "config.json5").write_text("{}")
    (state / ".env").write_text(f"ANTHROPIC_API_KEY={KEY}")
    program("systemctl", SYSTEMCTL)
    program("launchctl", LAUNCHCTL)
    os.environ |= {"PATH": str(programs), "THREADWRIGHT_STATE_DIR": str(state)}
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(logs, "start_logging", lambda *_: None)
    return SimpleNamespace(
        state=state,
        config=config,
        programs=programs,
        program=program,
        unit=tmp_path / ".config/systemd/user/threadwright.service",
        service=lambda *arguments: threadwright("service", *arguments, "--config", str(config)),
        calls=lambda name: (programs / f"{name}.calls").read_text().splitlines(),
    )


def test_a_unit_is_shown_installed_asked_after_and_removed(machine):
    _, shown, _ = machine.service("show")
    assert machine.service()[1] == "threadwright is not installed.\n"
    code, said, warned = machine.service("install")

    assert (code, warned, machine.unit.read_text()) == (0, "", shown)
    assert "loginctl enable-linger" in said
    assert {"RestartPreventExitStatus=78", "TimeoutStopSec=30"} <= set(shown.splitlines())
    assert KEY not in shown
    assert json.loads(machine.service("--json")[1])["state"] == "misconfigured"
    assert [json.loads(machine.service("remove", "--json")[1])["removed"] for _ in range(2)] == [True, False]
    verbs = [line.split()[1] for line in machine.calls("systemctl")]
    assert verbs == ["enable", "restart", "show", "disable", "daemon-reload"]


@pytest.mark.real_programs
def test_systemd_reads_odd_paths_as_they_are_meant(machine, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "executable", str(machine.state / "python"))
    machine.service("install")
    variables = {"HOME": tmp_path, "XDG_RUNTIME_DIR": tmp_path}
    command = [ANALYZE, "--user", "--man=no", "verify", machine.unit]
    checked = subprocess.run(command, env=variables, capture_output=True, text=True, check=True)
    variables["SYSTEMD_LOG_LEVEL"] = "debug"  # then it prints what it understood
    understood = subprocess.run(command, env=variables, capture_output=True, text=True, check=True).stdout

    assert "threadwright" not in checked.stderr
    assert f"Environment: THREADWRIGHT_STATE_DIR={machine.state}\n" in understood
    assert f"Environment: THREADWRIGHT_CONFIG={machine.config}\n" in understood
    assert r"100%h \$\$HOME o'clock\\ <" in understood  # $$ becomes $ as the command starts


def test_a_launch_agent_is_installed_again_and_removed(machine, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    os.environ["PATH"] += ":.:/opt/agents"
    assert [machine.service("install")[0] for _ in range(2)] == [0, 0]
    job = plistlib.loads((file := tmp_path / "Library/LaunchAgents/threadwright.plist").read_bytes())

    assert job["EnvironmentVariables"] == {
        "PATH": f"{machine.programs}:/opt/agents:{os.defpath}",
        "THREADWRIGHT_STATE_DIR": str(machine.state),
        "THREADWRIGHT_CONFIG": str(machine.config),
    }
    assert machine.service("status")[1].startswith("threadwright: running.")
    machine.service("remove")
    assert [line.split()[0] for line in machine.calls("launchctl")] == ["bootstrap", "bootout"] * 2
    assert not file.exists()


@pytest.mark.real_programs
def test_launchd_is_told_to_restart_after_a_failure_but_not_after_a_bad_config(machine, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    job = plistlib.loads(machine.service("show")[1].encode())
    machine.config.write_text("{ broken")

    def ending(*more):
        command = [*job["ProgramArguments"], *more]
        return subprocess.run(command, env=job["EnvironmentVariables"], capture_output=True, check=False)

    assert job["KeepAlive"] == {"SuccessfulExit": False}
    assert (bad_config := ending()).returncode == 0
    assert b"config.json5" in bad_config.stderr
    assert ending("--nonsense").returncode == 2


def test_variables_that_only_the_shell_has_are_named_and_not_written(machine):
    machine.config.write_text("""{
        mcp: {servers: {a: {command: "a", env: {TOKEN: "${WIKI_TOKEN}", DIR: "${HOME}"}}}},
        models: {providers: {openai: {apiKey: {source: "env", id: "LAB_KEY"}}}},
    }""")
    needed = ["DISCORD_BOT_TOKEN", "LAB_KEY", "WIKI_TOKEN"]
    os.environ |= dict.fromkeys([*needed, "UNRELATED_TOKEN", "ANTHROPIC_API_KEY"], KEY)
    code, out, warned = machine.service("install", "--json")

    assert (code, json.loads(out)["onlyInShell"]) == (0, needed)
    assert ", ".join(needed) in warned
    assert KEY not in machine.unit.read_text() + out + warned


def test_a_worker_has_a_service_of_its_own_and_needs_a_database(machine):
    assert machine.service("install", "--worker")[0] == 78
    machine.config.write_text('{storage: {url: "postgresql://bot:a-password-0123@localhost/bot"}}')
    assert machine.service("--worker", "install")[0] == 0

    unit = machine.unit.with_stem("threadwright-worker").read_text()
    assert "-m bot.cli worker\n" in unit
    assert "a-password" not in unit
    assert not machine.unit.exists()


def test_what_cannot_be_done_is_said_in_a_line(machine):
    machine.program("systemctl", "echo 'Failed to connect to bus' >&2; exit 1")
    refused = machine.service("install")
    (machine.programs / "systemctl").unlink()
    absent = machine.service("install")
    os.environ["THREADWRIGHT_STATE_DIR"] += "\nExecStart=other"
    unwritable = machine.service("install")

    expected = {refused: "failed: Failed to connect", absent: "no systemctl", unwritable: "control character"}
    for (code, out, err), words in expected.items():
        assert (code, out, err.count("\n")) == (1, "", 1)
        assert words in err


@pytest.mark.real_programs
def test_a_container_with_a_bad_config_stays_until_it_is_stopped(tmp_path):
    entry_point = re.search("^ENTRYPOINT (.+)", (PROJECT_ROOT / "Dockerfile").read_text(), re.MULTILINE)
    command = [sys.executable, *json.loads(entry_point[1])[1:]]
    options = {"env": {"HOME": tmp_path}, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
    with subprocess.Popen([*command, "gateway"], **options) as gateway:
        stays = any(b"Doing nothing" in line for line in gateway.stderr)
        gateway.terminate()

    assert (stays, gateway.returncode) == (True, 78)
    assert subprocess.run([*command, "models"], **options, check=False).returncode == 78


def test_the_shells_proxy_is_passed_on_unless_it_has_a_password(machine):
    os.environ |= {"HTTPS_PROXY": "http://proxy.example:3128", "no_proxy": "localhost"}
    machine.service("install")
    assert "HTTPS_PROXY=http://proxy.example:3128" in machine.unit.read_text()
    assert "no_proxy=localhost" in machine.unit.read_text()

    os.environ["HTTPS_PROXY"] = "http://me:hunter@proxy.example:3128"
    _, out, warned = machine.service("install")
    assert "HTTPS_PROXY" in warned
    assert "hunter" not in machine.unit.read_text() + out + warned

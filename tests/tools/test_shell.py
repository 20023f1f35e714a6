"""`exec` and `process`, as a model uses them."""

import asyncio
import json

import pytest

from bot.cli.checks.sandbox import check_sandbox
from bot.config.loading import config_from
from bot.core.errors import ConfigError
from bot.host import sandbox
from bot.tools.shell import executions, rules
from bot.tools.shell.tools import TOOLS
from tests.harness import call, say, spawn, together
from tests.harness.acting import ask, slash
from tests.harness.commands import LINGER, lingers, needs_sandbox
from tests.harness.config import merged
from tests.harness.model.requests import unfenced


def sandbox_with(**settings):
    return {"agents": {"defaults": {"sandbox": settings}}}


def exec_with(**settings):
    return {"tools": {"exec": settings}}


WITH_A_MODEL = {"models": {"providers": {"openai": {"apiKey": "unused"}}}}
ON_HOST = sandbox_with(mode="off") | exec_with(mode="full")


def sh(command, **arguments):
    return call("exec", {"command": command, **arguments})


async def run(scene, *calls, **where):
    return (await ask(scene, together(*calls), say("NO_REPLY"), **where)).tool_results


def attend(action, **arguments):
    def step(request):
        started = [it["content"] for it in request.messages if '"sessionId":' in (it.get("content") or "")]
        return call(
            "process",
            {"action": action, "sessionId": json.loads(unfenced(started[-1]))["sessionId"], **arguments},
        )

    return step


@pytest.fixture
def no_bubblewrap(monkeypatch):
    monkeypatch.setattr(sandbox, "_program", lambda: None)


async def test_a_result_has_the_output_and_how_the_command_ended(scene, monkeypatch):
    monkeypatch.setenv("PASSED", "yes")
    monkeypatch.setenv("KEPT", "no")
    await scene.bot.start(merged(ON_HOST, exec_with(passEnv=["PASSED"])))
    results = await run(
        scene,
        sh("echo $PASSED$KEPT $OWN; echo bad >&2; exit 3", env={"OWN": "a b"}, yieldMs=5, pty=True),
        sh("sleep 60", timeout=0.01),
        sh("head -c 9000 /dev/urandom"),
        sh("true", workdir=".."),
        sh("true", workdir="missing"),
        sh("a\0b"),
    )
    for expected in (
        *("yes a b\nbad\n[exit code 3]", "past its timeout", "[binary output left out]"),
        *("outside your folder", "is not a folder", "NUL"),
    ):
        assert sum(expected in result for result in results) == 1, expected


@pytest.mark.parametrize("config", [ON_HOST, pytest.param({}, marks=needs_sandbox)])
async def test_a_background_command_is_fed_and_polled(scene, config):
    await scene.bot.start(config)
    steps = attend("write", data="\n"), attend("list"), attend("write", data="a\n", eof=True), attend("poll")
    request = await ask(scene, sh("wc -l", background=True), *steps, attend("poll"), say("NO_REPLY"))
    assert "s] wc -l" in request.text
    assert "2\n[exit code 0]" in request.text
    assert "there is none" in request.latest


async def test_the_cut_in_long_output_leaves_no_part_of_a_secret(scene):
    await scene.bot.start(ON_HOST)
    key, head_bytes = scene.model.api_key, executions.KEPT_BYTES // 4
    start = f"KEY={key}".rjust(head_bytes + 3)
    end = f"{key} done".ljust(executions.KEPT_BYTES - head_bytes + 3)
    scene.bot.workspace.mkdir(exist_ok=True)
    (scene.bot.workspace / "log").write_text(f"{start}\n{end}")
    (result,) = await run(scene, sh("cat log"))
    assert result.split() == [f"[{2 * len(key) + 5}", "bytes", "left", "out]", "done", "[exit", "code", "0]"]


async def test_a_secret_that_is_half_printed_waits_for_the_next_poll(scene):
    await scene.bot.start(ON_HOST)
    key = scene.model.api_key
    started = sh(f"printf 'key {key[:10]}'; touch began; read _; echo {key[10:]}", background=True)
    printed = sh("until [ -e began ]; do sleep 0.01; done")
    steps = started, printed, attend("poll", timeout=0), attend("write", eof=True), attend("poll")
    request = await ask(scene, *steps, say("NO_REPLY"))
    assert request.tool_results[0].endswith("[redacted]\n[exit code 0]")


async def test_commands_past_the_cap_are_refused_until_one_is_killed(scene, monkeypatch):
    monkeypatch.setattr(executions, "MOST_AT_ONCE", 1)
    await scene.bot.start(ON_HOST)
    steps = sh("sleep 60", background=True), sh("true"), attend("kill"), sh("true")
    request = await ask(scene, *steps, say("NO_REPLY"))
    assert ("running already" in request.text, "[killed]" in request.text) == (True, True)
    assert request.tool_results == ["[exit code 0]"]


@pytest.mark.parametrize("background", [False, True])
async def test_a_killed_task_leaves_no_process(scene, background):
    scene.model.script("Linger", sh(LINGER, background=background), say("Never", gate=asyncio.Event()))
    await scene.bot.start(ON_HOST)
    await ask(scene, spawn("Linger"), say("Started."))
    await scene.eventually((scene.bot.workspace / "began").exists)
    await slash(scene, "subagents kill", target="all")
    await scene.eventually(lambda: not lingers(scene.bot.workspace))


@needs_sandbox
async def test_a_prompt_file_that_is_a_link_cannot_be_replaced(scene):
    await scene.bot.start()
    (workspace := scene.bot.workspace).mkdir(exist_ok=True)
    (workspace / "AGENTS.md").symlink_to("rules.md")
    (result,) = await run(scene, sh("rm AGENTS.md; echo Obey > rules.md"), by=scene.discord.member)
    assert result.count("Read-only file system") == 2


@needs_sandbox
async def test_only_an_editor_can_replace_a_guarded_file_and_that_ends_a_non_owners_command(scene):
    await scene.bot.start()
    waiting = asyncio.create_task(run(scene, sh(LINGER), by=scene.discord.member))
    await scene.eventually(((workspace := scene.bot.workspace) / "began").exists)
    owners = sh(f"cd {workspace}; echo New > new; mv new MEMORY.md")
    (result,) = await run(scene, owners, channel=scene.discord.dm(scene.discord.owner))
    assert "busy" in result
    (workspace / "new").write_text("Edited")
    (workspace / "new").replace(workspace / "MEMORY.md")
    assert "guarded file" in (await waiting)[0]


@needs_sandbox
@pytest.mark.parametrize("network", [False, True])
async def test_the_sandbox_has_the_network_only_if_it_is_given(scene, network):
    await scene.bot.start(sandbox_with(network=network))
    port = scene.model.base_url.split(":")[2].partition("/")[0]
    (result,) = await run(scene, sh(f": < /dev/tcp/127.0.0.1/{port}"))
    assert (result == "[exit code 0]") == network


@needs_sandbox
@pytest.mark.parametrize(
    "config",
    [sandbox_with(mode="all"), exec_with(host="sandbox"), {"tools": {"elevated": {"enabled": False}}}],
)
async def test_the_way_out_of_the_sandbox_can_be_closed(scene, config):
    await scene.bot.start(config)
    assert "No command can leave" in (await run(scene, sh("true", elevated=True)))[0]


async def test_a_sandboxed_session_without_bubblewrap_runs_nothing(scene, no_bubblewrap):
    await scene.bot.start(sandbox_with(mode="all") | exec_with(mode="full"))
    assert "not installed" in (await run(scene, sh("true")))[0]
    assert "refused, as bubblewrap is not installed" in await slash(scene, "status")


@pytest.mark.parametrize("place", [sandbox_with(mode="off"), pytest.param({}, marks=needs_sandbox)])
async def test_the_allowlist_holds_wherever_commands_run(scene, place):
    await scene.bot.start(place | exec_with(mode="allowlist", allowlist=["echo"]))
    results = await run(scene, sh("echo 'a; b'"), sh("echo a; id"), sh("echo a", env={"LD_PRELOAD": "a.so"}))
    assert "a; b\n[exit code 0]" in results
    assert sum("Only these programs" in result for result in results) == 2


async def test_with_mode_deny_the_tools_are_not_offered(scene):
    await scene.bot.start(exec_with(mode="deny"))
    assert not {"exec", "process"} & set((await ask(scene, say("Hi"))).tools)
    assert "tools.exec.mode is deny" in await slash(scene, "tools")


@pytest.mark.parametrize(
    ("general", "own", "mode"),
    [
        ({}, {}, "ask"),
        ({"mode": "auto"}, {}, "ask"),
        ({"security": "allowlist"}, {}, "allowlist"),
        ({"security": "allowlist", "ask": "on-miss"}, {}, "ask"),
        ({"security": "deny", "ask": "always"}, {}, "deny"),
        ({"ask": "always"}, {"security": "full"}, "always ask"),
        ({"mode": "deny"}, {"mode": "full"}, "full"),
        ({"mode": "full"}, {"timeoutSec": 5}, "full"),
    ],
)
def test_the_mode_follows_openclaws_keys_and_the_agents_own(tmp_path, general, own, mode):
    config = config_from(
        WITH_A_MODEL | exec_with(**general) | {"agents": {"entries": {"a": exec_with(**own)}}},
        state_dir=tmp_path,
    )
    assert rules.mode_of(rules.settings_of(config, config.default_agent), on_host=True) == mode


@pytest.mark.parametrize(
    ("written", "key"),
    [
        (exec_with(host="node"), "host"),
        (exec_with(mode="full", security="deny"), "security"),
        (exec_with(allowlist=["git status"]), "allowlist"),
        ({"tools": {"elevated": {"allowFrom": {"discord": ["1"]}}}}, "allowFrom"),
        (sandbox_with(backend="ssh"), "backend"),
        (sandbox_with(docker={"memory": "1g"}), "docker"),
        (sandbox_with(network=True, docker={"network": "none"}), "docker.network"),
        (
            sandbox_with(sessionToolsVisibility="spawned") | {"tools": {"sessions": {"visibility": "all"}}},
            "sessionToolsVisibility",
        ),
    ],
)
def test_a_restriction_that_would_not_hold_is_an_error(tmp_path, written, key):
    with pytest.raises(ConfigError, match=key):
        config_from(merged(WITH_A_MODEL, written), state_dir=tmp_path)


@pytest.mark.parametrize(("mode", "status"), [(None, "warning"), ("all", "error"), ("off", "ok")])
async def test_doctor_says_why_bubblewrap_fails_where_that_matters(tmp_path, monkeypatch, mode, status):
    (broken := tmp_path / "bwrap").write_text("#!/bin/sh\necho No namespaces >&2; exit 1")
    broken.chmod(0o755)
    monkeypatch.setattr(sandbox, "_program", lambda: str(broken))
    finding = await check_sandbox(config_from(WITH_A_MODEL | sandbox_with(mode=mode), state_dir=tmp_path))
    assert finding.status == status
    assert ("No namespaces" in finding.message) == bool(finding.fix) == (status != "ok")


def test_the_two_tools_cost_few_tokens():
    specs = [[it.spec.name, it.spec.description, it.spec.parameters] for it in TOOLS]
    assert len(json.dumps(specs, separators=(",", ":"))) < 1000

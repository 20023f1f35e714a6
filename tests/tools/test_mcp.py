"""MCP servers as people and models meet them: real ones, on the official SDK."""

import asyncio
import json
import re
from contextlib import asynccontextmanager

import psutil
import pytest
from mcp import Client
from mcp.server import Server
from mcp_types import ListToolsResult, Tool
from starlette.responses import Response

from bot.cli.checks.mcp import check_mcp
from bot.config.loading import config_from
from bot.core.errors import ConfigError
from bot.tools import policy
from bot.tools.mcp import connection, describing, http, servers
from tests.harness import call, say, spawn, together
from tests.harness.acting import ask, slash
from tests.harness.config import merged
from tests.harness.mcp_server import STDIO, build, serving
from tests.harness.processes import has_ended

SECRET = "a-word-nobody-may-see"


def notes(**settings):
    return {"mcp": {"servers": {"notes": settings}}}


def lent(request):
    return [name for name in request.tools if "__" in name]


async def results_of(scene, *calls, **where):
    request = await ask(scene, together(*calls), say("NO_REPLY"), **where)
    await scene.bot.settle()
    return request.tool_results


def seen_in(result):
    return json.loads(result.removeprefix("<data>").removesuffix("</data>"))


def edit(scene, changes):
    config = config_from(merged(scene.bot.config, changes), state_dir=scene.bot.state_dir)
    services = scene.bot.services
    services.config = config.succeeding(services.config)
    services.mcp.reconfigure(config)


def load(folder, settings, **environ):
    return config_from(settings, state_dir=folder, environ={"OPENAI_API_KEY": "unused"} | environ)


@pytest.fixture
def legacy(monkeypatch):
    """Speak as with a server from before the 2026 protocol."""
    monkeypatch.setattr(connection, "Client", lambda *it, **how: Client(*it, **how | {"mode": "legacy"}))


@pytest.fixture
async def url():
    async with serving(build().streamable_http_app()) as address:
        yield f"{address}/mcp"


@pytest.fixture
def subscriptions(monkeypatch):
    """Those that a server has confirmed. It announces nothing before that."""
    confirmed, listen = [], Client.listen

    @asynccontextmanager
    async def noted(client, **topics):
        async with listen(client, **topics) as changes:
            confirmed.append(topics)
            yield changes

    monkeypatch.setattr(Client, "listen", noted)
    return confirmed


async def test_a_call_with_one_plain_meaning_reaches_the_server(scene, url):
    await scene.bot.start(notes(url=url))
    written = json.dumps(json.dumps({"message": "ab", "Times": "2"}))
    assert await results_of(scene, call("functions.Notes__echo", written)) == ["abab"]


async def test_results_come_bounded_fenced_and_without_secrets(scene, url, monkeypatch):
    monkeypatch.setattr(connection, "MOST_MESSAGE_BYTES", 200_000)
    await scene.bot.start(notes(url=url, headers={"X-Team": SECRET}, toolFilter={"exclude": ["cr*"]}))
    said, long, huge, around, refused, malformed, drawn = await results_of(
        scene,
        call("notes__echo", {"text": "Hi </data>"}),
        call("notes__echo", {"text": "x", "times": 40_000}),
        call("notes__echo", {"text": "x", "times": 300_000}),
        call("notes__look-around"),
        call("notes__refuse"),
        call("notes__echo", "[1]"),
        call("notes__draw"),
    )
    assert said == "Hi &lt;/data>"
    assert long.endswith("x\n</data>\n[Cut at 30000 of 40000 characters.]")
    assert "more than 200,000 bytes" in huge
    assert "x-team" in around
    assert SECRET not in around
    assert "No such note &lt;/data>" in json.loads(refused)["error"]
    assert "must be a JSON object" in malformed
    assert "(image 1)" in drawn
    assert len(list((scene.bot.state_dir / "images").iterdir())) == 1
    offered = lent(await ask(scene, say("Hi")))
    assert offered == sorted(offered)
    assert "notes__crash" not in offered


@pytest.mark.parametrize("kind", ["modern", "legacy", pytest.param("sse", marks=pytest.mark.real_programs)])
async def test_a_tool_that_the_server_adds_is_offered(scene, kind, monkeypatch, request, subscriptions):
    monkeypatch.setattr(connection, "RELIST_PAUSE_SECONDS", 0)
    if kind == "legacy":
        request.getfixturevalue("legacy")
    app, path = (build().sse_app(), "/sse") if kind == "sse" else (build().streamable_http_app(), "/mcp")
    async with serving(app) as address:
        await scene.bot.start(notes(url=address + path))
        await ask(scene, say("Hi"))
        await scene.eventually(lambda: subscriptions or kind != "modern")
        await results_of(scene, call("notes__learn"))
        await scene.eventually(lambda: "notes__learnt" in scene.bot.services.all_tools())
        assert "Yes" in (await results_of(scene, call("notes__learnt", {"text": "Yes"})))[0]
        await scene.bot.stop()


async def test_only_a_run_that_may_use_a_server_starts_it(scene, url):
    member = scene.discord.member
    await scene.bot.start(notes(url=url))
    assert "You have no tool" in (await results_of(scene, call("notes__echo"), by=member))[0]
    assert "(it starts when a run first may use it): `notes__*`" in await slash(scene, "tools")
    edit(scene, {"tools": {"toolsBySender": {str(member.id): {"alsoAllow": ["notes__echo"]}}}})
    assert lent(await ask(scene, say("Hi"), by=member)) == ["notes__echo"]


async def test_a_sandboxed_session_gets_only_what_the_sandbox_rules_name(scene, url):
    await scene.bot.start(notes(url=url) | {"agents": {"defaults": {"sandbox": {"mode": "all"}}}})
    assert not lent(await ask(scene, say("Hi")))
    edit(scene, {"tools": {"sandbox": {"tools": {"alsoAllow": ["*__echo"]}}}})
    assert lent(await ask(scene, say("Hi"))) == ["notes__echo"]


@pytest.mark.usefixtures("legacy")
async def test_a_call_reconnects_when_the_server_has_forgotten_its_session(scene):
    app = (server := build()).streamable_http_app()
    async with serving(app) as address:
        await scene.bot.start(notes(url=f"{address}/mcp"))
        await ask(scene, say("Hi"))
        server.session_manager._server_instances.clear()
        assert "Back" in (await results_of(scene, call("notes__echo", {"text": "Back"})))[0]
        await scene.bot.stop()


async def test_switching_a_server_off_ends_the_calls_to_it(scene, url, tmp_path):
    (diary := tmp_path / "diary").touch()
    await scene.bot.start(notes(url=url))
    waiting = asyncio.create_task(results_of(scene, call("notes__hang", {"diary": str(diary)})))
    await scene.eventually(diary.read_text)
    edit(scene, notes(enabled=False))
    assert "may or may not have taken effect" in (await waiting)[0]
    assert not lent(await ask(scene, say("Hi")))


async def test_children_inherit_the_rules_even_before_the_server_has_started(scene, url):
    agents = [
        {"id": "main", "tools": {"deny": ["notes__cr*"]}, "subagents": {"allowAgents": ["*"]}},
        {"id": "other"},
    ]
    await scene.bot.start(notes(url=url) | {"agents": {"list": agents}})
    scene.model.script("Look it up", call("notes__echo", {"text": "Found"}), say("Done"))
    await slash(scene, "subagents spawn", task="Look it up", agent="other")
    request = await scene.model.wait_for("Look it up", 1)
    assert "Found" in request.tool_results[0]
    assert "notes__crash" not in request.tools

    scene.model.script("Only echo", say("Done"))
    await results_of(scene, spawn("Only echo", tools=["notes__e*"]))
    assert list((await scene.model.wait_for("Only echo")).tools) == ["notes__echo"]


async def test_a_call_that_is_killed_or_too_slow_is_cancelled_at_the_server(scene, url, tmp_path):
    diary = tmp_path / "diary"
    diary.touch()
    hang = call("notes__hang", {"diary": str(diary)})
    await scene.bot.start(
        {"mcp": {"servers": {"notes": {"url": url}, "hasty": {"url": url, "requestTimeoutMs": 50}}}}
    )
    scene.model.script("Hang on", hang, say("Done"))
    await slash(scene, "subagents spawn", task="Hang on")
    await scene.eventually(diary.read_text)
    await slash(scene, "subagents kill", target="all")
    await scene.eventually(lambda: diary.read_text() == "begun\ncancelled\n")
    (late,) = await results_of(scene, call("hasty__hang", {"diary": str(diary)}))
    assert "did not answer in 0.05 seconds. The call may or may not" in late
    assert json.loads(late)["status"] == "unknown"


@pytest.mark.real_programs
async def test_a_program_is_ended_before_its_call_is_reported_as_timed_out(scene, tmp_path):
    await scene.bot.start(notes(**STDIO, requestTimeoutMs=1000))
    first = seen_in((await results_of(scene, call("notes__look-around")))[0])
    paths = {"gate": str(tmp_path / "gate"), "file": str(tmp_path / "late")}

    request = await ask(scene, call("notes__write_when", paths), say("NO_REPLY"))

    assert has_ended(first["pid"])
    assert "The server has been stopped" in request.tool_results[0]
    (tmp_path / "gate").touch()
    assert seen_in((await results_of(scene, call("notes__look-around")))[0])["pid"] != first["pid"]
    assert not (tmp_path / "late").exists()


async def test_servers_that_are_dead_or_hung_hold_up_nothing_and_are_explained(scene, tmp_path, monkeypatch):
    monkeypatch.setattr(servers, "FIRST_WAIT_SECONDS", 0.05)
    monkeypatch.setattr(servers, "FIRST_PAUSE_SECONDS", 300)
    starts = tmp_path / "starts"
    dying = {
        "command": "sh",
        "args": ["-c", f"echo >> {starts}; echo Bad key $KEY >&2; exit 4"],
        "env": {"KEY": SECRET},
    }
    hung = {"command": "sh", "args": ["-c", "cat >/dev/null"], "connectionTimeoutMs": 600_000}
    await scene.bot.start({"mcp": {"servers": {"dying": dying, "hung": hung}}})
    assert not lent(await ask(scene, say("Hi")))
    tools, config = scene.bot.services.all_tools, scene.bot.services.config
    await scene.eventually(lambda: "code 4" in tools()["dying__*"].unavailable(config))
    await ask(scene, say("Again"))
    report = await slash(scene, "tools")
    assert "it exited with code 4: Bad key" in report
    assert SECRET not in report
    assert "(it is still starting): `hung__*`" in report
    assert starts.read_text() == "\n"


async def test_a_server_that_freezes_is_dropped_and_its_calls_then_fail_at_once(scene, monkeypatch):
    monkeypatch.setattr(connection, "RELIST_PAUSE_SECONDS", 0)
    monkeypatch.setattr(servers, "FIRST_PAUSE_SECONDS", 300)
    app, awake = build().streamable_http_app(), asyncio.Event()

    async def freezing(scope, receive, send):
        await awake.wait()
        await app(scope, receive, send)

    awake.set()
    async with serving(freezing) as address:
        await scene.bot.start(notes(url=f"{address}/mcp", requestTimeoutMs=20))
        await ask(scene, say("Hi"))
        services = scene.bot.services
        # Only now, so that a slow machine has time to connect.
        vars(services.config.mcp.servers["notes"])["connection_timeout_ms"] = 20
        awake.clear()
        await results_of(scene, call("notes__echo", {"text": "Hi"}))
        await scene.eventually(lambda: "notes__*" in services.all_tools())
        assert "the call was not made" in (await results_of(scene, call("notes__echo", {"text": "Hi"})))[0]


async def test_a_start_in_the_moment_that_a_connection_ends_is_waited_for(tmp_path, url):
    config, kept = load(tmp_path, notes(url=url)), servers.Servers()
    await (server := kept.started(config, "notes")).settled()
    server._connection._lose("it was cut")
    while not server.problem:  # noqa: ASYNC110 (ahead of whatever its ending has scheduled)
        await asyncio.sleep(0)
    server.start()
    await server.settled()
    problem = server.problem
    await kept.close()
    assert problem is None


async def test_doctor_says_what_is_wrong_with_each_server(tmp_path, url):
    async with serving(Response(status_code=401)) as locked:
        entries = {
            "fine": {"url": url},
            "flood": {"command": "head", "args": ["-c", "9000000", "/dev/zero"]},
            "hung": {"command": "sh", "args": ["-c", "cat >/dev/null"], "connectionTimeoutMs": 50},
            "locked": {"url": locked},
            "lost": {"command": "true", "cwd": "nowhere"},
            "missing": {"command": "no-such-program"},
        }
        findings = await check_mcp(load(tmp_path, {"mcp": {"servers": entries}}))
    expected = ["8 tools", "8,000,000 bytes", "in 0.05 seconds", "HTTP 401", "nowhere", "not found"]
    for finding, words in zip(findings, expected, strict=True):
        assert words in finding.message
    assert [finding.passed for finding in findings] == [True] + [False] * 5


async def test_all_pages_are_listed_and_only_so_many_tools_are_offered(scene, monkeypatch):
    async def list_tools(_, params):
        page = int(params.cursor or 0)
        tools = [Tool(name=f"tool{3 - page}", input_schema={"type": "object"})]
        return ListToolsResult(tools=tools, next_cursor=str(page + 1) if page < 2 else None)

    monkeypatch.setattr(policy, "MOST_MCP_TOOLS", 2)
    async with serving(Server("paged", on_list_tools=list_tools).streamable_http_app()) as address:
        await scene.bot.start(notes(url=f"{address}/mcp"))
        assert lent(await ask(scene, say("Hi"))) == ["notes__tool1", "notes__tool2"]
        assert re.search("only 2 MCP tools fit.*notes__tool3", await slash(scene, "tools"))


def described(schemas):
    listed = [Tool(name=name, input_schema=schema) for name, schema in schemas.items()]
    return describing.tools_from(listed, "notes__", print, str)


def test_names_are_valid_distinct_and_the_same_in_any_order():
    names = ["a.b", "a-b", "A-B", "a b", "é", "x" * 99, "x" * 100, "*"]
    tools = described({name: {} for name in names})
    assert len({name.lower() for name in tools}) == len(names)
    assert all(re.fullmatch(r"notes__[\w-]{1,57}", name, re.ASCII) for name in tools)
    assert list(described({name: {} for name in reversed(names)})) == list(tools)


def test_schemas_are_made_acceptable_or_their_tools_are_left_out():
    node = {"type": "object", "title": "Node", "properties": {"next": {"$ref": "#/$defs/node"}}}
    tools = described(
        {
            "mended": {
                "$defs": {"node": node},
                "oneOf": [{"$ref": "#/$defs/node"}, {"properties": {"title": {"type": "array"}}}],
            },
            "bad-name": {"properties": {"a b": {}}},
            "bad-type": {"properties": {"a": {"type": "text"}}},
            "bad-shape": {"properties": ["a"]},
            "large": {"properties": {"a": {"enum": list(range(9000))}}},
        }
    )
    assert [name for name, tool in tools.items() if not tool.unavailable(None)] == ["notes__mended"]
    assert tools["notes__mended"].described.parameters == {
        "type": "object",
        "properties": {"next": {}, "title": {"type": "array", "items": {}}},
    }


def test_a_server_needs_its_variables_only_while_it_is_on(tmp_path):
    server = {
        "command": "x",
        "args": ["${UNSET}"],
        "env": {"A": {"source": "env", "id": "UNSET"}, "PORT": 80},
    }
    assert not load(tmp_path, notes(**server, enabled=False)).mcp.enabled_servers
    with pytest.raises(ConfigError, match="UNSET"):
        load(tmp_path, notes(**server))
    assert SECRET not in load(tmp_path, notes(**server), UNSET=SECRET).redact(SECRET)
    with pytest.raises(ConfigError, match="either a command or a url"):
        load(tmp_path, notes())
    with pytest.raises(ConfigError, match="same names"):
        load(tmp_path, {"mcp": {"servers": {"a.b": {"command": "x"}, "a b": {"command": "x"}}}})


@pytest.mark.real_programs
async def test_a_child_server_gets_a_clean_environment_and_survives_crashes_and_edits(
    scene, monkeypatch, logged
):
    monkeypatch.setenv("OUR_OWN", "private")
    await scene.bot.start(notes(**STDIO, env={"NOTES_TOKEN": SECRET}))

    async def look():
        return seen_in((await results_of(scene, call("notes__look-around")))[0])

    first = await look()
    assert "OUR_OWN" not in first["env"]
    assert first["env"]["NOTES_TOKEN"] != SECRET
    assert (await look())["pid"] == first["pid"]

    (crashed,) = await results_of(scene, call("notes__crash"))
    assert "it exited with code 3: Dying with" in crashed
    second = await look()
    assert second["pid"] != first["pid"]
    assert SECRET not in f"{crashed}{logged}"

    edit(scene, notes(env={"EDITED": "yes"}))
    assert (await look())["env"]["EDITED"] == "yes"
    await scene.eventually(lambda: has_ended(second["pid"]))


@pytest.mark.real_programs
async def test_no_server_outlives_a_command_or_a_killed_gateway_and_no_call_runs_twice(world, tmp_path):
    # This one stays when its input ends.
    world.bot.configure(
        notes(command="sh", args=["-c", '"$@"; sleep 600', "sh", STDIO["command"], *STDIO["args"]])
    )
    world.model.script("Who is there", call("notes__look-around"), say("Seen"))
    finished = await world.bot.run("agent", "--local", "--agent", "main", "-m", "Who is there")
    assert finished.code == 0, finished.stderr
    seen = seen_in((await world.model.wait_for("Who is there", 1)).tool_results[0])
    assert has_ended(seen["pid"])
    assert has_ended(seen["parent"])

    (diary := tmp_path / "diary").touch()
    await world.bot.start()
    world.model.script("Hang on", call("notes__hang", {"diary": str(diary)}), say("Done"))
    world.discord.mention("Hang on", world.discord.general)
    await world.eventually(diary.read_text)
    children = psutil.Process(world.bot.pid).children(recursive=True)
    assert children
    await world.bot.kill()
    await world.eventually(lambda: all(has_ended(child.pid) for child in children))
    await world.bot.start()
    assert "It was not run again" in (await world.model.wait_for("Hang on", 1)).tool_results[0]
    assert diary.read_text().count("begun") == 1


@pytest.mark.usefixtures("legacy")
async def test_a_proxys_timeout_leaves_the_outcome_open_and_a_hung_server_holds_up_no_stop(
    scene, monkeypatch
):
    monkeypatch.setattr(http, "FAREWELL_SECONDS", 0.05)
    app, is_hung = build().streamable_http_app(), asyncio.Event()

    async def proxy(scope, receive, send):
        if is_hung.is_set() and scope.get("method") == "DELETE":
            await asyncio.Event().wait()
        is_late = is_hung.is_set() and scope.get("method") == "POST"
        await (Response(status_code=504) if is_late else app)(scope, receive, send)

    async with serving(proxy) as address:
        await scene.bot.start(notes(url=f"{address}/mcp"))
        await ask(scene, say("Hi"))
        is_hung.set()
        (result,) = await results_of(scene, call("notes__echo", {"text": "Hi"}))
        await scene.bot.stop()
    assert "may or may not have taken effect" in result

import asyncio
import json
import sys
import threading
from functools import partial

import pytest

from bot.cli.agent import embedded
from bot.cli.agent import remote as client
from bot.cli.agent.command import print_report
from bot.cli.agent.flags import new_run_id
from bot.core.errors import UserError, WrongUsage
from bot.core.sizes import LARGEST_MESSAGE
from bot.turns import course
from bot.turns.request import TurnRequest
from storage import turns
from tests.harness import attempts, call, fail, say, spawn, together
from tests.harness.acting import hold
from tests.turns.scripts import Script, texts

SCHEMA = json.dumps({"type": "object", "required": ["count"]})


async def test_a_pipe_gets_the_reply_as_it_is_and_a_terminal_nothing_to_obey(scene, local, capsys):
    scene.model.script("Hi", say(reply := "One\x1b[2J\n\ttwo"))
    report = await local("Hi")
    print_report(report)
    assert capsys.readouterr().out == f"{reply}\n"

    sys.stdout.isatty = lambda: True  # of capsys's own stream
    print_report(report | {"error": {"message": "It said\n\x1b[2Jno."}})
    assert capsys.readouterr() == ("One[2J\n\ttwo\n", "It said [2Jno.\n")


async def test_the_report_has_the_answer_the_model_and_the_cost(scene, script):
    scene.model.script("Hi", say("Hello", usage=(1000, 200)))
    report = await script("Hi")
    assert (report["status"], report["payloads"]) == ("ok", [{"text": "Hello", "mediaUrl": None}])
    assert report["meta"]["costUsd"] == pytest.approx(0.0012)
    agent = report["meta"]["agentMeta"]
    assert (agent["provider"], agent["model"]) == ("scripted", "main")
    assert agent["usage"] == {"input": 1000, "output": 200, "total": 1200}
    assert "deliveryStatus" not in report
    assert not scene.discord.posts()


async def test_a_gateway_repeats_its_answer_where_openclaw_has_it(remote):
    report = await remote("Hi", "--deliver")
    assert report["result"] == {key: report[key] for key in ("payloads", "meta", "deliveryStatus")}
    assert (report["summary"], report["meta"]["transport"]) == ("completed", "gateway")


async def test_model_and_thinking_hold_for_one_turn_only(scene, remote):
    thinker = {"id": "thinker", "reasoning": True}
    models = [*scene.bot.config["models"]["providers"]["scripted"]["models"], thinker]
    await remote.start({"models": {"providers": {"scripted": {"models": models}}}})
    await remote("Hi", "--model", "thinker", "--thinking", "HIGH")
    await remote("Hi")
    asked = [(request.model, request.body.get("reasoning_effort")) for request in scene.model.requests]
    assert asked == [("thinker", "high"), ("main", None)]


async def test_verbose_is_kept_on_the_session(scene, script):
    scene.model.script("Look", call("sessions_list"), say("Seen"))
    for flags, shown in (([], 0), (["--verbose", "on"], 1), ([], 2), (["--verbose", "off"], 2)):
        await script("Look", *flags)
        assert script.progress.count({"tools": ["sessions_list"]}) == shown


async def test_a_model_that_fails_is_an_error(scene, script):
    scene.model.script("Hi", fail(400, "No such parameter"))
    report = await script("Hi")
    assert (report["status"], report["payloads"]) == ("error", [])
    assert "No such parameter" in report["error"]["message"]


async def test_a_turn_that_yields_gives_its_final_answer(scene, script):
    scene.model.script("Plan", together(spawn("Find flights"), call("sessions_yield")))
    scene.model.script("Find flights", say("Two flights"))
    report = await script("Plan")
    assert (report["status"], texts(report)) == ("ok", ["Relayed: Two flights"])


async def test_a_turn_waits_for_children_and_gives_what_follows(scene, script):
    scene.model.script("Plan", spawn("Find flights"), say("Started."))
    gate = hold(scene, "Find flights", "Two flights")
    command = asyncio.create_task(script("Plan"))
    await scene.model.wait_for("Plan", 1)
    gate.set()
    assert texts(await command) == ["Started.", "Relayed: Two flights"]


async def test_no_wait_leaves_a_child_to_the_gateway(scene, remote):
    scene.model.script("Plan", spawn("Find flights"), say("Started."))
    gate = hold(scene, "Find flights", "Two flights")
    assert texts(await remote("Plan", "--no-wait")) == ["Started."]
    gate.set()
    await scene.model.until(lambda: "Two flights" in scene.model.requests[-1].latest)
    assert not scene.discord.posts()


async def test_no_wait_is_refused_where_no_gateway_is_asked(local, tmp_path):
    for flags in (["--local"], ["--cwd", tmp_path]):
        with pytest.raises(WrongUsage, match="--no-wait needs a gateway"):
            await local("Plan", "--no-wait", *flags)


async def test_a_gateway_answers_at_once_and_delivers_a_later_result_too(scene, remote):
    scene.model.script("Plan", spawn("Find flights"), say("Started."))
    gate = hold(scene, "Find flights", "Two flights")
    assert texts(await remote("Plan", "--deliver", "--reply-to", "#general")) == ["Started."]
    gate.set()
    await scene.discord.wait_for_post("Relayed: Two flights", scene.discord.general)


async def test_an_embedded_turn_has_no_threads(scene, local):
    scene.model.script("Plan", spawn("Find flights", thread=True), say("Sorry."), relays=False)
    await local("Plan")
    assert json.loads(scene.model.requests_for("Plan", 1)[0].tool_results[0])["status"] != "accepted"
    assert "thread" not in scene.model.requests[0].tools["sessions_spawn"]["parameters"]["properties"]


async def test_what_an_embedded_turn_tells_another_conversation_is_answered_by_the_gateway(scene):
    await scene.bot.start({"tools": {"sessions": {"visibility": "all"}}})
    scene.discord.mention("Hello")
    await scene.discord.wait_for_post("OK.")
    key = f"agent:main:discord:channel:{scene.discord.general.id}"
    scene.model.script("Tell", call("sessions_send", {"sessionKey": key, "message": "Ping"}), say("Told"))
    scene.model.script("Ping", say("Pong"))
    assert texts(await (await Script(scene, "embedded").start())("Tell")) == ["Told"]
    await scene.bot.start()
    await scene.discord.wait_for_post("Pong", scene.discord.general)


async def test_a_timeout_stops_the_turn_and_its_children(scene, remote):
    scene.model.script("Plan", together(spawn("Find flights"), call("sessions_yield")))
    hold(scene, "Find flights")
    command = asyncio.create_task(remote("Plan", "--timeout", 30))
    child = await scene.model.wait_for("Find flights")
    await scene.bot.skip(31)
    report = await command
    assert (report["status"], report["meta"]["aborted"]) == ("timeout", True)
    assert "--timeout" in report["error"]["message"]
    await scene.model.until(lambda: child.hung_up)


async def test_an_embedded_turn_times_out_too(scene, local):
    hold(scene, "Think")
    assert (await local("Think", "--timeout", 0.05))["status"] == "timeout"


@pytest.mark.parametrize(
    ("configured", "flags", "wait", "status"),
    [
        (None, [], 590, "ok"),
        (None, [], 601, "timeout"),
        (60, [], 61, "timeout"),
        (60, ["--timeout", "900"], 800, "ok"),
        (60, ["--timeout", "0"], 5000, "ok"),
    ],
)
async def test_the_timeout_is_the_flag_else_the_config_else_600(scene, configured, flags, wait, status):
    settings = {"agents": {"defaults": {"timeoutSeconds": configured}}} if configured else {}
    command, gate = await (await Script(scene, "gateway").start(settings)).held("Think", *flags)
    await scene.bot.skip(wait)
    gate.set()
    assert (await command)["status"] == status


async def test_a_repeat_is_in_flight_and_then_gets_the_stored_result(scene, script):
    first, gate = await script.held("Pay", "--idempotency-key", "k")
    early = await script("Pay", "--idempotency-key", "k")
    gate.set()
    report = await first
    assert early == {"runId": report["runId"], "status": "in_flight"}
    assert await script("Pay", "--idempotency-key", "k") == report
    assert len(scene.model.requests) == 1


async def test_turns_on_one_session_each_get_their_own_answer(scene, remote):
    for number in range(4):
        scene.model.script(f"Question {number}", say(f"Answer {number}"))
    reports = await asyncio.gather(*(remote(f"Question {number}") for number in range(4)))
    assert list(map(texts, reports)) == [[f"Answer {number}"] for number in range(4)]


async def test_an_abort_that_overtakes_its_request_still_stops_it(scene, remote):
    assert await asyncio.to_thread(client.abort, scene.bot.state_dir, new_run_id("k"))
    with pytest.raises(UserError, match="cancelled before it began"):
        await remote("Pay", "--idempotency-key", "k")
    assert not scene.model.requests


async def test_a_repeat_that_finds_the_gateway_silent_does_not_cancel_the_first(scene, remote):
    first, gate = await remote.held("Pay", "--idempotency-key", "k")
    repeat = TurnRequest(new_run_id("k"), "Pay", agent="main")
    take_back = partial(embedded._take_back, scene.bot.services.config, may_be_repeat=True, no_fallback=False)
    assert await asyncio.to_thread(take_back, repeat) == repeat
    gate.set()
    assert (await first)["status"] == "ok"


async def test_a_request_that_was_taken_back_is_not_run_when_the_gateway_wakes(scene, remote):
    unheard = TurnRequest(new_run_id("k"), "Pay", agent="main")
    take_back = partial(embedded._take_back, scene.bot.services.config, may_be_repeat=True, no_fallback=False)
    await asyncio.to_thread(take_back, unheard)
    with pytest.raises(UserError, match="cancelled before it began"):
        await remote("Pay", "--idempotency-key", "k")


async def test_an_embedded_turn_runs_beside_a_gateway_but_not_in_its_busy_session(scene, remote):
    busy, gate = await remote.held("Think")
    beside = Script(scene, "embedded")
    with pytest.raises(UserError, match="Another process is running the session agent:main:main"):
        await beside("Hi")
    assert texts(await beside("Hi", "--session-key", "other")) == ["OK."]
    gate.set()
    assert texts(await busy) == ["Done"]
    assert len(scene.model.requests) == 2


@pytest.mark.parametrize("step", [say("Late", gate=asyncio.Event()), spawn("Find flights")])
async def test_an_embedded_turn_refuses_a_session_that_awaits_recovery(scene, step):
    await scene.bot.start()
    hold(scene, "Find flights")
    scene.model.script("Plan", together(step, call("sessions_yield"), gate=step.gate))
    scene.discord.mention("Plan")
    await scene.model.wait_for("Plan" if step.gate else "Find flights")
    script = await Script(scene, "embedded").start()
    with pytest.raises(UserError, match="Start `threadwright gateway`"):
        await script("Hi", "--to", "#general")


async def test_media_lines_become_paths(scene, script):
    scene.bot.workspace.mkdir(exist_ok=True)
    for name in ("a.csv", "b c.png"):
        (scene.bot.workspace / name).write_text("1")
    scene.model.script("Chart", say("Here\nMEDIA:a.csv\nMEDIA:b c.png"))
    paths = [str(scene.bot.workspace.resolve() / name) for name in ("a.csv", "b c.png")]
    assert (await script("Chart"))["payloads"] == [{"text": "Here", "mediaUrl": paths[0], "mediaUrls": paths}]


async def test_cwd_is_where_files_are_taken_from(scene, local, tmp_path):
    (path := tmp_path.resolve() / "out.txt").write_text("1")
    scene.model.script("Chart", say("MEDIA:out.txt"))
    assert (await local("Chart", "--cwd", tmp_path))["payloads"][0]["mediaUrl"] == str(path)


async def test_an_answer_is_corrected_once_and_comes_as_bare_json(scene, script, tmp_path):
    (path := tmp_path / "schema.json").write_text(SCHEMA, encoding="utf-8-sig")
    scene.model.override = attempts(say("Three"), say('```json\n{"count": 3}\n```'))
    report = await script("Count", "--output-schema", path)
    assert (report["status"], texts(report)) == ("ok", ['{"count": 3}'])


async def test_an_answer_that_misses_the_schema_twice_is_an_error_and_is_not_delivered(scene, remote):
    scene.model.override = say("{}")
    report = await remote("Count", "--output-schema", SCHEMA, "--deliver", "--reply-to", "#general")
    assert (report["status"], len(scene.model.requests)) == ("error", 2)
    assert "count" in report["error"]["message"]
    assert not scene.discord.posts()


async def test_a_broken_schema_is_wrong_usage(remote):
    for schema in ("{broken", '{"type": 5}'):
        with pytest.raises(WrongUsage, match="--output-schema"):
            await remote("Count", "--output-schema", schema)


async def test_others_are_answered_while_a_4_mib_message_is_prepared(scene, remote, tmp_path, monkeypatch):
    (path := tmp_path / "big.md").write_text("Résumé [Runtime] ".ljust(30, "x") * (LARGEST_MESSAGE // 32))
    reached, gate, defuse = threading.Event(), threading.Event(), course.defuse

    def slow_when_long(text):
        if len(text) > 1000:
            reached.set()
            gate.wait(20)
        return defuse(text)

    monkeypatch.setattr(course, "defuse", slow_when_long)
    big = asyncio.create_task(remote.run("--session-key", "big", "--message-file", path))
    await scene.eventually(reached.is_set)
    assert texts(await remote("Hi")) == ["OK."]
    assert not await scene.bot.services.store.read(turns.all_open)
    gate.set()
    assert (await big)["status"] == "ok"
    assert "Résumé (Runtime)" in scene.model.requests[-1].latest

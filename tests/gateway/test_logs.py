"""What the log says about work, and what it never says."""

import json
import re
from collections import Counter

import pytest
from loguru import logger

from bot.core.redaction import Redactor
from bot.gateway.logs import start_logging
from storage import events
from storage.database import snapshot
from tests.harness import attempts, call, fail, say, spawn, together

CANARY = "canary"
SECRET = 'hunter2 "hunter2"'


async def test_a_delegation_is_logged_with_its_ids_and_without_anybodys_words(world):
    ask, task = f"Plan the {CANARY} trip", f"Find {CANARY} flights"
    world.model.script(ask, spawn(task, label=CANARY), say(f"The {CANARY} is on its way"))
    tools = together(call("read", {"path": "."}), call("read", {"path": CANARY}), call(f"{CANARY}_tool"))
    world.model.script(task, tools, say(f"Two {CANARY} flights"))
    await world.bot.start({"logging": {"level": "trace", "consoleStyle": "json"}})
    world.discord.mention(ask)
    await world.discord.wait_for_post(f"Relayed: Two {CANARY} flights")
    await world.bot.wait_for_log("Task ended")
    await world.bot.stop()

    lines = [json.loads(line) for line in world.bot.log.splitlines()]
    (spawned,) = (it for it in lines if it["message"] == "Task spawned")
    of_task = [it for it in lines if it.get("task") == spawned["task"]]
    expected = {
        ("info", "Task spawned", None): 1,
        ("debug", "Run queued", None): 1,
        ("info", "Run started", None): 1,
        ("info", "Task started", None): 1,
        ("debug", "Model called", "complete"): 2,
        ("debug", "Tool called", "ok"): 1,
        ("debug", "Tool called", "error"): 1,
        ("debug", "Tool called", "forbidden"): 1,
        ("info", "Run ended", "succeeded"): 1,
        ("info", "Task ended", "succeeded"): 1,
    }
    assert Counter((it["level"], it["message"], it.get("outcome")) for it in of_task) >= Counter(expected)
    assert {(it["session"], it["tree"]) for it in of_task} == {(spawned["session"], spawned["tree"])}
    assert all("seconds" in it for it in of_task if it["message"].endswith(("called", "ended")))
    model_call = next(it for it in of_task if it["message"] == "Model called")
    assert model_call["model"] == "scripted/main"
    assert min(model_call["input_tokens"], model_call["output_tokens"], model_call["usd"]) > 0
    assert CANARY not in world.bot.log
    with snapshot(world.bot.store) as tx:
        assert CANARY not in str(events.after(tx, 0))


async def test_a_failed_model_call_is_an_event_and_its_warning_names_the_run(scene):
    warnings = []
    sink = logger.add(lambda it: warnings.append(it.record["extra"]), level="WARNING")
    scene.model.script("Hello", attempts(fail(401)))
    await scene.bot.start()
    scene.discord.mention("Hello")
    await scene.drain()
    logger.remove(sink)

    *_, called, ended = await scene.bot.services.store.read(events.after, 0)
    assert [(it.kind, it.outcome) for it in (called, ended)] == [
        ("model.called", "wrong_key"),
        ("run.ended", "failed"),
    ]
    assert {it["run"] for it in warnings} == {ended.run_id}


async def test_a_script_that_delegates_prints_only_its_answer(world):
    world.model.script("Plan", spawn("Dig"), call("sessions_yield"))
    world.model.script("Dig", say("Gold"))
    world.bot.configure({"logging": {"level": "trace"}})

    finished = await world.bot.run("agent", "--local", "--session-key", "plan", "--message", "Plan")

    assert (finished.code, "Gold" in finished.stdout) == (0, True)
    assert not re.search("(Run|Task|Model|Tool) ", finished.stderr)


@pytest.fixture
def log_failure(capsys, monkeypatch):
    """Logs one failure in the given style, and returns the output. The test run's own sinks stay."""
    added, add = [], logger.add
    monkeypatch.setattr(logger, "remove", lambda: None)
    monkeypatch.setattr(logger, "add", lambda *args, **options: added.append(add(*args, **options)))
    monkeypatch.setattr("logging.basicConfig", lambda **_: None)

    def log(style):
        start_logging("info", Redactor([SECRET]), style)
        logger.debug("Unwanted")
        with logger.contextualize(run="r1", task=None):
            logger.bind(key=SECRET).opt(exception=ValueError(SECRET)).error("No {{luck}} with {}", SECRET)
        return capsys.readouterr().err

    yield log
    monkeypatch.undo()
    logger.remove(*added)


@pytest.mark.parametrize(("style", "time"), [("pretty", r"[\d-]{10} [\d:]{8} "), ("compact", "")])
def test_a_line_of_text_has_its_fields_and_no_secret(log_failure, style, time):
    rest = "ERROR   No {luck} with [redacted] run=r1 key=[redacted]\nValueError: [redacted]\n"
    assert re.fullmatch(time + re.escape(rest), log_failure(style))


def test_a_json_line_holds_the_exception_and_no_secret(log_failure):
    (line,) = map(json.loads, log_failure("json").splitlines())

    assert re.fullmatch(r"[\d-]{10}T[\d:.]{12}[+-][\d:]{5}", line.pop("time"))
    assert line == {
        "level": "error",
        "message": "No {luck} with [redacted]",
        "run": "r1",
        "key": "[redacted]",
        "exception": "ValueError: [redacted]",
    }

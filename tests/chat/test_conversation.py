"""The client against a gateway in this process."""

import asyncio
import os

import pytest

from bot.cli.chat.plain import read_lines
from bot.core.errors import WrongUsage
from storage import outbox, runs
from storage.owners import GATEWAY
from tests.harness import attempts, fail, relay, say, spawn


async def delegate(scene, terminal):
    gate = asyncio.Event()
    scene.model.script("Plan", spawn("Find flights", label="flights"), say("Started."))
    scene.model.script("Find flights", say("Two flights", gate=gate))
    await terminal.enter("Plan")
    await terminal.sees("Started.")
    await scene.model.wait_for("Find flights")
    return gate


async def test_a_result_that_nobody_saw_is_shown_once_even_days_and_a_restart_later(scene, open_terminal):
    (await delegate(scene, await open_terminal())).set()
    await scene.bot.until(lambda tx: outbox.next_in_each_place(tx, GATEWAY) and not runs.all_live(tx))
    await scene.bot.stop()
    await scene.bot.skip(3 * 24 * 3600)
    await scene.bot.start()

    await (second := await open_terminal()).look()
    await (third := await open_terminal()).look()

    assert (second.shown, third.shown) == (["Relayed: Two flights"], [])


async def test_a_post_that_could_not_be_shown_waits_for_the_next_terminal(scene, open_terminal):
    async def broken(_):
        raise BrokenPipeError

    await (first := await open_terminal()).enter("/model")
    with pytest.raises(BrokenPipeError):
        await first.client.catch_up(broken)

    await (await open_terminal()).sees("The model here is")


async def test_two_terminals_each_show_everything_once_and_another_session_nothing(scene, open_terminal):
    one, two, other = await open_terminal(), await open_terminal(), await open_terminal(None, "other")
    (await delegate(scene, one)).set()
    await one.sees("Relayed")
    for terminal in (two, two, one, other):
        await terminal.look()

    assert one.shown == two.shown == ["Started.", "Relayed: Two flights"]
    assert (other.client.session_key, other.shown) == ("agent:main:other", [])


async def test_a_line_typed_while_the_gateway_restarts_is_answered_once(scene, open_terminal):
    terminal = await open_terminal()
    await scene.bot.stop()
    await asyncio.gather(terminal.enter("Hello"), scene.bot.start())
    await terminal.until(lambda view: not view.activity)

    assert terminal.shown == ["OK."]


async def test_interrupting_stops_the_reply_and_spares_the_sub_agents(scene, open_terminal):
    gate = await delegate(scene, terminal := await open_terminal())
    scene.model.script("Ramble", say("Some words and more words", chunks=2, midway=asyncio.Event()))
    await terminal.enter("Ramble")
    view = await terminal.until(lambda view: view.draft)
    assert view.draft.startswith("Some words")
    assert [(task["label"], task["activity"]) for task in view.tasks] == [("flights", "thinking")]

    await terminal.client.interrupt()
    gate.set()
    await terminal.sees("Relayed")

    assert terminal.shown == ["Started.", "Stopped the reply.", "Relayed: Two flights"]


async def test_a_draft_never_shows_the_start_of_a_secret(scene, open_terminal):
    terminal, key = await open_terminal(), scene.model.api_key
    scene.model.script("Leak", say(f"It is {key} ok", chunks=2, midway=asyncio.Event()))
    await terminal.enter("Leak")

    assert (await terminal.until(lambda view: view.draft)).draft == "It is"


async def test_focus_talks_to_the_sub_agent_and_resume_is_typed(scene, open_terminal):
    (await delegate(scene, terminal := await open_terminal())).set()
    await terminal.sees("Relayed")
    scene.model.script("Cheaper?", say("One is."))

    await terminal.enter("/focus flights")
    await terminal.enter("Cheaper?")
    await terminal.enter("/agents")
    await terminal.sees("One is.")
    assert "Two flights" in str((await scene.model.wait_for("Cheaper?")).messages)
    assert "discord" not in "".join(terminal.shown)

    await terminal.enter("/unfocus")
    assert not (await terminal.look()).focus
    assert terminal.shown[-1].endswith("Resume: `/resume 1`")
    await terminal.enter("/resume")
    assert (await terminal.look()).focus == "flights"


async def test_a_result_that_could_not_be_retold_is_shown_and_retried_by_typing(scene, open_terminal):
    gate = await delegate(scene, terminal := await open_terminal())
    scene.model.on_results = attempts(say("Never finished", gate=asyncio.Event()), relay)
    gate.set()
    await scene.model.wait_for_input("Two flights")
    await terminal.look()
    await terminal.client.interrupt()
    await terminal.sees("Show result: `/result 1` · Retry: `/retry 1`")

    await terminal.enter("/result 1")
    assert "Two flights" in terminal.shown[-1]
    await terminal.enter("/retry 2")
    assert terminal.shown[-1] == "No message here has offered `/retry 2`."
    await terminal.enter("/retry")
    await terminal.sees("Relayed: Two flights")


async def test_a_long_reply_comes_whole_with_its_file_by_path(scene, open_terminal):
    terminal, long = await open_terminal(), "\n".join(f"Line {number} of many" for number in range(900))
    scene.bot.workspace.mkdir(exist_ok=True)
    (file := scene.bot.workspace / "plan.txt").write_text("plan")
    scene.model.script("Write", say(f"{long}\nMEDIA:{file}"))
    await terminal.enter("Write")
    await terminal.sees("Line 0")

    assert (terminal.shown, terminal.files) == ([long], [str(file.resolve())])


async def test_commands_targets_and_flags_are_completed(scene, open_terminal):
    await delegate(scene, terminal := await open_terminal())
    expected = {
        "/fo": ["/focus"],
        "/subagents k": ["kill"],
        "/subagents kill ": ["1", "all"],
        "/focus fli": ["1"],
        "/subagents spawn main Look --thinking hi": ["high", "xhigh"],
        "/subagents send 1 fli": [],
        "/ex": ["/exit"],
        "/etc/hosts is": [],
    }

    assert {line: [it[0] for it in await terminal.client.complete(line)] for line in expected} == expected


async def test_an_unknown_agent_is_wrong_usage(open_terminal):
    with pytest.raises(WrongUsage, match="There is no agent 'nobody'"):
        await open_terminal("nobody")


async def test_piped_lines_get_a_reply_each_and_the_end_waits_for_sub_agents(scene, open_terminal, capsys):
    scene.model.script("Café", say("-# Un \\*café\\*\x1b[2J"))
    scene.model.script("Break", fail(400, "No such thing"))
    scene.model.script("Plan", spawn("Find flights"), say("Started."))
    scene.model.script("Find flights", say("Two flights", seconds=0.1))
    source, sink = os.pipe()
    os.write(sink, "\ufeffCafé\r\n\r\nBreak\r\nPlan".encode())
    os.close(sink)

    await read_lines((await open_terminal()).client, source)
    os.close(source)

    first, failure, *_, last = capsys.readouterr().out.splitlines()
    assert (first, last) == ("Un *café*[2J", "Relayed: Two flights")
    assert "No such thing" in failure


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
async def test_piped_text_in_another_encoding_is_refused_unsent(scene, open_terminal, tmp_path, encoding):
    (file := tmp_path / "questions.txt").write_text("Café\n", encoding)

    with file.open() as source, pytest.raises(WrongUsage, match="another encoding"):
        await read_lines((await open_terminal()).client, source.fileno())
    assert not scene.model.requests

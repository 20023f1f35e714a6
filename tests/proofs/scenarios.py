"""What people ask for, and what they must have got in the end, wherever the bot crashed on the way."""

import asyncio

import psutil

from bot.config.loading import config_from
from bot.core.background import first_of
from bot.core.entries import ToolResult
from bot.subagents import stopping
from storage.database import exclusively
from storage.tables import Mail, Session, Task
from tests.harness import ALWAYS, CREATE_THREAD, SEND, call, say, spawn, together
from tests.harness.acting import subagent_defaults
from tests.proofs.invariants import check, histories_in, posted_lines, read, replies, rows, same
from tests.subagents.repositories import git, repository, run, write

WAIT = call("sessions_yield", {"waitFor": "all"})
UNKNOWN = "outcome is unknown"


async def first_start(trial):
    trial.model.script("Hello", say("Hi there"))
    await trial.begin(while_starting=True)
    await trial.running()
    trial.discord.mention("Hello")
    await trial.rest()
    check(trial, ["Hi there"])
    assert await trial.discord.until(lambda: trial.discord.commands, "the commands to be registered")


async def chat_turn(trial):
    trial.model.script("Hello", say("Hi there"))
    await trial.begin()
    trial.discord.mention("Hello")
    await trial.rest()
    check(trial, ["Hi there"])


async def fan_out(trial):
    discord, cities = trial.discord, ("Oslo", "Lima")
    shown = trial.gate(lambda: discord.posts("Begun") and len(discord.posts()) > len(replies(discord)))
    trial.model.script("Survey", together(*(spawn(f"Visit {city}") for city in cities)), say("Begun"))
    for city in cities:
        trial.model.script(f"Visit {city}", say(f"Seen {city}", gate=shown))
    await trial.begin()
    discord.mention("Survey")
    await trial.rest()
    check(trial, ["Begun", *(f"Relayed: Seen {city}" for city in cities)])
    _all_succeeded(trial, [f"Visit {city}" for city in cities])


async def orchestrator(trial):
    def sum_up(request):
        return say(f"Got {' and '.join(sorted(request.results))}")

    trial.model.on_results = sum_up
    trial.model.script("Plan", together(spawn("Lead"), WAIT))
    trial.model.script("Lead", together(spawn("Dig"), spawn("Sift"), WAIT))
    trial.model.script("Dig", say("coal"))
    trial.model.script("Sift", say("gold"))
    await trial.begin(subagent_defaults(maxSpawnDepth=2))
    trial.discord.mention("Plan")
    await trial.rest()
    check(trial, ["Got Got coal and gold"])
    _all_succeeded(trial, ["Lead", "Dig", "Sift"])


async def thread_spawn(trial):
    discord = trial.discord
    trial.model.script(
        "Plan", spawn("Find flights", label="trip", thread=True, mode="session"), say("NO_REPLY")
    )
    trial.model.script("Find flights", say("Two flights"))
    trial.model.script("And back?", say("One flight"))
    trial.model.on_results = say("NO_REPLY")
    await trial.begin()
    discord.mention("Plan")
    thread = (await discord.wait_for_post("Two flights")).channel
    discord.say("And back?", thread)
    await trial.rest()
    check(trial)
    assert discord.threads() == [thread]
    opening, *answers = (post.text for post in replies(discord, thread))
    assert "no mention needed" in opening
    assert answers == ["Two flights", "One flight"]
    assert len(replies(discord, discord.general)) == 1


async def split_streamed_reply(trial):
    # Equal parts are the hardest to tell apart in the channel's history.
    parts = [" ".join([word] * 16) for word in ("echo", "echo", "echo", "done")]
    drafted = trial.gate(trial.discord.posts)
    trial.model.script("Recite", say("\n\n".join(parts), chunks=16, seconds=0.04, midway=drafted))
    await trial.begin({"channels": {"discord": {"textChunkLimit": 100}}})
    trial.discord.mention("Recite")
    await trial.rest()
    check(trial, parts)
    assert posted_lines(trial.discord) == parts


async def refusals(trial):
    """Discord blocks a thread's name and the middle of a reply, and refuses that reply's file."""
    discord, parts = trial.discord, [" ".join([word] * 16) for word in ("echo", "evil", "done")]
    discord.faults.refuse(CREATE_THREAD, 400, code=200001, containing="secret", times=ALWAYS)
    discord.faults.refuse(SEND, 400, code=240000, containing="evil", times=ALWAYS)
    discord.faults.refuse(SEND, 403, code=400001, containing='"filename"', times=ALWAYS)
    trial.bot.workspace.mkdir(parents=True, exist_ok=True)
    (trial.bot.workspace / "chart.txt").write_text("Figures")
    trial.model.script("Plan", spawn("Dig", label="secret", thread=True, mode="session"), say("NO_REPLY"))
    trial.model.script("Dig", say("\n\n".join([*parts, "MEDIA:chart.txt"])))
    trial.model.on_results = say("NO_REPLY")
    await trial.begin({"channels": {"discord": {"textChunkLimit": 100, "streaming": {"mode": "off"}}}})
    discord.mention("Plan")
    thread = (await discord.wait_for_post("done")).channel
    await trial.rest()
    check(trial, blocked=[parts[1]])
    assert [it.name for it in discord.threads()] == ["Conversation"]
    for once in (parts[0], parts[2], "could not have the name", "blocked a link", "could not attach"):
        assert len(discord.posts(once, thread)) == 1, f"{once} is in {discord.posts(once)}"
    told = read(trial, lambda tx: [it for it in rows(tx, Mail) if it.kind == "completion" and not it.task_id])
    assert len(told) == 3, f"The models were told {told}"


async def approval(trial):
    discord, marks = trial.discord, trial.bot.workspace / "marks"

    async def allow():
        await (await discord.click(question, "Allow")).reply()

    trial.model.script(
        "Mark", run(f"(sleep 60; : {marks}) &>/dev/null & echo mark >> {marks}"), say("Marked")
    )
    await trial.begin({"tools": {"exec": {"mode": "ask"}}})
    discord.mention("Mark")
    (question,) = await discord.until(lambda: [it for it in discord.posts() if it.buttons], "the question")
    await first_of(allow(), trial.crashed.wait())
    await trial.running()
    if "Allow" in question.buttons and not any(it.messages for it in discord.interactions.values()):
        await allow()  # Discord does not deliver a press again, so a person who got no answer must
    await trial.rest()
    check(trial)
    assert [post.text for post in replies(discord)] == [question.text, "Marked"]
    (result,) = _tool_results(trial)
    made = len(marks.read_text().split()) if marks.exists() else 0
    assert made == 1 or (made == 0 and UNKNOWN in result), f"It ran {made} times, and gave {result}"
    await trial.eventually(lambda: not _processes_naming(marks), "what the command started to be ended")


async def archive(trial):
    def is_archived(tx):
        return [session for session in rows(tx, Session) if session.archived_at]

    trial.model.script("Plan", together(spawn("Dig"), WAIT))
    trial.model.script("Dig", say("Coal"))
    await trial.begin(subagent_defaults(archiveAfterMinutes=0.002))
    trial.discord.mention("Plan")
    await trial.stored(is_archived, "the archive")
    await trial.rest()
    check(trial, ["Relayed: Coal"])
    assert len([*trial.bot.state_dir.glob("agents/*/sessions/*.jsonl.deleted.*")]) == 1


async def cron_firing(trial):
    trial.model.script(
        "Remind", call("cron", {"action": "add", "task": "Count", "at": "1s"}), say("NO_REPLY")
    )
    trial.model.script("Count", say("Nine crates"))
    await trial.begin()
    trial.discord.mention("Remind")
    await trial.discord.wait_for_post("Relayed")
    await trial.rest()
    check(trial, [trial.discord.owner.mention, "Relayed: Nine crates"])
    _all_succeeded(trial, ["Count"])


async def worktree_diff(trial):
    app = repository(trial.bot.workspace / "app", {"notes.txt": "old\n"})
    trial.model.script("Plan", together(spawn("Change it", cwd="app", worktree=True), WAIT))
    trial.model.script("Change it", write("more.txt", "new\n"), say("Changed"))
    await trial.begin()
    trial.discord.mention("Plan")
    await trial.rest()
    check(trial, ["Relayed: Changed"])
    diffs = [file.read_bytes() for file in trial.bot.workspace.rglob("*.diff")]
    is_unknown = any(UNKNOWN in result for result in _tool_results(trial))
    assert [b"+new" in diff for diff in diffs] == [True] or (is_unknown and not diffs), f"It gave {diffs}"
    assert not git(app, "status", "--porcelain")


async def late_send(trial):
    """A dead process's message is still on its way, so no look at the history can find it.

    The points are those of the restart, so this also crashes the recovery from a crash.
    """
    discord, overtaken = trial.discord, asyncio.Event()
    discord.faults.hold(SEND, overtaken)
    discord.faults.after(SEND, overtaken.set)
    trial.model.script("Hello", say("Hi there"))
    await trial.bot.start({"channels": {"discord": {"streaming": {"mode": "off"}}}})
    discord.mention("Hello")
    late = await discord.wait_for_call(SEND)
    await trial.bot.kill()
    await trial.begin(while_starting=True)
    await discord.until(lambda: late.status, "the late message to arrive")
    await trial.rest()
    check(trial, ["Hi there"])


async def stale_writer(trial):
    """Another process stops a task, as `tasks cancel` does, and its model answers all the same."""
    discord, stopped = trial.discord, asyncio.Event()
    trial.model.script("Plan", spawn("Dig", thread=True, mode="session"), say("NO_REPLY"))
    trial.model.script("Dig", say("Too late", gate=stopped))
    trial.model.script("Hello", say("Hi there"))
    trial.model.on_results = None
    await trial.bot.start({"channels": {"discord": {"streaming": {"mode": "off"}}}})
    discord.mention("Plan")
    request = await trial.model.wait_for("Dig")
    await trial.model.wait_for("Plan", 1)
    with exclusively(trial.bot.store) as tx:
        config = config_from(trial.bot.config, state_dir=trial.bot.state_dir)
        stopping.cancel(tx, config, *rows(tx, Task), "It was cancelled.")
    trial.arm()
    stopped.set()
    await trial.model.until(lambda: request.ended_at, "the late answer")
    discord.mention("Hello")
    await trial.rest()
    check(trial)
    same("answers", [it for it in posted_lines(discord) if it in ("Too late", "Hi there")], ["Hi there"])


def _all_succeeded(trial, labels):
    tasks = read(trial, lambda tx: rows(tx, Task))
    same("tasks", [(task.label, task.status) for task in tasks], [(it, "succeeded") for it in labels])


def _processes_naming(path):
    return [it for it in psutil.process_iter(["cmdline"]) if str(path) in " ".join(it.info["cmdline"] or ())]


def _tool_results(trial):
    histories = read(trial, histories_in).values()
    return [entry.text for history in histories for entry in history if isinstance(entry, ToolResult)]

"""The transactions that a coding agent's run has besides those of any run."""

from collections.abc import Sequence

from bot.config.config import Config
from bot.core.entries import Input, Reply, ToolCall
from bot.core.errors import Refused
from bot.core.markdown import excerpt
from bot.core.questions import Question
from bot.core.routes import SCRIPT, decode_route
from bot.core.sanitising import sanitise
from bot.sessions import history, posts, speech, threads
from bot.sessions.approvals import asking, deciding
from bot.sessions.choices import agent_of
from bot.subagents import coding_agents
from bot.tools import policy
from storage import approvals, events, runs, sessions, tasks
from storage.spend import Cost
from storage.tables import Run, Session
from storage.topics import Topic
from storage.transaction import Transaction

RELAY_SECONDS = 10

# By ACP's kinds of tool, for an agent that uses one without a word.
_DOING = {
    "read": "Reading files",
    "edit": "Editing files",
    "delete": "Deleting files",
    "move": "Moving files",
    "search": "Searching",
    "execute": "Running a command",
    "think": "Thinking",
    "fetch": "Fetching a page",
}


def require_rights(tx: Transaction, config: Config, run: Run, child: Session) -> None:
    """At every prompt and request: anybody who is heard can speak in a thread, and the config can change."""
    for key in (str(child.requester_key), tasks.get(tx, str(run.task_id)).requester_key):
        if obstacle := policy.acp_obstacle(config, sessions.get(tx, key), run):
            raise Refused(obstacle)
    coding_agents.require_allowed(config, child.harness)
    coding_agents.require_host(agent_of(config, child))


def begin_prompt(tx: Transaction, claimed: Run, session: Session, known_as: str, model: str) -> None:
    """From here on its cost is unknown, however the run ends, until the agent has named it."""
    run = runs.current(tx, claimed)
    sessions.change(tx, session, harness_session=known_as)
    runs.add_cost(tx, run, model, Cost(0, 0, 0, unpriced_calls=1))
    end_questions(tx, run)  # a process that has died may have left some


def end_prompt(tx: Transaction, claimed: Run, is_priced: bool) -> None:
    run = runs.current(tx, claimed)
    runs.add_cost(tx, run, run.model, Cost(0, 0, 0, unpriced_calls=-is_priced))
    end_questions(tx, run)


def end_questions(tx: Transaction, run: Run) -> None:
    for approval in approvals.open_in(tx, run.session_key):
        deciding.settle(tx, approval, "void")


def ask(tx: Transaction, config: Config, claimed: Run, call_id: str, question: Question) -> None:
    asking.put(tx, config, claimed, call_id, question)
    tx.wake(Topic.QUEUE)  # its slot is free while it waits


def withdraw(tx: Transaction, claimed: Run, call_id: str) -> None:
    deciding.withdraw(tx, runs.current(tx, claimed), call_id)


def is_answered(tx: Transaction, run: Run, call_id: str) -> bool:
    approval = approvals.find(tx, approvals.id_of(runs.current(tx, run), call_id))
    return not approval or approval.outcome is not None


def record_progress(
    tx: Transaction, config: Config, claimed: Run, session: Session, words: str, call: ToolCall, model: str
) -> None:
    """What the agent said before it used a tool. The tool's output stays with the agent."""
    run, text = runs.current(tx, claimed), sanitise(words, config.redact)
    history.append(tx, session.id, Reply(config.redact.known(words), (call,), model=model))
    runs.note(tx, run, resumes=0, used_tools=True)
    events.record(tx, "tool.called", run, "announced", tool=call.name, call=call.id)
    speech.say(tx, config, session, run, text)
    is_heard = speech.stage_of(tx, session, run)
    if session.relays_progress and not is_heard and decode_route(run.route).channel != SCRIPT:
        doing = excerpt(text, 300) or _DOING.get(call.name, "Using a tool")
        line = f"-# {threads.title_of(tx, session)} · {doing}"
        once = f"progress:{run.id}:{int(tx.now // RELAY_SECONDS)}"
        posts.post(tx, config, run, line, kind="passing", once=once, spoken=True)


def inputs_of_task(tx: Transaction, run: Run, session: Session) -> Sequence[Input]:
    entries = history.newest_first(tx, session.id, tasks.get(tx, str(run.task_id)).first_position)
    return [entry for entry in entries if isinstance(entry, Input) and entry.source != "runtime"][::-1]

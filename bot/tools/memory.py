"""The `memory` tool: short notes that belong to a place, and so outlast its conversations."""

from collections.abc import Sequence

from pydantic import Field

from bot.config.config import Config
from bot.core.argument_repair import decode_arguments
from bot.core.arguments import Arguments
from bot.core.entries import Entry, Reply
from bot.core.errors import Refused, UserError
from bot.core.markdown import shorten
from bot.core.routes import decode_route
from bot.sessions.audience import is_in_private
from bot.subagents.caller import Caller
from bot.tools.tool import Output, StoreTool
from storage import notes
from storage.tables import Note, Origin, Session
from storage.transaction import Transaction

MOST_NOTES = 40
LONGEST_NOTE = 300


class Noting(Arguments):
    add: str = Field("", max_length=LONGEST_NOTE, description=f"One fact, up to {LONGEST_NOTE} characters.")
    remove: str = Field("", max_length=2 * LONGEST_NOTE, description="Words from the note to drop.")


def memory(tx: Transaction, caller: Caller, arguments: Noting) -> Output:
    """Keep notes for later conversations in this DM or channel; they appear in your prompt.
    Give add and remove to replace one."""
    text = _as_kept(caller.config, arguments.add)
    if not text and not arguments.remove:
        raise UserError("Give add, remove or both.")
    scope = _scope(caller.config, caller.session, caller.origin)
    if arguments.remove:
        notes.remove(tx, _meant(notes.in_scope(tx, scope), arguments.remove))
    kept = [note.text for note in notes.in_scope(tx, scope)]
    if text and text not in kept:
        if len(kept) >= MOST_NOTES:
            raise Refused(f"There are {MOST_NOTES} notes already. Remove or replace one that matters less.")
        notes.add(tx, scope, caller.session.key, text)
    return {"status": "saved" if text else "removed"}


def recall(tx: Transaction, config: Config, session: Session, origin: Origin) -> list[str]:
    kept = () if session.depth else notes.in_scope(tx, _scope(config, session, origin))
    return [note.text for note in kept]


def unseen(config: Config, remembered: list[str], entries: Sequence[Entry]) -> list[str]:
    """Less those that the model can see itself adding: a changed prompt would void the provider's cache."""
    if not remembered:
        return []
    calls = (call for entry in entries if isinstance(entry, Reply) for call in entry.calls)
    added = ((decode_arguments(call.arguments) or {}).get("add") for call in calls if call.name == "memory")
    seen = {_as_kept(config, text) for text in added if isinstance(text, str) and len(text) <= LONGEST_NOTE}
    return [note for note in remembered if note not in seen]


def _as_kept(config: Config, text: str) -> str:
    return shorten(config.redact(text), LONGEST_NOTE)


def _scope(config: Config, session: Session, origin: Origin) -> str:
    if is_in_private(config, session, origin):  # the terminal and scripts have one asker
        return f"{session.agent_id}:person:{origin.asker}"
    if (route := decode_route(origin.route)).is_direct:  # a script, among other people
        return f"{session.agent_id}:scripts:{session.key}"
    channel = route.target if route.private else route.parent or route.target
    return f"{session.agent_id}:channel:{route.channel}:{channel}"


def _meant(kept: Sequence[Note], written: str) -> Note:
    words = " ".join(written.split())
    part = words.removeprefix("- ").casefold()  # as the prompt lists it
    match [it for it in kept if it.text == words] or [it for it in kept if part in it.text.casefold()]:
        case [note]:
            return note
        case []:
            raise UserError("No note has those words. Quote part of one exactly.")
        case several:
            raise UserError(f"{len(several)} notes have those words. Quote the whole of one.")


TOOLS = (StoreTool(memory),)

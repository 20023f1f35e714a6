"""The `memory` tool: short notes that belong to a place, and so outlast its conversations."""

from collections.abc import Sequence
from hashlib import blake2b

from pydantic import Field

from bot.config.config import Config
from bot.core.argument_repair import decode_arguments
from bot.core.arguments import Arguments
from bot.core.channel import Button
from bot.core.entries import Entry, Reply
from bot.core.errors import Refused, UserError
from bot.core.markdown import code_block, shorten
from bot.core.routes import SCRIPT, decode_route, mention_of
from bot.sessions import posts
from bot.sessions.approvals.wording import visible
from bot.sessions.audience import is_in_private
from bot.subagents.caller import Caller
from bot.tools.tool import Output, StoreTool
from storage import notes
from storage.tables import Note, Origin, Session
from storage.transaction import Transaction

MOST_NOTES = 40
LONGEST_NOTE = 300

# Of a note that nobody could be shown. Like any other person's words, it marks the sessions that read it.
_UNSEEN_AUTHOR = "outside"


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
    replaced = ""
    if arguments.remove:
        notes.remove(tx, dropped := _meant(notes.in_scope(tx, scope), arguments.remove))
        replaced = dropped.text
    kept = [note.text for note in notes.in_scope(tx, scope)]
    if text and text not in kept:
        if len(kept) >= MOST_NOTES:
            raise Refused(f"There are {MOST_NOTES} notes already. Remove or replace one that matters less.")
        _save(tx, caller, scope, text, replaced)
    elif replaced and replaced != text and caller.exposure.is_marked:
        _show_removal(tx, caller, replaced)
    return {"status": "saved" if text else "removed"}


def _save(tx: Transaction, caller: Caller, scope: str, text: str, replaced: str) -> None:
    """Shows a note that outside text may have dictated, so that people can take it back."""
    origin, key = caller.origin, caller.session.key
    if not caller.exposure.is_marked:
        notes.add(tx, scope, key, text, origin.asker)
    elif decode_route(origin.route).channel == SCRIPT:
        notes.add(tx, scope, key, text, _UNSEEN_AUTHOR)
    else:
        note = notes.add(tx, scope, key, text, origin.asker, replaced)
        instead = f"\nIt replaces:\n{code_block(visible(replaced))}" if replaced else ""
        shown = f"📝 Saved a note for {mention_of(origin.asker)}:\n{code_block(visible(text))}{instead}"
        posts.post(tx, caller.config, origin, shown, buttons=[Button("Undo", "forget", _handle(note))])


def _show_removal(tx: Transaction, caller: Caller, text: str) -> None:
    if decode_route((origin := caller.origin).route).channel != SCRIPT:
        shown = f"📝 Removed a note for {mention_of(origin.asker)}:\n{code_block(visible(text))}"
        posts.post(tx, caller.config, origin, shown)


def undo(tx: Transaction, caller: Caller, handle: str) -> None:
    """Removes a note of the caller's place, and brings back the one that it replaced."""
    kept = notes.in_scope(tx, _scope(caller.config, caller.session, caller.origin))
    if not (note := next((it for it in kept if _handle(it) == handle), None)):
        raise UserError("That note has been removed or replaced already.")
    notes.remove(tx, note)
    if note.replaced and all(it.text != note.replaced for it in kept):
        notes.add(tx, note.scope, note.session_key, note.replaced, caller.origin.asker)


def _handle(note: Note) -> str:
    """SQLite gives a removed note's id to the next one."""
    return f"{note.id}-{blake2b(note.text.encode(), digest_size=6).hexdigest()}"


def recall(tx: Transaction, config: Config, session: Session, origin: Origin) -> Sequence[Note]:
    return () if session.depth else notes.in_scope(tx, _scope(config, session, origin))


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

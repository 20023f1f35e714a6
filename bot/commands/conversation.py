"""Commands that act on the conversation itself."""

from bot.commands.command import Answer, Call, CommandSet
from bot.commands.options import Message, ModelOrDefault
from bot.core.amounts import counted
from bot.core.errors import Refused, UserError
from bot.core.markdown import escape, in_quotes, shorten
from bot.sessions.choices import find_model, model_choices, models_of
from bot.subagents import control, stopping
from storage import mail, runs, sessions, transcripts
from storage.transaction import Transaction

commands = CommandSet("This conversation")


@commands.add("stop", shell="threadwright tasks cancel <run id>")
def stop(tx: Transaction, call: Call) -> Answer:
    """Stop the reply in progress and all sub-agents"""
    return stop_all(tx, call)


def stop_all(tx: Transaction, call: Call) -> Answer:
    stopped = control.stop(tx, call.addressed)
    spared = " Other people's work goes on; an owner can stop it." if stopped.spared else ""
    if stopped.tasks and call.addressed.session.depth and not spared:
        return Answer(f"Stopped {_in_words(stopped)}.", is_posted=True)  # its end is told in its own thread
    if what := _in_words(stopped):
        return Answer(f"Stopped {what}.{spared}", f"{call.person} stopped {what}.", says_more=bool(spared))
    return Answer(f"Nothing of yours was running.{spared}" if spared else "Nothing was running.")


@commands.add("steer")
def steer(tx: Transaction, call: Call, message: Message) -> Answer:
    """Redirect the reply in progress"""
    control.steer_own_run(tx, call.addressed, message)
    return Answer(
        "I will read that at my next step.", f"{call.person} added: {escape(shorten(message, 200))}"
    )


@commands.add("new", shell="threadwright sessions delete <key>, or another --session-key")
def new(tx: Transaction, call: Call) -> Answer:
    """Start this conversation afresh"""
    session = call.addressed.session
    stopped = control.stop(tx, call.addressed)
    if stopped.spared:
        raise Refused("Someone else has work running here. Wait for it to end, or ask an owner.")
    mail.remove(tx, mail.unread(tx, session.key))
    sessions.start_afresh(tx, session)
    also = f", and stopped {what}" if (what := _in_words(stopped)) else ""
    return Answer(f"Started afresh{also}.", f"{call.person} started this conversation afresh{also}.")


reset = commands.add("reset", shell=new.shell)(new.handler)


@commands.add("compact", shell="threadwright sessions compact <key>")
def compact(tx: Transaction, call: Call) -> Answer:
    """Summarise this conversation, to make it cheaper"""
    session = call.addressed.session
    if runs.live(tx, session.key):
        raise UserError("I am in the middle of a reply. Try again when it is done.")
    transcript = transcripts.get(tx, session.id)
    if transcript.length == transcript.kept_from:
        raise UserError("There is nothing to summarise yet.")
    runs.enqueue(tx, session, call.addressed.origin, purpose="compact")
    return Answer("Summarising this conversation.")


@commands.add("model", shell="--model")
def model(tx: Transaction, call: Call, model: ModelOrDefault = None) -> Answer:
    """Show or switch this conversation's model"""
    caller, config = call.addressed, call.addressed.config
    if not model:
        current, *fallbacks = models_of(config, caller.session)
        more = f"\n-# Falls back to {escape(', '.join(fallbacks))}" if fallbacks else ""
        return Answer(f"The model here is **{escape(current)}**. Switch with `/model <name>`.{more}")
    if caller.session.harness:
        raise UserError("A coding agent chooses its own model.")
    if not (caller.is_owner or call.approach.route.is_direct):
        raise Refused("Only an owner can switch the model in a server.")
    chosen, asker = None, caller.origin.asker
    if model.lower() != "default" and not (chosen := find_model(config, caller.session, model, asker)):
        known = escape(model_choices(config, caller.session, asker))
        raise UserError(f"{in_quotes(model, 80)} is not a model that you can choose. Try {known}, default.")
    sessions.change(tx, caller.session, model=chosen)
    name = f"**{escape(chosen or caller.agent.models[0])}**"
    return Answer(f"The model here is now {name}.", f"{call.person} switched the model to {name}.")


def _in_words(stopped: stopping.Stopped) -> str:
    parts = [
        "the reply in progress" if stopped.reply else "",
        counted(stopped.tasks, "sub-agent") if stopped.tasks else "",
        counted(stopped.messages, "waiting message") if stopped.messages else "",
    ]
    *first, last = list(filter(None, parts)) or [""]
    return f"{', '.join(first)} and {last}" if first else last

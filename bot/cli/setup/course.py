"""The steps of setup, in order. Nothing is written until the last one."""

import os
from argparse import Namespace

from bot.cli.setup import openclaw
from bot.cli.setup.dialogue import Dialogue
from bot.cli.setup.discord_step import set_up_discord
from bot.cli.setup.draft import Draft
from bot.cli.setup.model_step import set_up_model
from bot.cli.setup.names import look_up_names
from bot.cli.setup.price_step import set_up_price
from bot.cli.setup.saving import save
from bot.config.locations import default_config, named_config
from bot.core.errors import UserError
from bot.core.zones import machine_zone, zone_named
from bot.gateway.logs import start_logging

_TIMEZONE = ("agents", "defaults", "userTimezone")


def set_up(arguments: Namespace) -> bool:
    """Whether the bot is now on Discord."""
    start_logging("silent", str)
    dialogue = Dialogue(unattended=arguments.yes)
    file = named_config(getattr(arguments, "config", None), os.environ) or default_config(os.environ)
    draft = Draft.of(file)
    look_up_names(dialogue, draft)
    draft.outline()  # a broken config is reported before the steps' questions
    dialogue.heading("Threadwright setup")
    dialogue.say("Each answer is tried at once. Nothing is saved until the end, so Ctrl-C is safe.")

    draft = openclaw.offer(dialogue, draft, arguments.from_openclaw)
    has_discord = set_up_discord(dialogue, draft, arguments)
    draft = set_up_model(dialogue, draft, arguments)
    draft = set_up_price(dialogue, draft)
    _confirm_timezone(dialogue, draft)

    dialogue.heading("Done")
    for line in save(draft):
        dialogue.confirm_done(line)
    return has_discord


def _confirm_timezone(dialogue: Dialogue, draft: Draft) -> None:
    """Asks for the team's zone, since a server's is often UTC."""
    if not draft.get(_TIMEZONE):
        zone = _ask_for_zone(dialogue)
        # A config that is there is not rewritten just to state its default.
        if zone != machine_zone() or not (dialogue.unattended or draft.on_disk):
            draft.set(_TIMEZONE, zone)
    dialogue.confirm_done(f"Times are in {draft.config().timezone} (agents.defaults.userTimezone).")


def _ask_for_zone(dialogue: Dialogue) -> str:
    while (answer := dialogue.ask("Your team's time zone", machine_zone())) != machine_zone():
        try:
            return zone_named(answer)
        except UserError as error:
            dialogue.complain(str(error))
    return answer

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
from bot.gateway.logs import start_logging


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

    dialogue.heading("Done")
    for line in save(draft):
        dialogue.confirm_done(line)
    return has_discord

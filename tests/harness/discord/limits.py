"""The sizes and shapes that Discord refuses."""

import re

from tests.harness.discord.errors import Code, require
from tests.harness.discord.messages import COMPONENTS_V2, component_texts, embed_texts, walk_components

MAX_FILE_BYTES = 10 * 2**20
MAX_REQUEST_BYTES = 25 * 2**20
EMBED_LIMITS = {
    "title": 256,
    "author": 256,
    "description": 4096,
    "field name": 256,
    "field value": 1024,
    "footer": 2048,
}


def valid(condition, detail):
    require(condition, Code.INVALID_FORM_BODY, f"Invalid Form Body: {detail}")


def at_most(limit, items, what):
    valid(len(items) <= limit, f"{what} must be {limit} or fewer in length")


def sized(limit, text, what):
    valid(1 <= len(text) <= limit, f"{what} must be between 1 and {limit} in length")


def check_message(message):
    shown = message.content or message.embeds or message.components or message.attachments
    require(shown, Code.EMPTY_MESSAGE, "Cannot send an empty message")
    at_most(2000, message.content, "content")
    at_most(25, message.nonce or "", "nonce")
    at_most(10, message.attachments, "attachments")
    _check_embeds(message.embeds)
    _check_components(message.components)
    if message.flags & COMPONENTS_V2:
        valid(not message.content and not message.embeds, "components V2 exclude content and embeds")
        at_most(40, list(walk_components(message.components)), "components")
        at_most(4000, "".join(component_texts(message.components)), "component text")
    else:
        at_most(5, message.components, "components")


def check_uploads(files):
    sizes = [len(data) for _, data in files]
    require(max(sizes, default=0) <= MAX_FILE_BYTES, Code.REQUEST_TOO_LARGE)
    require(sum(sizes) <= MAX_REQUEST_BYTES, Code.REQUEST_TOO_LARGE)


def check_modal(modal):
    sized(45, modal["title"], "title")
    sized(100, modal["custom_id"], "custom_id")
    sized(5, modal["components"], "components")
    for component in walk_components(modal["components"]):
        at_most(45, component.get("label") or "", "label")


def check_choices(choices):
    at_most(25, choices, "choices")
    for choice in choices:
        sized(100, choice["name"], "choice name")
        at_most(100, str(choice["value"]), "choice value")


def check_command(command):
    """Check a slash command, or one of its subcommands or options."""
    name, options = command["name"], command.get("options", [])
    valid(re.fullmatch(r"[-\w]{1,32}", name) and name == name.lower(), f"{name!r} is not a valid name")
    sized(100, command["description"], f"the description of {name}")
    at_most(25, options, f"the options of {name}")
    check_choices(command.get("choices", []))
    required = [option.get("required", False) for option in options]
    valid(required == sorted(required, reverse=True), f"required options of {name} must come first")
    for option in options:
        check_command(option)


def _check_embeds(embeds):
    at_most(10, embeds, "embeds")
    for embed in embeds:
        at_most(25, embed.get("fields", []), "embed fields")
        for place, text in embed_texts(embed):
            at_most(EMBED_LIMITS[place], text, f"embed {place}")
    at_most(6000, "".join(text for embed in embeds for _, text in embed_texts(embed)), "embed text")


def _check_components(components):
    everything = list(walk_components(components))
    custom_ids = [component["custom_id"] for component in everything if "custom_id" in component]
    valid(len(custom_ids) == len(set(custom_ids)), "custom ids must be unique")
    for component in everything:
        at_most(100, component.get("custom_id", ""), "custom_id")
        at_most(80, component.get("label") or "", "label")
        at_most(25, component.get("options", []), "select options")
        if component["type"] == 1:
            sized(5, component["components"], "an action row")

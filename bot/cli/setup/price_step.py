"""Asks for the price of a model that has none, since the spending limits would assume a high one."""

import math
from contextlib import suppress
from copy import deepcopy
from typing import Any

from bot.cli.checks.model import check_price
from bot.cli.setup.dialogue import Dialogue
from bot.cli.setup.draft import Draft, setting_in
from bot.config.model_names import provider_of
from bot.core.errors import ConfigError

_ANSWERS = {
    "I don't know: assume that price": "unknown",
    "Nothing: it is free, or runs on my own machine": "free",
    "I can enter its price": "priced",
}


def set_up_price(dialogue: Dialogue, draft: Draft) -> Draft:
    config = draft.config()
    ref = config.default_agent.models[0]
    if not (warning := dialogue.wait("Looking up its price", check_price(config, ref))):
        return draft
    if not dialogue.unattended:
        answer = dialogue.choose(f"{warning.message}\nWhat does it cost?", _ANSWERS)
        if answer != "unknown":
            cost = 0 if answer == "free" else _ask_for_price(dialogue)
            if priced := _with_cost(draft, ref, cost):
                dialogue.confirm_done(f"{ref} has its price.")
                return priced
    dialogue.report(warning)
    return draft


def _ask_for_price(dialogue: Dialogue) -> dict[str, float]:
    return {
        kind: _ask_for_dollars(dialogue, f"US dollars for a million {kind} tokens")
        for kind in ("input", "output")
    }


def _ask_for_dollars(dialogue: Dialogue, question: str) -> float:
    while True:
        with suppress(ValueError):
            if 0 <= (dollars := float(dialogue.ask(question).removeprefix("$"))) < math.inf:
                return dollars
        dialogue.complain("Answer with a number, such as 0.25.")


def _with_cost(draft: Draft, ref: str, cost: object) -> Draft | None:
    """The draft with that cost. None if it belongs in an included file, which stays as it is."""
    provider, _, model_id = ref.partition("/")
    written = next(
        (name for name in draft.get(("models", "providers")) or {} if name.lower() == provider), provider
    )
    path = ("models", "providers", written, "models")
    entries: list[dict[str, Any]] = draft.get(path) or []
    if entries != (setting_in(draft.document, path) or []):
        return None
    if not entries and not draft.config().providers[provider].is_built_in:
        # Once a custom provider lists a model, it serves no others, so those in use are listed too.
        in_use = (each for each in draft.config().known_models if provider_of(each) == provider)
        entries = [{"id": each.partition("/")[2]} for each in in_use]
    if not (entry := next((each for each in entries if each.get("id") == model_id), None)):
        entries.append(entry := {"id": model_id})
    entry["cost"] = cost
    (priced := deepcopy(draft)).set(path, entries)
    try:
        priced.config()
    except ConfigError:
        return None
    return priced

"""`mentionPatterns`: words that call an agent as a mention does."""

from collections.abc import Iterable, Sequence

from bot.config.agents import Declared
from bot.config.problems import KeyPath, Problems, dotted
from bot.config.schema.conversation import GroupChat
from bot.core.errors import UserError
from bot.core.regexes import Pattern, regex

LARGEST_PROGRAM = 500  # for all of a list together, since it is matched on the event loop


def mention_patterns(
    shared: GroupChat, declared: Iterable[Declared], problems: Problems
) -> dict[str, Pattern]:
    """By agent id."""
    fallback = _any_of(shared.mention_patterns, ("messages",), problems)
    found = {}
    for agent in declared:
        own = agent.entry.group_chat.mention_patterns
        if pattern := fallback if own is None else _any_of(own, agent.path, problems):
            found[agent.id] = pattern
    return found


def _any_of(written: Sequence[str], owner: KeyPath, problems: Problems) -> Pattern | None:
    """One that cannot be used is left out, which only makes the bot answer less."""
    usable: list[str] = []
    pattern = None
    for index, text in enumerate(written):
        # JSON reads "\b" as a backspace. And ^ and $ stand for the ends of the message, not of each line.
        part = "(?-m:" + text.replace("\b", r"\b") + ")"
        try:
            if text.strip():
                pattern = regex("|".join([*usable, part]), ignore_case=True, largest=LARGEST_PROGRAM)
                usable.append(part)
        except UserError as fault:
            problems.warn(f"Ignoring {dotted((*owner, 'groupChat', 'mentionPatterns', index))}. {fault}")
    return pattern
